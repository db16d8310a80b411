/*
 * What a lookup is about: the client's message, its files, and the toolchain and the request that
 * follow from them. Every step of a lookup gets the query, besides the state that it owns.
 */
#pragma once

#include "daemon/lookup/client_files.h"
#include "daemon/lookup/services.h"

/* What a step gives, unless it fails. It may be run again at any time while it waits. */
enum kc_step {
    KC_STEP_WAIT, /* it has arranged for the query's waiter to be woken */
    KC_STEP_DONE,
    KC_STEP_MISS, /* this way leads to no entry */
};

struct kc_query {
    struct kc_services *services;
    const struct kc_peer *peer;
    struct kc_waiter waiter;
    uint64_t step_ms; /* when the present step began */
    bool transient;   /* its error is one after which the client should ask again */

    struct kc_blob *message;
    struct kc_charge charge;
    struct kc_spec spec;
    enum kc_kind kind;
    bool publishing, background, explaining, no_build, no_wait;
    bool speculative, preparing, lacks_compiler;
    struct kc_span only_key; /* of the one held entry to explain, in the spec's place; or empty */
    bool no_pch;             /* a precompiled header has made it start over */
    struct kc_client_files files;

    bool has_own_nvrtc;
    bool scanned;                   /* it has waited for a scan of the toolchains */
    struct kc_toolchain *toolchain; /* NULL unless the daemon has it, as far as is known */
    struct kc_digest fingerprint;
    uint64_t toolkit_folders;

    struct kc_work *hashing;
    bool hashed;
    struct kc_digest request;
    struct kc_family *family;
};

/* The caller then sets the waiter's `wake` and the files' `answered`. */
int kc_query_init(struct kc_query *query, struct kc_services *services, const struct kc_peer *peer,
                  enum kc_message_type type, struct kc_blob *message);
void kc_query_deinit(struct kc_query *query);

/* The first two steps. One sets the fingerprint, and the other the request and its family. */
int kc_query_identify(struct kc_query *query);
int kc_query_key(struct kc_query *query);

/* For a step to return: waiting on a list, or for a scan of the toolchains. */
int kc_query_wait(struct kc_query *query, struct kc_list *waiters);
int kc_query_scan(struct kc_query *query);

/* Whether the store has kept the present step waiting for so long that it should go on without. */
bool kc_query_is_overdue(const struct kc_query *query);

/* False while the family's stored entries are still to be waited for. */
bool kc_query_has_family(struct kc_query *query);

/* As in "nvrtc-13.0-5f2a9c41d07e", or empty for a recipe. */
void kc_query_label_toolchain(const struct kc_query *query, char out[KC_TOOLCHAIN_LABEL_BYTES]);

static inline struct kc_span kc_query_fields(const struct kc_query *query)
{
    return kc_blob_span(query->message);
}

/*
 * A reload can change the answer between two steps. A private daemon's user also gets what root
 * put into the store, as while an image was built.
 */
static inline bool kc_query_may_use(const struct kc_query *query, const struct kc_entry *entry)
{
    const struct kc_config *config = query->services->config;
    return kc_record_serves(&entry->record, query->peer->user->uid, &config->trusted_publishers) ||
           (!config->shared && entry->record.owner == 0);
}

static inline uint64_t kc_query_now_ms(const struct kc_query *query)
{
    return uv_now(query->services->loop);
}
