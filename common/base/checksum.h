/*
 * A fast checksum, not for use where anyone gains by a forgery. It is part of the wire format. A
 * sum starts at 0, and depends on the pieces in which the bytes are added.
 */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

void kc_checksum_add(uint64_t *checksum, struct kc_span bytes);

/* The same as a kc_chunk_fn, for a file that is being read. It never fails. */
int kc_checksum_add_chunk(void *checksum, struct kc_span chunk);

/* A list's checksum is the sum of these, so its items can be added in any order. */
uint64_t kc_checksum_of_item(size_t index, struct kc_span bytes);
