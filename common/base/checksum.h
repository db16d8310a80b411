/*
 * Tells whether bytes are what they were, where nobody gains by a forgery. It is part of the wire's
 * format. A sum starts at 0, and depends on the pieces in which the bytes are added.
 */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

void kc_checksum_add(uint64_t *checksum, struct kc_span bytes);

/* That of a list is the sum of these, which can be taken in any order. */
uint64_t kc_checksum_of_item(size_t index, struct kc_span bytes);
