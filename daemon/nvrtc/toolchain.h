/*
 * One NVRTC of the daemon's, and its zygote: the process that has it loaded and forks its workers.
 * The zygote starts on demand and ends when idle.
 */
#pragma once

#include "common/base/clock.h"
#include "common/cuda/nvrtc_install.h"
#include "daemon/base/waiter.h"
#include "daemon/nvrtc/local_files.h"
#include "daemon/users/channel.h"

#define KC_ZYGOTE_IDLE_MS (5 * KC_MINUTE_MS)

enum kc_toolchain_state {
    KC_TOOLCHAIN_UNTRIED, /* has not been loaded yet */
    KC_TOOLCHAIN_USABLE,
    KC_TOOLCHAIN_BROKEN,  /* see `trouble`; tried again after a while */
    KC_TOOLCHAIN_RETIRED, /* its files have changed */
};

enum {
    KC_LIBRARY,
    KC_BUILTINS,
    KC_TOOLCHAIN_FILES
};

/* What a scan finds. */
struct kc_toolchain_files {
    struct kc_nvrtc_install install;
    struct kc_local_file files[KC_TOOLCHAIN_FILES];
    bool adopted; /* from one caller's environment, so never chosen for another */
};

struct kc_toolchain {
    unsigned references;
    uint64_t serial; /* never 0, and never used twice */
    struct kc_list link;
    struct kc_toolchain_files found;
    struct kc_digest fingerprint;

    enum kc_toolchain_state state;
    char trouble[512];
    unsigned killed_loads;  /* in a row */
    struct kc_buffer ready; /* the READY message, with the architectures */
    struct kc_list waiters; /* woken when the state changes */

    struct kc_map headers; /* toolkit.c's */
    uint64_t headers_generation;
    size_t header_text_bytes;

    uv_loop_t *loop;
    int program_fd;
    struct kc_zygote *zygote;
    struct kc_list workers;
    uint64_t used_ms;
};

/* A worker, as its toolchain knows it. Remove the link once it is of no more interest. */
struct kc_worker {
    struct kc_list link;
    uint64_t job;
    struct kc_user *user; /* whose CPU time it counts as */

    /* With a wait status; SIGKILL also if the zygote was lost. */
    void (*died)(struct kc_worker *worker, int status);
};

/* Takes `found` over. `program_fd` is the worker program's, and is borrowed. */
struct kc_toolchain *kc_toolchain_new(uv_loop_t *loop, int program_fd,
                                      struct kc_toolchain_files *found);
struct kc_toolchain *kc_toolchain_ref(struct kc_toolchain *toolchain);
void kc_toolchain_unref(struct kc_toolchain *toolchain); /* takes NULL */

/* Has an UNTRIED toolchain loaded, after which its waiters are woken. It may be BROKEN at once. */
void kc_toolchain_try(struct kc_toolchain *toolchain);

/* Makes it RETIRED. Builds under way go on. */
void kc_toolchain_retire(struct kc_toolchain *toolchain);

/* 0, or KC_ETOOLCHAIN with what it supports instead. */
int kc_toolchain_check_arch(const struct kc_toolchain *toolchain, unsigned arch);

/* A number that is unique to the running zygote. 0 if there is none, or it cannot precompile. */
uint64_t kc_toolchain_pch_epoch(const struct kc_toolchain *toolchain);

/* A precompiled header for a worker to make or to start from. All is borrowed. */
struct kc_pch_job {
    int fd;
    uint64_t room_bytes;        /* if it is to be made */
    struct kc_span description; /* if not: as the worker that made it gave it */
};

/* Gives the socket of a new worker, which is killed when that is closed. `pch` may be NULL. */
int kc_toolchain_start_worker(struct kc_toolchain *toolchain, struct kc_worker *worker,
                              uint64_t memory_bytes, const struct kc_pch_job *pch, int *socket_fd);

void kc_toolchain_forget_headers(struct kc_toolchain *toolchain);
void kc_toolchain_tick(struct kc_toolchain *toolchain);
