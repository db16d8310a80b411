/* One use of a request: the message that describes it, and the exchange that looks it up. */
#pragma once

#include "client/lib/core/recheck.h"
#include "client/lib/ipc/exchange.h"

/* Set in the processes that prefetch for a job. Their builds give way to those of programs. */
#define KC_SPECULATIVE_VARIABLE "KERNCACHE_SPECULATIVE"

/* It must not be moved. */
struct kc_call {
    const struct kc_request *request;
    struct kc_folders folders;
    bool uses_daemon_toolkit; /* whose folders come with the answer */
    struct kc_buffer spec_fields;
    struct kc_spec spec;
    struct kc_buffer message; /* the fields that LOOKUP and PUBLISH share */
    struct kc_exchange exchange;
    char without_daemon[256]; /* why the latest lookup had to do without it, or empty */
    struct kc_recheck recheck;
};

/*
 * The caller then fills in `folders` and `spec_fields`, and finishes the message. Call
 * kc_call_deinit() even if this fails.
 */
int kc_call_init(struct kc_call *call, const struct kc_request *request);
int kc_call_finish_message(struct kc_call *call);
void kc_call_deinit(struct kc_call *call);

/*
 * The answer is RESULT or LEASE. With `no_build` a miss is KC_ENOENT, and the call can look again.
 * A daemon that is suspended or too limited counts as a miss, whose LEASE has no terms. So does a
 * hit that is to be rechecked, even with `no_build`.
 */
int kc_call_look_up(struct kc_call *call, bool no_build, struct kc_message *answer);

/* Puts the caller's paths into this thread's error message, and gives `rc` back. */
int kc_call_fail(const struct kc_call *call, int rc);
