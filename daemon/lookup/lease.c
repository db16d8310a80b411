/*
 * A build by the client. The lease only keeps others waiting: a PUBLISH stands by itself, so it is
 * also good after the lease was lost or the daemon has restarted.
 */
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "daemon/lookup/steps.h"

#define HEARTBEATS_PER_TIMEOUT 5

static int begin_draft(struct kc_lookup *lookup)
{
    const struct kc_user *user = lookup->peer->user;
    return kc_draft_begin(lookup, kc_user_is_trusted_publisher(user) ? KC_EVERYONE : user->uid);
}

int kc_lookup_grant_lease(struct kc_lookup *lookup)
{
    int rc = begin_draft(lookup);
    if (rc < 0)
        return rc;
    lookup->entry->builder.leased = true;

    const struct kc_config *config = lookup->builds->config;
    KC_BUFFER(lease);
    kc_put_number(&lease, KC_TAG_INTERVAL_MS, config->client_timeout_ms / HEARTBEATS_PER_TIMEOUT);
    kc_put_number(&lease, KC_TAG_MEMORY_BYTES, config->build_max_memory);
    kc_put_number(&lease, KC_TAG_TIMEOUT_MS, config->build_timeout_ms);
    kc_channel_send(lookup->peer->channel, KC_MSG_LEASE, &lease, NULL);
    return kc_lookup_go(lookup, KC_LOOKUP_LEASED);
}

int kc_lookup_await_client(struct kc_lookup *lookup)
{
    uint64_t limit_ms = lookup->builds->config->lease_timeout_ms;
    if (uv_now(lookup->builds->loop) - lookup->state_ms <= limit_ms)
        return 0;
    lookup->retry = true;
    return kc_fail(KC_ETIMEOUT, "the lease ended after %s (build.lease_timeout)",
                   kc_format_ms(limit_ms).text);
}

static int hand_in(struct kc_lookup *lookup)
{
    struct kc_span fields = kc_lookup_fields(lookup), bytes = kc_get(fields, KC_TAG_ARTIFACT);
    if (!bytes.data) {
        int failure = kc_get_error(fields);
        return kc_draft_fail(lookup, failure, kc_error_message());
    }
    if (bytes.size > KC_MAX_ARTIFACT_BYTES)
        return kc_fail(KC_ELIMIT, "the artifact is past the limit of %zu MiB",
                       KC_MAX_ARTIFACT_BYTES >> 20);
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *artifact = kc_blob_copy(bytes);
    if (!artifact)
        return kc_fail_memory();

    /* The cost weighs against eviction, so a client cannot claim more than a lease allows. */
    uint64_t cost_ms = kc_get_number(fields, KC_TAG_COST_MS);
    return kc_draft_finish(lookup, artifact,
                           KC_MIN(cost_ms, lookup->builds->config->lease_timeout_ms));
}

int kc_lookup_publish(struct kc_lookup *lookup)
{
    if (!kc_lookup_has_family(lookup))
        return kc_lookup_wait(lookup, &lookup->family->waiters);
    int rc = lookup->entry ? 0 : begin_draft(lookup);
    if (rc < 0)
        return rc;

    struct kc_span fields = kc_lookup_fields(lookup);
    KC_FIELDS_EACH (path, kc_span_skip(fields, lookup->cursor), KC_TAG_PATH) {
        if (!kc_value_is_text(path) || path.size >= PATH_MAX)
            return kc_fail(KC_EPROTOCOL, "a trace has a malformed path");
        const struct kc_sighting *sighting = kc_witness_recall(&lookup->witness, path);
        if (!sighting)
            return kc_witness_ask(&lookup->witness, kc_span_skip(fields, lookup->cursor), true);
        if (!sighting->complete)
            return kc_witness_read(&lookup->witness, path, false);
        struct kc_finding finding;
        rc = kc_draft_record(lookup, sighting, &finding);
        if (rc < 0)
            return rc;
        lookup->cursor = fields.size - path_rest.size;
    }
    return hand_in(lookup);
}
