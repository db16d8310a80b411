/* KEEP: makes sure that entries which the user holds will be there for a job, on any node. */
#include "common/base/error.h"
#include "common/base/units.h"
#include "daemon/base/json.h"
#include "daemon/remote/objects.h"
#include "daemon/server/rpc.h"
#include "daemon/store/pins.h"

/* Enough to hide the round trips, and few enough not to hold up other users' lookups. */
#define ENTRIES_AT_ONCE 4

#define NOT_STORED "the store did not keep it (store.max_size, store.max_size_per_user)"

struct keep {
    struct kc_exchange exchange;
    struct kc_store_job job;
    struct kc_buffer keys;
    uint64_t pin_ms;
    bool checking; /* it sends nothing */

    struct kc_buffer labels; /* of the entries that are in the store */
    struct kc_buffer lost;   /* keys of the others */
    int rc;
    char *message;

    size_t started;
    uint64_t sent;
    json_t *problems;
};

/* The question to the tier about one entry. */
struct check {
    struct kc_task task;
    struct keep *keep;
    struct kc_label label;
    uint64_t pin_ms;
};

/* An entry that the tier lacks, on its way there. */
struct repair {
    struct kc_store_job job;
    struct keep *keep;
    struct kc_label label;
    struct kc_parcel parcel;
};

static void go_on(struct keep *keep);

static void note_problem(struct keep *keep, struct kc_digest key, const char *problem)
{
    json_object_set_new(keep->problems, kc_digest_hex(&key).text, kc_json_text(problem));
}

static void end_entry(struct keep *keep, const struct kc_label *label, int rc)
{
    if (rc < 0) {
        KC_BUFFER(problem);
        bool names_tier = rc == KC_ENOENT;
        kc_buffer_printf(&problem, "%s%s",
                         names_tier ? "" : "the cluster tier failed: ", kc_error_message());
        note_problem(keep, kc_record_key(&label->record), kc_buffer_text(&problem));
    }
    if (kc_exchange_resume(&keep->exchange))
        go_on(keep);
}

static void sent_cb(void *context, int rc)
{
    struct repair *repair = context;
    repair->keep->sent += rc == 0;
    end_entry(repair->keep, &repair->label, rc);
    free(repair);
}

static void read_parcel(struct kc_store_job *job, struct kc_db *db)
{
    struct repair *repair = KC_CONTAINER(job, struct repair, job);
    kc_db_read_parcel(db, &repair->label, &repair->parcel);
}

static void read_parcel_cb(struct kc_store_job *job)
{
    struct repair *repair = KC_CONTAINER(job, struct repair, job);
    struct keep *keep = repair->keep;
    int rc = repair->parcel.packed_artifact && keep->exchange.connection
                 ? kc_tier_send(keep->exchange.server->builds.tier, &repair->parcel, keep->pin_ms,
                                sent_cb, repair)
                 : kc_fail(KC_ENOENT, NOT_STORED);
    kc_parcel_deinit(&repair->parcel);
    if (rc < 0)
        sent_cb(repair, rc);
}

#define OF_TASK(pointer) KC_CONTAINER(pointer, struct check, task)

static int check_entry(struct kc_task *task, struct kc_session *session)
{
    return kc_depot_keep(session, &OF_TASK(task)->label.record, OF_TASK(task)->pin_ms);
}

static void check_entry_cb(struct kc_task *task, int rc)
{
    struct keep *keep = OF_TASK(task)->keep;
    struct repair *repair;
    if (rc == KC_ENOENT && !keep->checking && keep->exchange.connection &&
        (repair = malloc(sizeof(*repair)))) {
        *repair = (struct repair){.job = {.run = read_parcel, .done = read_parcel_cb},
                                  .keep = keep,
                                  .label = OF_TASK(task)->label};
        kc_store_write(keep->exchange.server->store, &repair->job);
    } else {
        end_entry(keep, &OF_TASK(task)->label, rc);
    }
}

static void free_check(struct kc_task *task)
{
    free(OF_TASK(task));
}

static void go_on(struct keep *keep)
{
    static const struct kc_task_type checking = {
        .run = check_entry, .done = check_entry_cb, .free = free_check};
    struct kc_tier *tier = keep->exchange.server->builds.tier;
    size_t count = tier ? keep->labels.size / sizeof(struct kc_label) : 0;
    for (; keep->started < count && keep->exchange.steps < ENTRIES_AT_ONCE; keep->started++) {
        struct check *check = malloc(sizeof(*check));
        if (!check) {
            kc_exchange_fail(&keep->exchange, kc_fail_memory());
            return;
        }
        *check = (struct check){.keep = keep,
                                .label = ((struct kc_label *)keep->labels.data)[keep->started],
                                .pin_ms = keep->pin_ms};
        keep->exchange.steps++;
        kc_crew_submit(tier->crew, &check->task, &checking, kc_tier_patience_ms(tier, 0));
    }
    if (keep->exchange.steps == 0)
        kc_exchange_report(&keep->exchange,
                           json_pack("{sb sI sO}", "tier", tier != NULL, "sent",
                                     (json_int_t)keep->sent, "problems", keep->problems));
}

static void find_and_pin(struct kc_store_job *job, struct kc_db *db)
{
    struct keep *keep = KC_CONTAINER(job, struct keep, job);
    uid_t uid = keep->exchange.user->uid;
    KC_BUFFER(ids);
    for (size_t i = 0; i < keep->keys.size / sizeof(struct kc_digest); i++) {
        const struct kc_digest *key = (struct kc_digest *)keep->keys.data + i;
        struct kc_label label;
        int64_t id = kc_db_find_held(db, uid, key);
        if (kc_db_read_label(db, id, uid, &label)) {
            kc_buffer_append(&ids, KC_SPAN_OF(id));
            kc_buffer_append(&keep->labels, KC_SPAN_OF(label));
        } else {
            kc_buffer_append(&keep->lost, KC_SPAN_OF(*key));
        }
    }
    keep->rc = ids.failed || keep->labels.failed || keep->lost.failed ? kc_fail_memory() : 0;
    if (keep->rc == 0 && keep->pin_ms > 0)
        keep->rc = kc_db_pin(db, uid, kc_buffer_span(&ids), kc_wall_ms() + keep->pin_ms);
    keep->message = strdup(kc_error_message());
}

static void find_and_pin_cb(struct kc_store_job *job)
{
    struct keep *keep = KC_CONTAINER(job, struct keep, job);
    if (!kc_exchange_resume(&keep->exchange))
        return;
    if (keep->rc < 0) {
        kc_error_set("%s", keep->message ? keep->message : kc_strerror(keep->rc));
        kc_exchange_fail(&keep->exchange, keep->rc);
        return;
    }
    for (size_t i = 0; i < keep->lost.size / sizeof(struct kc_digest); i++)
        note_problem(keep, ((struct kc_digest *)keep->lost.data)[i], NOT_STORED);
    go_on(keep);
}

static void free_keep(struct kc_exchange *exchange)
{
    struct keep *keep = KC_CONTAINER(exchange, struct keep, exchange);
    kc_buffer_deinit(&keep->keys);
    kc_buffer_deinit(&keep->labels);
    kc_buffer_deinit(&keep->lost);
    json_decref(keep->problems);
    free(keep->message);
    free(keep);
}

int kc_keep_start(struct kc_connection *connection, struct kc_span fields)
{
    static const struct kc_exchange_type keeping = {.free = free_keep};
    uint64_t pin_ms = kc_get_number(fields, KC_TAG_PIN_MS);
    uint64_t longest_ms = connection->server->config.store_max_pin_ms;
    if (pin_ms > longest_ms)
        return kc_fail(KC_ELIMIT, "nothing was pinned: a pin lasts at most %s (store.max_pin)",
                       kc_format_ms(longest_ms).text);
    struct keep *keep = malloc(sizeof(*keep));
    if (!keep)
        return kc_fail_memory();
    *keep = (struct keep){.pin_ms = pin_ms,
                          .checking = kc_get_number(fields, KC_TAG_EXPLAIN),
                          .problems = json_object()};
    kc_exchange_init(&keep->exchange, &keeping, connection);
    int rc = kc_exchange_take_keys(&keep->exchange, fields, sizeof(struct kc_label), &keep->keys);
    if (rc == 0)
        kc_exchange_ask_store(&keep->exchange, &keep->job, find_and_pin, find_and_pin_cb);
    return rc;
}
