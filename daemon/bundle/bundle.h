/*
 * A bundle: entries in one file. It is a run of zstd frames: a head with the version; for each
 * entry its label, its trace and its artifact; and an end with the digest of all that came before.
 * Traces and artifacts are the store's own frames, so neither side compresses them again.
 */
#pragma once

#include "daemon/store/packed_entry.h"

#define KC_BUNDLE_VERSION 1

/* These append to `out`, which the caller may empty in between. */
void kc_bundle_begin(struct kc_hasher *written, struct kc_buffer *out);
void kc_bundle_add(struct kc_hasher *written, struct kc_buffer *out,
                   const struct kc_packed_entry *packed);
void kc_bundle_end(struct kc_hasher *written, struct kc_buffer *out);

struct kc_bundle_reader {
    struct kc_span rest;
    struct kc_hasher hasher;
    size_t count;
    uint64_t unpacked_bytes;
};

/* It borrows from the bundle. */
struct kc_bundle_entry {
    struct kc_label label;
    struct kc_span packed_label; /* which also has its OUTLINE, if any */
    struct kc_span packed_trace;
    struct kc_span packed_artifact;
};

/* Checks the head, which is all that `bundle` need hold for that. */
int kc_bundle_open(struct kc_bundle_reader *reader, struct kc_span bundle);

/*
 * Gives 1 and an entry whose digests it has checked, or 0 at the end of a bundle that is whole.
 * Damage is KC_EINVAL, and may show only at the end.
 */
int kc_bundle_next(struct kc_bundle_reader *reader, struct kc_bundle_entry *out);
