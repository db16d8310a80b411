/*
 * A receipt: the question that a user's client was asked for a trace, and the checksum of the
 * answer that proved it. All its stamps were settled, so the same answer proves the trace again.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "daemon/base/blob.h"

struct kc_receipt {
    struct kc_receipt *next;
    uid_t uid;
    struct kc_blob *question; /* a STAT's fields; empty if there is nothing to ask */
    uint64_t checksum;

    /* The toolchain whose headers the daemon looked at itself, or 0, and the watch's generation. */
    uint64_t toolkit_serial;
    uint64_t generation;
};

struct kc_receipt *kc_receipts_find(struct kc_receipt *receipts, uid_t uid);

/* Takes the question over. It replaces the user's earlier receipt. */
void kc_receipts_put(struct kc_receipt **receipts, struct kc_receipt receipt);

void kc_receipts_free(struct kc_receipt *receipts);
size_t kc_receipts_memory_bytes(const struct kc_receipt *receipts);
