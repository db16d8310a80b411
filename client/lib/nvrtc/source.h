/* The call for a CUDA source: its text read, its options translated, and its NVRTC and GPU found.
 */
#pragma once

#include "client/lib/core/call.h"
#include "client/lib/nvrtc/nvcc_options.h"
#include "client/lib/nvrtc/own_nvrtc.h"

/* It must not be moved. */
struct kc_source {
    struct kc_call call;
    struct kc_own_nvrtc nvrtc;
    struct kc_translation options; /* empty if the request is verbatim */
};

/* `expression` is one more name expression, or NULL. Call kc_source_deinit() even if this fails. */
int kc_source_init(struct kc_source *source, const struct kc_request *request,
                   const char *expression);
void kc_source_deinit(struct kc_source *source);

/* Appends FOLDER fields with the real paths of the source's folder, and then of those of -I. */
void kc_source_list_folders(const struct kc_source *source, struct kc_buffer *out);

/* Appends a source file's bytes. KC_EBUILD says why they cannot be read. */
int kc_source_read(struct kc_buffer *out, const char *path);
