#include "daemon/base/work.h"

#include <string.h>

#include "common/base/error.h"

static void run(uv_work_t *work)
{
    struct kc_errand *errand = KC_CONTAINER(work, struct kc_errand, work);
    errand->rc = errand->type->run(errand);
    if (errand->rc < 0)
        errand->message = strdup(kc_error_message());
}

static void run_cb(uv_work_t *work, int status)
{
    (void)status;
    struct kc_errand *errand = KC_CONTAINER(work, struct kc_errand, work);
    if (errand->rc < 0)
        kc_error_set("%s", errand->message ? errand->message : kc_strerror(errand->rc));
    if (errand->owner)
        errand->type->done(errand, errand->owner, errand->rc);
    free(errand->message);
    errand->type->end(errand);
}

void kc_errand_start(struct kc_errand *errand, const struct kc_errand_type *type, uv_loop_t *loop,
                     void *owner)
{
    *errand = (struct kc_errand){.type = type, .owner = owner};
    uv_queue_work(loop, &errand->work, run, run_cb);
}

void kc_errand_disown(struct kc_errand *errand)
{
    if (!errand)
        return;
    errand->owner = NULL;
    uv_cancel((uv_req_t *)&errand->work);
}
