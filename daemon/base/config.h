/* The daemon's settings, as systemd/kerncached.conf describes them. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "common/base/buffer.h"
#include "daemon/base/uids.h"

/* The value of store.min_free that leaves it to the size of the disk. */
#define KC_MIN_FREE_AUTO UINT64_MAX

/* Plain data, so that a reload is one assignment. */
struct kc_config {
    uid_t own_uid;
    bool shared;         /* serves every user, not only its own */
    char warnings[4096]; /* lines */

    struct kc_uids admins;
    struct kc_uids trusted_publishers;
    uint64_t idle_timeout_ms;
    uint64_t client_timeout_ms;
    uint64_t drain_timeout_ms;
    uint64_t disk_timeout_ms;
    uint64_t max_connections_per_user;
    uint64_t max_queued_per_user;

    uint64_t store_max_size;
    uint64_t store_max_size_per_user;
    uint64_t store_min_free;
    uint64_t store_memory;
    uint64_t store_max_pin_ms;
    uint64_t store_repair_pin_ms;
    bool store_assume_local;

    uint64_t build_jobs;
    uint64_t build_timeout_ms;
    uint64_t build_max_memory;
    uint64_t build_max_output;
    uint64_t build_pch_memory;
    uint64_t build_pch_min_text;
    uint64_t lease_timeout_ms;

    char toolchain_paths[PATH_MAX];
    bool toolchain_search;

    char cluster_url[PATH_MAX];
    char cluster_home[PATH_MAX]; /* not a setting: the tier's folder if there is no URL */
    char cluster_key_file[PATH_MAX];
    char cluster_second_key_file[PATH_MAX];
    char cluster_password_file[PATH_MAX];
    char cluster_ca_file[PATH_MAX];
    char cluster_cert_file[PATH_MAX];
    uint64_t cluster_timeout_ms;
    uint64_t cluster_lease_ms;
    uint64_t cluster_max_wait_ms;
    uint64_t cluster_retention_ms;
    uint64_t cluster_max_size;
};

void kc_config_init(struct kc_config *config);

/* Applies an INI file. An error names `path`, the line and the key. */
int kc_config_read(struct kc_config *config, FILE *file, const char *path);

/* Applies "SECTION.KEY=VALUE". */
int kc_config_assign(struct kc_config *config, const char *assignment);

/* Notes something that is allowed, but is probably not what was meant. */
void kc_config_warn(struct kc_config *config, const char *format, ...) KC_PRINTF(2, 3);

/* Visits those notes, and one for each list of users that has a name left out. */
void kc_config_each_warning(const struct kc_config *config,
                            void (*visit)(void *context, const char *warning), void *context);

/* Gives `next` the running value of each setting that only a start reads, and warns of a change. */
void kc_config_keep_fixed(struct kc_config *next, const struct kc_config *running);
