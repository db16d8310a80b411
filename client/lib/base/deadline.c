#include "client/lib/base/deadline.h"

#include <stdio.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"

void kc_deadline_init(struct kc_deadline *deadline, const struct kc_request *request)
{
    uint64_t now_ms = kc_now_ms();
    *deadline = (struct kc_deadline){request, now_ms, now_ms, "looking up"};
}

int kc_deadline_check(struct kc_deadline *deadline)
{
    const struct kc_request *request = deadline->request;
    if (!request)
        return 0;
    uint64_t now_ms = kc_now_ms(), waited_ms = now_ms - deadline->started_ms;
    if (request->timeout_ms && waited_ms >= request->timeout_ms)
        return kc_fail(KC_ETIMEOUT, "timed out after %s (%s)",
                       kc_format_ms(request->timeout_ms).text, deadline->status);
    if (!request->on_wait || now_ms - deadline->told_ms < KC_TICK_MS / 2)
        return 0;
    deadline->told_ms = now_ms;
    if (request->on_wait(request->wait_context, deadline->status, waited_ms) != 0)
        return kc_fail(KC_ECANCELED, "canceled (%s)", deadline->status);
    return 0;
}

void kc_deadline_set_status(struct kc_deadline *deadline, const char *status)
{
    snprintf(deadline->status, sizeof(deadline->status), "%s", status);
}
