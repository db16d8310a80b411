#include "daemon/server/unpin.h"

#include "common/base/error.h"
#include "daemon/base/errors.h"
#include "daemon/remote/objects.h"
#include "daemon/store/pins.h"

struct unpin {
    struct kc_rpc rpc;
    struct kc_store_job job;
    struct kc_selection selection;
    bool is_admin, has_tier;
    bool removes; /* from the tier, where it would lift a pin */

    size_t unpinned;
    struct kc_buffer records; /* of the entries whose pins in the tier go too */
    size_t next;              /* among those */
    size_t kept_in_tier;
};

/* The lifting of one entry's pin in the tier. */
struct lift {
    struct kc_remote_work work;
    struct unpin *unpin;
    struct kc_record record;
    bool removes;
};

#define OF(pointer, member) KC_CONTAINER(pointer, struct unpin, member)
#define OF_WORK(pointer) KC_CONTAINER(pointer, struct lift, work)

static void lift_next(struct unpin *unpin);

static int lift_pin(struct kc_remote_work *work, struct kc_session *session)
{
    const struct lift *lift = OF_WORK(work);
    return (lift->removes ? kc_objects_remove : kc_objects_unpin)(session, &lift->record);
}

static void lift_pin_cb(struct kc_remote_work *work, int rc)
{
    struct unpin *unpin = OF_WORK(work)->unpin;
    if (!kc_rpc_resume(&unpin->rpc))
        return;
    if (rc == 0 || rc == KC_ENOENT)
        lift_next(unpin);
    else
        kc_rpc_fail(&unpin->rpc,
                    kc_fail(KC_EIO, "the pins were lifted here, but not in the cluster tier: %s",
                            kc_error_text(rc)));
}

static void free_lift(struct kc_remote_work *work)
{
    free(OF_WORK(work));
}

static void lift_next(struct unpin *unpin)
{
    static const struct kc_remote_work_type lifting = {
        .run = lift_pin, .done = lift_pin_cb, .free = free_lift};
    struct kc_tier *tier = unpin->rpc.services->tier;
    if (!tier || unpin->next == unpin->records.size / sizeof(struct kc_record)) {
        kc_rpc_report(&unpin->rpc, json_pack("{sI sI}", "unpinned", (json_int_t)unpin->unpinned,
                                             "kept_in_tier", (json_int_t)unpin->kept_in_tier));
        return;
    }
    struct lift *lift = malloc(sizeof(*lift));
    if (!lift) {
        kc_rpc_fail(&unpin->rpc, kc_fail_memory());
        return;
    }
    *lift = (struct lift){.unpin = unpin,
                          .removes = unpin->removes,
                          .record = ((struct kc_record *)unpin->records.data)[unpin->next++]};
    unpin->rpc.pending++;
    kc_dispatcher_submit(tier->dispatcher, &lift->work, &lifting, kc_tier_time_limit_ms(tier, 0));
}

/* The tier has one pin for all users, so only an administrator lifts that of a shared entry. */
static void list_for_tier(struct unpin *unpin, struct kc_db *db, struct kc_buffer *holds)
{
    /* One that is named by its key may have been pinned from another node. */
    if (unpin->selection.keys.size > 0)
        kc_db_select(db, &unpin->selection, KC_UNPINNED, SIZE_MAX, holds);
    size_t count = kc_selected_by_entry(holds);
    for (size_t i = 0; i < count; i++) {
        int64_t id = ((struct kc_selected *)holds->data)[i].entry;
        struct kc_record record;
        if (!kc_db_read_record(db, id, &record))
            continue;
        if (record.owner != KC_EVERYONE || (unpin->is_admin && !kc_db_is_pinned(db, id)))
            kc_buffer_append(&unpin->records, KC_SPAN_OF(record));
        else
            unpin->kept_in_tier++;
    }
}

static void unpin_here(struct kc_store_job *job, struct kc_db *db)
{
    struct unpin *unpin = OF(job, job);
    KC_BUFFER(holds);
    do {
        kc_buffer_truncate(&holds, 0);
        job->rc = kc_db_unpin(db, &unpin->selection, &holds);
    } while (kc_db_retry_in_place(db));
    unpin->unpinned = holds.size / sizeof(struct kc_selected);
    if (job->rc < 0 || !unpin->has_tier)
        return;
    list_for_tier(unpin, db, &holds);
    job->rc = db->failure ? kc_fail(KC_EIO, "the store failed: %s", db->trouble)
                          : kc_buffer_check(&unpin->records);
}

static void unpin_here_cb(struct kc_store_job *job)
{
    struct unpin *unpin = OF(job, job);
    if (!kc_rpc_resume(&unpin->rpc))
        return;
    if (job->rc < 0)
        kc_rpc_fail(&unpin->rpc, job->rc);
    else
        lift_next(unpin);
}

static void free_unpin(struct kc_rpc *rpc)
{
    struct unpin *unpin = OF(rpc, rpc);
    kc_selection_deinit(&unpin->selection);
    kc_buffer_deinit(&unpin->records);
    free(unpin);
}

int kc_unpin_start(struct kc_caller *caller, struct kc_span fields)
{
    static const struct kc_rpc_type unpinning = {.free = free_unpin};
    struct unpin *unpin = malloc(sizeof(*unpin));
    if (!unpin)
        return kc_fail_memory();
    *unpin = (struct unpin){.is_admin = kc_user_is_admin(caller->peer.user),
                            .removes = kc_get_number(fields, KC_TAG_FORCE),
                            .has_tier = caller->services->tier != NULL};
    kc_rpc_init(&unpin->rpc, &unpinning, caller);
    int rc = kc_rpc_take_selection(&unpin->rpc, fields, &unpin->selection);
    if (rc == 0)
        kc_rpc_ask_store(&unpin->rpc, &unpin->job, unpin_here, unpin_here_cb);
    return rc;
}
