/* One use of a request: its defaults settled, its source read, and its message made. */
#pragma once

#include "client/lib/ipc/exchange.h"
#include "client/lib/nvrtc/nvcc_options.h"
#include "client/lib/nvrtc/own_nvrtc.h"

/* It must not be moved. */
struct kc_call {
    const struct kc_request *request;
    struct kc_own_nvrtc nvrtc;
    struct kc_translation options; /* of a source, unless it is verbatim */
    struct kc_folders folders;
    struct kc_buffer spec_fields;
    struct kc_spec spec;
    struct kc_buffer message; /* the fields that LOOKUP and PUBLISH share */
    struct kc_exchange exchange;
    bool no_build; /* a lookup that misses gives KC_ENOENT, and the call can look again */
};

/* `expression` is one more name expression, or NULL. Call kc_call_deinit() even if this fails. */
int kc_call_init(struct kc_call *call, const struct kc_request *request, const char *expression);
void kc_call_deinit(struct kc_call *call);

/* The answer is RESULT or LEASE. */
int kc_call_look_up(struct kc_call *call, struct kc_message *answer);

/* Appends FOLDER fields with the real paths of the source's folder, and then of those of -I. */
void kc_call_list_folders(const struct kc_call *call, struct kc_buffer *out);

/* Puts the caller's paths into this thread's error message, and gives `rc` back. */
int kc_call_fail(const struct kc_call *call, int rc);

/* Appends a source's bytes. KC_EBUILD says why they cannot be read. */
int kc_call_read_source(struct kc_buffer *out, const char *path);
