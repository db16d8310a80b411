#include "daemon/remote/operation.h"

/* The latest header is usually the one, and an extension's is large: the rest can wait. */
#define ENOUGH_BYTES ((size_t)128 << 10)
#define ENOUGH_HEADERS 32 /* each is a round trip, and an operation has a time limit */

#define OF_WORK(pointer) KC_CONTAINER(pointer, struct kc_operation, work)

/* NULL if the header is damaged. */
static struct kc_entry *entry_of_header(struct kc_span fields)
{
    struct kc_entry_header header;
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *trace = NULL;
    if (kc_entry_header_parse(&header, fields) < 0 ||
        kc_unpack_checked(&trace, header.packed_trace, &header.label.record.trace) < 0)
        return NULL;
    struct kc_hold hold = {.uid = header.label.holder};
    return kc_entry_restore(&header.label.record, kc_blob_span(trace), KC_SPAN_OF(hold));
}

static bool add_entry(void *context, struct kc_blob *fields, uint64_t used_ms)
{
    struct kc_operation *operation = context;
    struct kc_entry *entry = entry_of_header(kc_blob_span(fields));
    if (!entry) {
        kc_blob_unref(fields);
        return true;
    }
    entry->remote_header = fields;
    entry->remote_header_used_ms = used_ms;
    entry->remote_second_key = operation->work.session.uses_second_key;
    kc_list_prepend(&operation->found, &entry->family_link);
    operation->found_bytes += fields->size;
    return ++operation->found_count < ENOUGH_HEADERS && operation->found_bytes < ENOUGH_BYTES;
}

/* Two indexes can serve a user. The one where this build would go is the likelier. */
static int find_under_key(struct kc_operation *operation, struct kc_session *session)
{
    int64_t other = operation->owner == KC_EVERYONE ? (int64_t)operation->uid : KC_EVERYONE;
    int rc = kc_objects_find(session, &operation->request, operation->owner, &operation->seen,
                             add_entry, operation);
    if (rc < 0 || !kc_list_empty(&operation->found))
        return rc;
    return kc_objects_find(session, &operation->request, other, &operation->seen, add_entry,
                           operation);
}

static int find(struct kc_operation *operation, struct kc_session *session)
{
    int rc = find_under_key(operation, session);
    if (rc < 0 || !kc_list_empty(&operation->found) || !session->endpoint->has_second_key)
        return rc;
    session->uses_second_key = true;
    rc = find_under_key(operation, session);
    session->uses_second_key = false;
    return rc;
}

static int try_lease(struct kc_operation *operation, struct kc_session *session,
                     const struct kc_digest *index)
{
    const struct kc_backend *backend = session->backend;
    struct kc_digest awaited = operation->lessee;
    int rc = backend->lease(session, index, &operation->token, &operation->lessee);
    if (rc < 0 || kc_digest_equal(&operation->lessee, &awaited))
        return rc;

    /* The last lessee may have left an entry. Only after a wait can it be worth looking further. */
    rc = operation->kind == KC_OPERATION_POLL
             ? find(operation, session)
             : kc_objects_find(session, &operation->request, operation->owner, &operation->seen,
                               add_entry, operation);
    if (kc_digest_equal(&operation->lessee, &operation->token) &&
        (!kc_list_empty(&operation->found) || (rc < 0 && rc != KC_EUNREACHABLE)))
        backend->release(session, index, &operation->token);
    return rc;
}

static int claim(struct kc_operation *operation, struct kc_session *session,
                 const struct kc_digest *index)
{
    int rc = find(operation, session);
    return rc < 0 || !kc_list_empty(&operation->found) ? rc : try_lease(operation, session, index);
}

static int run(struct kc_remote_work *work, struct kc_session *session)
{
    struct kc_operation *operation = OF_WORK(work);
    struct kc_digest index =
        kc_index_name(&session->endpoint->keys, &operation->request, operation->owner);
    switch (operation->kind) {
    case KC_OPERATION_FIND:
        return find(operation, session);
    case KC_OPERATION_CLAIM:
        return claim(operation, session, &index);
    case KC_OPERATION_POLL:
        return try_lease(operation, session, &index);
    case KC_OPERATION_RENEW:
        return session->backend->lease(session, &index, &operation->token, &operation->lessee);
    default:
        return session->backend->release(session, &index, &operation->token);
    }
}

static void run_cb(struct kc_remote_work *work, int rc)
{
    OF_WORK(work)->done(OF_WORK(work), OF_WORK(work)->context, rc);
}

static void free_operation(struct kc_remote_work *work)
{
    struct kc_operation *operation = OF_WORK(work);
    KC_LIST_EACH (entry, &operation->found, struct kc_entry, family_link)
        kc_entry_unref(entry);
    kc_buffer_deinit(&operation->seen);
    free(operation);
}

struct kc_operation *kc_operation_new(void)
{
    struct kc_operation *operation = calloc(1, sizeof(*operation));
    if (operation)
        kc_list_init(&operation->found);
    return operation;
}

void kc_operation_start(struct kc_operation *operation, struct kc_tier *tier, kc_operation_fn *done,
                        void *context)
{
    static const struct kc_remote_work_type in_flight = {
        .run = run, .done = run_cb, .free = free_operation};
    operation->done = done;
    operation->context = context;
    uint64_t limit_ms = kc_tier_time_limit_ms(tier, 0);
    if (operation->kind == KC_OPERATION_RENEW) /* in a queue, the lease could expire */
        kc_dispatcher_submit(tier->dispatcher, &operation->work, &in_flight, limit_ms);
    else
        kc_dispatcher_enqueue(tier->dispatcher, &operation->work, &in_flight, limit_ms, 0,
                              !operation->background);
}
