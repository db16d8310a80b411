/* The cluster tier as the loop sees it: what its lookups, uploads and fetches share. */
#pragma once

#include "daemon/cache/catalog.h"
#include "daemon/remote/dispatcher.h"

/* A node sweeps each time that it has written this share of cluster.max_size. */
#define KC_SWEEPS_PER_SIZE 64

/* Since the daemon started. */
struct kc_tier_counters {
    uint64_t fetched, fetched_bytes;
    uint64_t sent, sent_bytes;
    uint64_t failures;
};

struct kc_tier {
    struct kc_catalog *catalog;
    const struct kc_backend *backend;
    const struct kc_endpoint *endpoint;
    struct kc_dispatcher *dispatcher;
    struct kc_map lookups;
    struct kc_list background_fetches;
    struct kc_tier_counters counters;
    char trouble[512];        /* the latest failure */
    uint64_t quiet_until_ms;  /* in the log */
    uint64_t unfetched_bytes; /* of fetches that have been started */
    uint64_t unsent_bytes;    /* held by uploads */
    uint64_t unswept_bytes;   /* written since this node's last sweep began */
    bool sweeping;
};

/* Counts this thread's failure, and logs at most one a minute. */
void kc_tier_record_failure(struct kc_tier *tier, int rc);

/* How long moving this many bytes may take, with a backend that answers but is slow. */
uint64_t kc_tier_time_limit_ms(const struct kc_tier *tier, uint64_t bytes);
