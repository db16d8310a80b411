#include "daemon/server/keep.h"

#include "common/base/error.h"
#include "common/base/units.h"
#include "daemon/base/json.h"
#include "daemon/remote/objects.h"
#include "daemon/remote/upload.h"
#include "daemon/store/pins.h"

/* An entry that the tier lacks is in memory until it has been sent. */
#define MOST_PENDING_BYTES (UINT64_C(128) << 20)

#define NOT_STORED                                                                                 \
    "the store did not keep it (store.max_size, store.max_size_per_user, store.min_free)"

/* An entry that is in the store. */
struct stored {
    struct kc_label label;
    uint64_t bytes;
    bool was_fetched; /* just now, so it need not be read back */
};

struct keep {
    struct kc_rpc rpc;
    struct kc_store_job job;
    struct kc_buffer keys;
    uint64_t fetched; /* so many of the first keys */
    uint64_t pin_ms;
    bool checking; /* it sends nothing */

    struct kc_buffer stored; /* an array of those that the tier is to be asked about */
    struct kc_buffer lost;   /* keys that are not in the store */

    size_t started;
    uint64_t pending_bytes;
    uint64_t sent;
    json_t *problems;
};

/* The question to the tier about one entry. */
struct check {
    struct kc_remote_work work;
    struct keep *keep;
    struct stored entry;
    uint64_t pin_ms;
    bool checking; /* so a copy under the second key will do */
};

/* An entry that the tier lacks, on its way there. */
struct repair {
    struct kc_store_job job;
    struct keep *keep;
    struct stored entry;
    struct kc_packed_entry packed;
};

static void check_more(struct keep *keep);

static void add_problem(struct keep *keep, struct kc_digest key, const char *problem)
{
    json_object_set_new(keep->problems, kc_digest_hex(&key).text, kc_json_text(problem));
}

static void end_entry(struct keep *keep, const struct stored *entry, int rc)
{
    keep->pending_bytes -= entry->bytes;
    if (rc < 0) {
        KC_BUFFER(problem);
        bool names_tier = rc == KC_ENOENT;
        kc_buffer_printf(&problem, "%s%s",
                         names_tier ? "" : "the cluster tier failed: ", kc_error_message());
        add_problem(keep, kc_record_key(&entry->label.record), kc_buffer_text(&problem));
    }
    if (kc_rpc_resume(&keep->rpc))
        check_more(keep);
}

static void sent_cb(void *context, int rc)
{
    struct repair *repair = context;
    repair->keep->sent += rc == 0;
    end_entry(repair->keep, &repair->entry, rc);
    free(repair);
}

static void read_packed_entry(struct kc_store_job *job, struct kc_db *db)
{
    struct repair *repair = KC_CONTAINER(job, struct repair, job);
    if (kc_db_read_packed_entry(db, &repair->entry.label, &repair->packed) &&
        kc_packed_entry_check(&repair->packed) < 0)
        kc_packed_entry_deinit(&repair->packed);
}

static void read_packed_entry_cb(struct kc_store_job *job)
{
    struct repair *repair = KC_CONTAINER(job, struct repair, job);
    struct keep *keep = repair->keep;
    int rc =
        repair->packed.artifact && keep->rpc.caller
            ? kc_tier_send(keep->rpc.services->tier, &repair->packed, keep->pin_ms, sent_cb, repair)
            : kc_fail(KC_ENOENT, NOT_STORED);
    kc_packed_entry_deinit(&repair->packed);
    if (rc < 0)
        sent_cb(repair, rc);
}

#define OF_WORK(pointer) KC_CONTAINER(pointer, struct check, work)

static int check_entry(struct kc_remote_work *work, struct kc_session *session)
{
    const struct check *check = OF_WORK(work);
    const struct kc_record *record = &check->entry.label.record;
    int rc = check->entry.was_fetched ? kc_objects_keep(session, record, check->pin_ms)
                                      : kc_objects_verify(session, record, check->pin_ms);
    session->uses_second_key =
        rc == KC_ENOENT && check->checking && session->endpoint->has_second_key;
    return session->uses_second_key ? kc_objects_verify(session, record, check->pin_ms) : rc;
}

static void check_entry_cb(struct kc_remote_work *work, int rc)
{
    struct keep *keep = OF_WORK(work)->keep;
    struct repair *repair;
    if (rc == KC_ENOENT && !keep->checking && keep->rpc.caller &&
        (repair = malloc(sizeof(*repair)))) {
        *repair = (struct repair){.job = {.run = read_packed_entry, .done = read_packed_entry_cb},
                                  .keep = keep,
                                  .entry = OF_WORK(work)->entry};
        kc_store_write(keep->rpc.services->catalog.store, &repair->job);
    } else {
        end_entry(keep, &OF_WORK(work)->entry, rc);
    }
}

static void free_check(struct kc_remote_work *work)
{
    free(OF_WORK(work));
}

static void check_more(struct keep *keep)
{
    static const struct kc_remote_work_type checking = {
        .bulky = true, .run = check_entry, .done = check_entry_cb, .free = free_check};
    struct kc_tier *tier = keep->rpc.services->tier;
    size_t count = tier ? keep->stored.size / sizeof(struct stored) : 0;
    for (; keep->started < count && keep->rpc.pending < KC_MAX_WINDOW &&
           keep->pending_bytes < MOST_PENDING_BYTES;
         keep->started++) {
        struct check *check = malloc(sizeof(*check));
        if (!check) {
            kc_rpc_fail(&keep->rpc, kc_fail_memory());
            return;
        }
        *check = (struct check){.keep = keep,
                                .entry = ((struct stored *)keep->stored.data)[keep->started],
                                .pin_ms = keep->pin_ms,
                                .checking = keep->checking};
        keep->rpc.pending++;
        keep->pending_bytes += check->entry.bytes;
        kc_dispatcher_enqueue(tier->dispatcher, &check->work, &checking,
                              kc_tier_time_limit_ms(tier, KC_MAX_ARTIFACT_BYTES),
                              check->entry.was_fetched ? 0 : check->entry.bytes, false);
    }
    if (keep->rpc.pending == 0)
        kc_rpc_report(&keep->rpc, json_pack("{sb sI sO}", "tier", tier != NULL, "sent",
                                            (json_int_t)keep->sent, "problems", keep->problems));
}

static void find_and_pin(struct kc_store_job *job, struct kc_db *db)
{
    struct keep *keep = KC_CONTAINER(job, struct keep, job);
    uid_t uid = keep->rpc.user->uid;
    KC_BUFFER(ids);
    for (size_t i = 0; i < keep->keys.size / sizeof(struct kc_digest); i++) {
        const struct kc_digest *key = (struct kc_digest *)keep->keys.data + i;
        struct kc_label label;
        int64_t id = kc_db_find_held(db, uid, key, &keep->rpc.trusted_publishers);
        if (kc_db_read_label(db, id, uid, &label)) {
            if (kc_record_is_revoked(&label.record, &keep->rpc.trusted_publishers))
                label.record.owner = uid; /* the tier gets it for this user alone */
            kc_buffer_append(&ids, KC_SPAN_OF(id));
            struct stored entry = {
                label, (uint64_t)kc_db_run(db, "SELECT bytes FROM entries WHERE id = ?", "i", id),
                i < keep->fetched};
            if (!entry.was_fetched || keep->pin_ms > 0)
                kc_buffer_append(&keep->stored, KC_SPAN_OF(entry));
        } else {
            kc_buffer_append(&keep->lost, KC_SPAN_OF(*key));
        }
    }
    job->rc = ids.failed || keep->stored.failed || keep->lost.failed ? kc_fail_memory() : 0;
    if (job->rc < 0 || keep->pin_ms == 0)
        return;
    do
        job->rc = kc_db_pin(db, uid, kc_buffer_span(&ids), kc_wall_ms() + keep->pin_ms);
    while (kc_db_retry_in_place(db));
}

static void find_and_pin_cb(struct kc_store_job *job)
{
    struct keep *keep = KC_CONTAINER(job, struct keep, job);
    if (!kc_rpc_resume(&keep->rpc))
        return;
    if (job->rc < 0) {

        kc_rpc_fail(&keep->rpc, job->rc);
        return;
    }
    for (size_t i = 0; i < keep->lost.size / sizeof(struct kc_digest); i++)
        add_problem(keep, ((struct kc_digest *)keep->lost.data)[i], NOT_STORED);
    check_more(keep);
}

static void free_keep(struct kc_rpc *rpc)
{
    struct keep *keep = KC_CONTAINER(rpc, struct keep, rpc);
    kc_buffer_deinit(&keep->keys);
    kc_buffer_deinit(&keep->stored);
    kc_buffer_deinit(&keep->lost);
    json_decref(keep->problems);
    free(keep);
}

/* For a KEEP without keys, by which `warm` learns how to go about its work. */
static int describe_tier(struct kc_caller *caller)
{
    bool has_tier = caller->services->tier != NULL;
    uint64_t connections = has_tier ? caller->services->config->max_connections_per_user : 0;
    return kc_caller_report(caller, json_pack("{sb si s{} sI}", "tier", has_tier, "sent", 0,
                                              "problems", "connections", (json_int_t)connections));
}

int kc_keep_start(struct kc_caller *caller, struct kc_span fields)
{
    static const struct kc_rpc_type keeping = {.free = free_keep};
    uint64_t pin_ms = kc_get_number(fields, KC_TAG_PIN_MS);
    uint64_t longest_ms = caller->services->config->store_max_pin_ms;
    if (pin_ms == KC_REPAIR_PIN_MS)
        pin_ms = caller->services->config->store_repair_pin_ms;
    else if (pin_ms > longest_ms)
        return kc_fail(KC_ELIMIT, "nothing was pinned: a pin lasts at most %s (store.max_pin)",
                       kc_format_ms(longest_ms).text);
    if (!kc_get(fields, KC_TAG_KEY).data)
        return describe_tier(caller);
    struct keep *keep = malloc(sizeof(*keep));
    if (!keep)
        return kc_fail_memory();
    *keep = (struct keep){.fetched = kc_get_number(fields, KC_TAG_FETCHED),
                          .pin_ms = pin_ms,
                          .checking = kc_get_number(fields, KC_TAG_EXPLAIN),
                          .problems = json_object()};
    kc_rpc_init(&keep->rpc, &keeping, caller);
    int rc = kc_rpc_take_keys(&keep->rpc, fields, sizeof(struct stored), &keep->keys);
    if (rc == 0)
        kc_rpc_ask_store(&keep->rpc, &keep->job, find_and_pin, find_and_pin_cb);
    return rc;
}
