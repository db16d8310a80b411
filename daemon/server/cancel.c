#include "daemon/server/cancel.h"

#include "common/base/error.h"
#include "daemon/base/log.h"
#include "daemon/lookup/lookup.h"

struct choice {
    int64_t uid;  /* or KC_EVERYONE */
    uint64_t pid; /* or 0 */
    bool by_id;
    struct kc_map ids;
};

static bool is_chosen(void *context, const struct kc_activity *activity)
{
    const struct choice *choice = context;
    return (choice->uid == KC_EVERYONE || choice->uid == activity->uid) &&
           (!choice->pid || choice->pid == (uint64_t)activity->pid) &&
           (!choice->by_id || kc_map_get(&choice->ids, KC_SPAN_OF(activity->id)));
}

int kc_cancel(struct kc_caller *caller, struct kc_span fields)
{
    const struct kc_user *user = caller->peer.user;
    struct choice choice = {.uid = kc_user_is_admin(user) ? KC_EVERYONE : user->uid,
                            .pid = kc_get_number(fields, KC_TAG_PID),
                            .by_id = kc_get(fields, KC_TAG_JOB).data != NULL};
    struct kc_span named = kc_get(fields, KC_TAG_HOLDER);
    int rc = named.data ? kc_selection_take_user(&choice.uid, named, user) : 0;
    KC_FIELDS_EACH (id, fields, KC_TAG_JOB)
        if (rc == 0 && !kc_map_get(&choice.ids, id))
            rc = kc_map_put(&choice.ids, id, &choice);
    size_t count = rc < 0 ? 0 : kc_lookups_cancel(caller->services, user->uid, is_chosen, &choice);
    kc_map_deinit(&choice.ids);
    if (count > 0)
        kc_log(LOG_NOTICE, "user %u canceled requests: %zu", user->uid, count);
    return rc < 0 ? rc : kc_caller_report(caller, json_pack("{sI}", "canceled", (json_int_t)count));
}
