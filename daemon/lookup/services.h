/* The parts of the daemon that every request can use. */
#pragma once

#include "daemon/nvrtc/precompile.h"
#include "daemon/nvrtc/registry.h"
#include "daemon/remote/tier.h"

struct kc_services {
    uv_loop_t *loop;
    const struct kc_config *config;
    const char *folder; /* of the store */
    uint64_t started_ms;

    struct kc_users users;
    struct kc_catalog catalog;
    struct kc_tier *tier; /* NULL if there is none */
    struct kc_registry registry;
    struct kc_scheduler scheduler;
    struct kc_precompiler precompiler;
    struct kc_list lookups;
    uint64_t last_lookup_id;
};
