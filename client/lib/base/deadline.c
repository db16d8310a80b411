#include "client/lib/base/deadline.h"

#include <stdio.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"

void kc_deadline_init(struct kc_deadline *deadline, const struct kc_wait_options *options)
{
    uint64_t now_ms = kc_now_ms();
    *deadline = (struct kc_deadline){options, now_ms, now_ms, "looking up"};
}

int kc_deadline_check(struct kc_deadline *deadline)
{
    const struct kc_wait_options *options = deadline->options;
    if (!options)
        return 0;
    uint64_t now_ms = kc_now_ms(), waited_ms = now_ms - deadline->started_ms;
    if (options->timeout_ms && waited_ms >= options->timeout_ms)
        return kc_fail(KC_ETIMEOUT, "timed out after %s (%s)",
                       kc_format_ms(options->timeout_ms).text, deadline->status);
    if (!options->on_wait || now_ms - deadline->reported_ms < KC_TICK_MS / 2)
        return 0;
    deadline->reported_ms = now_ms;
    if (options->on_wait(options->context, deadline->status, waited_ms) != 0)
        return kc_fail(KC_ECANCELED, "canceled (%s)", deadline->status);
    return 0;
}

void kc_deadline_set_status(struct kc_deadline *deadline, const char *status)
{
    snprintf(deadline->status, sizeof(deadline->status), "%s", status);
}

/* Later in a request, a daemon that has gone away is sure to have been there. */
int kc_deadline_refuse_dead_socket(void *context, const char *status, uint64_t waited_ms)
{
    (void)context;
    return waited_ms / KC_TICK_MS < 2 && strcmp(status, KC_STATUS_CONNECTING) == 0;
}
