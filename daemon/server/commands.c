#include "daemon/server/commands.h"

#include "common/base/error.h"
#include "daemon/server/cancel.h"
#include "daemon/server/export.h"
#include "daemon/server/import.h"
#include "daemon/server/keep.h"
#include "daemon/server/refresh.h"
#include "daemon/server/status.h"
#include "daemon/server/tier_usage.h"
#include "daemon/server/uncached.h"
#include "daemon/server/unpin.h"
#include "daemon/store/name_report.h"
#include "daemon/store/reports.h"

/* An RPC that the store answers, in as many jobs as it needs. */
struct report {
    struct kc_rpc rpc;
    struct kc_store_job job;
    kc_report_fn *add;
    struct kc_report_query query;
    json_t *answer;
    bool finished;
    char trouble[sizeof(((struct kc_db *)NULL)->trouble)];
};

#define OF(pointer, member) KC_CONTAINER(pointer, struct report, member)

static void run_report(struct kc_store_job *job, struct kc_db *db)
{
    struct report *report = OF(job, job);
    report->finished = report->add(db, &report->query, report->answer);
    if (kc_db_retry_in_place(db))
        report->finished = false;
    else if (db->failure)
        memcpy(report->trouble, db->trouble, sizeof(report->trouble));
}

static void run_report_cb(struct kc_store_job *job)
{
    struct report *report = OF(job, job);
    if (!kc_rpc_resume(&report->rpc))
        return;
    if (!report->finished) {
        kc_rpc_ask_store(&report->rpc, job, run_report, run_report_cb);
        return;
    }
    if (*report->trouble)
        json_object_set_new(report->answer, "trouble", kc_json_text(report->trouble));
    kc_rpc_report(&report->rpc, KC_TAKE(report->answer));
}

static void free_report(struct kc_rpc *rpc)
{
    json_decref(OF(rpc, rpc)->answer);
    kc_selection_deinit(&OF(rpc, rpc)->query.selection);
    free(OF(rpc, rpc));
}

static int take_selection(struct report *report, struct kc_span fields)
{
    struct kc_report_query *query = &report->query;
    int rc = kc_rpc_take_selection(&report->rpc, fields, &query->selection);
    query->uid = query->selection.uid;
    query->drops_selected = kc_get(fields, KC_TAG_IDLE_MS).data != NULL;
    query->pins = kc_get_number(fields, KC_TAG_FORCE) ? KC_PINNED_OR_NOT : KC_UNPINNED;
    return rc;
}

/* Takes `answer` over, for the store to add to. */
static int ask_store(struct kc_caller *caller, kc_report_fn *add, struct kc_span fields,
                     json_t *answer)
{
    static const struct kc_rpc_type type = {.free = free_report};
    struct report *report = answer ? malloc(sizeof(*report)) : NULL;
    if (!report) {
        json_decref(answer);
        return kc_fail_memory();
    }
    const struct kc_user *user = caller->peer.user;
    *report = (struct report){
        .add = add,
        .query = {.uid = kc_user_is_admin(user) ? KC_EVERYONE : user->uid,
                  .asker = user->uid,
                  .reads_store = user->uid == 0 || user->uid == user->config->own_uid,
                  .shared = user->config->shared,
                  .trusted_publishers = &report->rpc.trusted_publishers,
                  .cursor = (int64_t)kc_get_number(fields, KC_TAG_CURSOR)},
        .answer = answer,
    };
    snprintf(report->query.name, sizeof(report->query.name), "%s",
             kc_get_text(fields, KC_TAG_NAME));
    kc_rpc_init(&report->rpc, &type, caller);
    int rc = add == kc_report_gc ? take_selection(report, fields) : 0;
    if (rc == 0)
        kc_rpc_ask_store(&report->rpc, &report->job, run_report, run_report_cb);
    return rc;
}

static int report_stats(struct kc_caller *caller, bool tier_is_silent)
{
    return ask_store(caller, kc_report_usage, KC_SPAN("", 0),
                     kc_status_stats(caller->services, caller->peer.user, tier_is_silent));
}

static int answer_greeting(struct kc_caller *caller)
{
    KC_BUFFER(fields);
    kc_put_number(&fields, KC_TAG_LEVEL, KC_FEATURE_LEVEL);
    kc_channel_send(caller->peer.channel, KC_MSG_REPORT, &fields, NULL);
    return 0;
}

int kc_commands_dispatch(struct kc_caller *caller, enum kc_message_type type, struct kc_span fields)
{
    int rc = kc_fields_check(fields);
    if (rc < 0)
        return rc;
    switch (type) {
    case KC_MSG_STATS:
        return kc_refresh_start(caller, report_stats);
    case KC_MSG_LIST:
        return ask_store(caller, kc_report_entries, fields, json_object());
    case KC_MSG_HISTORY:
        return ask_store(caller, kc_report_history, fields, json_object());
    case KC_MSG_GC:
    case KC_MSG_REMOVE:
        return ask_store(caller, kc_report_gc, fields, json_object());
    case KC_MSG_VERIFY:
        return ask_store(caller, kc_report_verify, fields, json_object());
    case KC_MSG_PS:
        if (kc_get(fields, KC_TAG_LEVEL).data)
            return answer_greeting(caller);
        return kc_caller_report(caller, kc_status_lookups(caller->services, caller->peer.user));
    case KC_MSG_KEEP:
        return kc_keep_start(caller, fields);
    case KC_MSG_UNPIN:
        return kc_unpin_start(caller, fields);
    case KC_MSG_CANCEL:
        return kc_cancel(caller, fields);
    case KC_MSG_TIER:
        return kc_tier_usage_start(caller, fields);
    case KC_MSG_EXPORT:
        return kc_export_start(caller, fields);
    case KC_MSG_IMPORT:
        return kc_import_start(caller);
    case KC_MSG_UNCACHED:
        return kc_uncached_count(caller, fields);
    case KC_MSG_FIND:
        return ask_store(caller, kc_report_name, fields, json_object());
    default:
        return kc_fail(KC_EPROTOCOL,
                       "kerncache %s does not know message %u here; upgrade the daemon", KC_VERSION,
                       type);
    }
}
