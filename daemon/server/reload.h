/* Reading the settings again, off the loop, since names may come from a directory server. */
#pragma once

#include "daemon/backends/endpoint.h"
#include "daemon/base/work.h"
#include "daemon/server/launch.h"

struct kc_reloader {
    uv_loop_t *loop;
    const struct kc_launch *launch;
    const struct kc_endpoint *endpoint; /* of the tier, or NULL */
    struct kc_config *config;           /* the one in use */
    void (*changed)(struct kc_reloader *reloader);

    /* Its own. */
    struct kc_work work;
    struct kc_config next;
    bool busy, wanted, names_only;
    uint64_t read_ms;
};

void kc_reloader_start(struct kc_reloader *reloader);

/* Looks the listed users up again from time to time, as accounts and groups change. */
void kc_reloader_tick(struct kc_reloader *reloader);

/* The loop must run once more. */
void kc_reloader_stop(struct kc_reloader *reloader);

void kc_log_config_warnings(const struct kc_config *config);
