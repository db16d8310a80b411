#include "daemon/lookup/lease.h"

#include "common/base/units.h"

#define HEARTBEATS_PER_TIMEOUT 5

struct lease {
    struct kc_builder builder;
    size_t cursor; /* how much of the PUBLISH is in the trace */
};

#define OF_BUILDER(pointer) KC_CONTAINER(pointer, struct lease, builder)

static int await_client(struct kc_query *query)
{
    uint64_t limit_ms = query->services->config->lease_timeout_ms;
    if (kc_query_now_ms(query) - query->step_ms <= limit_ms)
        return KC_STEP_WAIT;
    query->transient = true;
    return kc_fail(KC_ETIMEOUT, "the lease ended after %s (build.lease_timeout)",
                   kc_format_ms(limit_ms).text);
}

static int record_trace(struct lease *lease, struct kc_query *query)
{
    struct kc_span fields = kc_query_fields(query);
    KC_FIELDS_EACH (path, kc_span_skip(fields, lease->cursor), KC_TAG_PATH) {
        if (!kc_value_is_text(path) || path.size >= PATH_MAX)
            return kc_fail(KC_EPROTOCOL, "a trace has a malformed path");
        const struct kc_file_info *info = kc_client_files_get(&query->files, path);
        if (!info)
            return kc_client_files_stat(&query->files, kc_span_skip(fields, lease->cursor), true);
        if (!info->complete)
            return kc_client_files_hash(&query->files, info, (struct kc_span){0}, &query->waiter);
        int rc = kc_pending_entry_add(&lease->builder.pending, info, &(struct kc_finding){0});
        if (rc < 0)
            return rc;
        lease->cursor = fields.size - path_rest.size;
    }
    return KC_STEP_DONE;
}

static int take_result(struct kc_pending_entry *pending, const struct kc_query *query)
{
    struct kc_span fields = kc_query_fields(query), artifact = kc_get(fields, KC_TAG_ARTIFACT);
    if (!artifact.data)
        return kc_pending_entry_fail(pending, query, kc_get_error(fields));
    if (artifact.size > KC_MAX_ARTIFACT_BYTES)
        return kc_fail(KC_ELIMIT, "the artifact is past the limit of %zu MiB",
                       KC_MAX_ARTIFACT_BYTES >> 20);

    struct kc_record *record = &pending->entry->record;
    if (kc_record_is_revoked(record, &query->services->config->trusted_publishers))
        record->owner = record->publisher; /* who lost the trust during the build */

    /* The cost weighs against eviction, so a client cannot claim more than a lease allows. */
    uint64_t cost_ms = kc_get_number(fields, KC_TAG_COST_MS);
    return kc_pending_entry_finish(pending, query, query->message, artifact,
                                   KC_MIN(cost_ms, query->services->config->lease_timeout_ms));
}

static int step(struct kc_builder *builder, struct kc_query *query)
{
    if (!query->publishing)
        return await_client(query);
    builder->status = "publishing";
    int rc = record_trace(OF_BUILDER(builder), query);
    return rc == KC_STEP_DONE ? take_result(&builder->pending, query) : rc;
}

static void free_lease(struct kc_builder *builder)
{
    free(OF_BUILDER(builder));
}

static void grant(const struct kc_query *query, uint64_t shares)
{
    const struct kc_config *config = query->services->config;
    KC_BUFFER(terms);
    kc_put_number(&terms, KC_TAG_INTERVAL_MS, config->client_timeout_ms / HEARTBEATS_PER_TIMEOUT);
    kc_put_number(&terms, KC_TAG_MEMORY_BYTES, config->build_max_memory);
    kc_put_number(&terms, KC_TAG_TIMEOUT_MS, config->build_timeout_ms);
    if (shares > 0) {
        kc_put_number(&terms, KC_TAG_MEASURE, true);
        kc_put_number(&terms, KC_TAG_SHARES, shares);
    }
    kc_channel_send(query->peer->channel, KC_MSG_LEASE, &terms, NULL);
}

int kc_lease_start(struct kc_builder **out, struct kc_query *query, uint64_t shares)
{
    static const struct kc_builder_type type = {.step = step, .free = free_lease};
    KC_CLEANUP(kc_freep) struct lease *lease = malloc(sizeof(*lease));
    if (!lease)
        return kc_fail_memory();
    *lease = (struct lease){.builder = {.type = &type, .status = "building under a lease"}};
    int rc =
        kc_pending_entry_init(&lease->builder.pending, query,
                              kc_user_publishes_for(query->peer->user), query->peer->user->uid);
    if (rc < 0)
        return rc;
    lease->builder.pending.entry->builder.leased = !query->publishing;
    if (!query->publishing)
        grant(query, shares);
    *out = &KC_TAKE(lease)->builder;
    return 0;
}
