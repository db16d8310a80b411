#include "daemon/remote/operation.h"

#include "common/base/error.h"
#include "daemon/store/packing.h"

/* The latest card is usually the one, and an extension's is large: the rest can wait. */
#define ENOUGH_BYTES ((size_t)128 << 10)

#define OF_TASK(pointer) KC_CONTAINER(pointer, struct kc_visit, task)

static bool add_entry(void *context, struct kc_blob *fields, uint64_t used_ms)
{
    struct kc_visit *visit = context;
    struct kc_card card;
    struct kc_entry *entry =
        kc_card_parse(&card, kc_blob_span(fields)) == 0 ? kc_entry_new(&card.label.record) : NULL;
    if (!entry) {
        kc_blob_unref(fields);
        return true;
    }
    entry->state = KC_ENTRY_READY;
    entry->key = kc_record_key(&entry->record);
    entry->card = fields;
    entry->card_used_ms = used_ms;
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *trace = kc_unpack(card.packed_trace);
    kc_buffer_append(&entry->trace, kc_blob_span(trace));
    kc_buffer_append(&entry->holds, KC_SPAN_OF((struct kc_hold){.uid = card.label.holder}));

    struct kc_digest digest = kc_digest_of(kc_buffer_span(&entry->trace));
    if (!kc_digest_equal(&digest, &entry->record.trace)) {
        kc_entry_unref(entry);
        return true;
    }
    kc_list_prepend(&visit->found, &entry->family_link);
    visit->found_bytes += fields->size;
    return visit->found_bytes < ENOUGH_BYTES;
}

/* Two shelves can serve a user. The one where this build would go is the likelier. */
static int look(struct kc_visit *visit, struct kc_session *session)
{
    int64_t other = visit->owner == KC_EVERYONE ? (int64_t)visit->uid : KC_EVERYONE;
    int rc = kc_depot_find(session, &visit->request, visit->owner, &visit->seen, add_entry, visit);
    if (rc < 0 || !kc_list_empty(&visit->found))
        return rc;
    return kc_depot_find(session, &visit->request, other, &visit->seen, add_entry, visit);
}

static int try_lease(struct kc_visit *visit, struct kc_session *session,
                     const struct kc_digest *shelf)
{
    const struct kc_backend *backend = kc_backend_of(session);
    struct kc_digest awaited = visit->holder;
    int rc = backend->lease(session, shelf, &visit->token, &visit->holder);
    if (rc < 0 || kc_digest_equal(&visit->holder, &awaited))
        return rc;

    /* The last holder may have left an entry. */
    rc = look(visit, session);
    if (kc_digest_equal(&visit->holder, &visit->token) &&
        (!kc_list_empty(&visit->found) || (rc < 0 && rc != KC_EUNREACHABLE)))
        backend->release(session, shelf, &visit->token);
    return rc;
}

static int claim(struct kc_visit *visit, struct kc_session *session, const struct kc_digest *shelf)
{
    int rc = look(visit, session);
    return rc < 0 || !kc_list_empty(&visit->found) ? rc : try_lease(visit, session, shelf);
}

static int run(struct kc_task *task, struct kc_session *session)
{
    struct kc_visit *visit = OF_TASK(task);
    struct kc_digest shelf = kc_shelf_name(&session->site->keys, &visit->request, visit->owner);
    switch (visit->purpose) {
    case KC_VISIT_LOOK:
        return look(visit, session);
    case KC_VISIT_CLAIM:
        return claim(visit, session, &shelf);
    case KC_VISIT_POLL:
        return try_lease(visit, session, &shelf);
    case KC_VISIT_RENEW:
        return kc_backend_of(session)->lease(session, &shelf, &visit->token, &visit->holder);
    default:
        return kc_backend_of(session)->release(session, &shelf, &visit->token);
    }
}

static void run_cb(struct kc_task *task, int rc)
{
    OF_TASK(task)->done(OF_TASK(task), OF_TASK(task)->context, rc);
}

static void free_visit(struct kc_task *task)
{
    struct kc_visit *visit = OF_TASK(task);
    KC_LIST_EACH (entry, &visit->found, struct kc_entry, family_link)
        kc_entry_unref(entry);
    kc_buffer_deinit(&visit->seen);
    free(visit);
}

struct kc_visit *kc_visit_new(void)
{
    struct kc_visit *visit = calloc(1, sizeof(*visit));
    if (visit)
        kc_list_init(&visit->found);
    return visit;
}

void kc_visit_start(struct kc_visit *visit, struct kc_tier *tier, kc_visit_fn *done, void *context)
{
    static const struct kc_task_type visiting = {.run = run, .done = run_cb, .free = free_visit};
    visit->done = done;
    visit->context = context;
    kc_crew_submit(tier->crew, &visit->task, &visiting, kc_tier_patience_ms(tier, 0));
}
