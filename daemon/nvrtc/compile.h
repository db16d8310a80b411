/* The daemon's end of one worker: it passes on the worker's reads, and holds it to its limits. */
#pragma once

#include "common/cuda/spec.h"
#include "daemon/cache/trace.h"
#include "daemon/nvrtc/toolchain.h"

/* A longer gap between two ticks means that the daemon was suspended, and its workers with it. */
#define KC_SUSPENSION_MS (2 * KC_SECOND_MS)

/* Zeroed has not started. The waiter is woken when `wanted`, `artifact` or `failure` is set. */
struct kc_compile {
    struct kc_worker worker;
    struct kc_channel *channel;
    struct kc_toolchain *toolchain;
    struct kc_waiter *waiter;
    uint64_t timeout_ms, memory_bytes, output_bytes; /* as they were at the start */
    uint64_t started_ms; /* moved on by the time for which the daemon was suspended */
    uint64_t ticked_ms;

    struct kc_blob *wanted; /* a READ's PATH field, or the SEARCH fields of a PREFETCH */
    struct kc_buffer used;  /* what USED messages have said, for the waiter to take */
    struct kc_blob *artifact;
    int failure;
    char *failure_text;
    bool lost; /* the failure says nothing about the source: the worker was killed from outside */
};

/* `pch` may be NULL. */
int kc_compile_start(struct kc_compile *compile, struct kc_toolchain *toolchain,
                     struct kc_user *user, struct kc_span spec, uint64_t toolkit_folders,
                     const struct kc_pch_job *pch, struct kc_waiter *waiter);

/* Kills the worker, and zeroes the compile. */
void kc_compile_deinit(struct kc_compile *compile);

/* Appends what is at one path, for kc_compile_answer(). */
void kc_compile_put_header(struct kc_buffer *fields, const struct kc_finding *finding,
                           struct kc_span text);

/* These answer `wanted`. */
void kc_compile_answer(struct kc_compile *compile, const struct kc_buffer *fields);
void kc_compile_serve(struct kc_compile *compile, const struct kc_finding *finding,
                      struct kc_span text);

/* Ends a compile that is past its time, without waking the waiter. */
void kc_compile_tick(struct kc_compile *compile);
