#include "daemon/base/work.h"

#include <string.h>

#include "daemon/base/errors.h"

void kc_work_run(struct kc_work *work)
{
    kc_error_forget();
    work->rc = work->type->run(work);
    if (work->rc < 0)
        work->message = strdup(kc_error_text(work->rc));
}

void kc_work_finish(struct kc_work *work)
{
    const struct kc_work_type *type = work->type;
    kc_error_forget();
    if (work->rc < 0)
        kc_error_set("%s", work->message ? work->message : kc_strerror(work->rc));
    free(KC_TAKE(work->message));
    if (type->done && !work->cancelled)
        type->done(work, work->rc);
    if (type->free)
        type->free(work);
}

static void run(uv_work_t *request)
{
    kc_work_run(KC_CONTAINER(request, struct kc_work, request));
}

static void run_cb(uv_work_t *request, int status)
{
    (void)status;
    kc_work_finish(KC_CONTAINER(request, struct kc_work, request));
}

void kc_work_start(struct kc_work *work, const struct kc_work_type *type, uv_loop_t *loop)
{
    *work = (struct kc_work){.type = type};
    uv_queue_work(loop, &work->request, run, run_cb);
}

void kc_work_cancel(struct kc_work *work)
{
    work->cancelled = true;
    uv_cancel((uv_req_t *)&work->request);
}
