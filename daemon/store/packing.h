/* Compression of what is stored. Any thread may call these. */
#pragma once

#include <stdint.h>

#include "daemon/base/blob.h"

/* NULL for lack of memory. */
struct kc_blob *kc_pack(struct kc_span bytes);

/* What a packed blob says it holds, which may be thousands of times its own size. */
uint64_t kc_unpacked_size(struct kc_span packed);

/* KC_EPROTOCOL for damage, which the frame's checksum finds. KC_ENOMEM says nothing of the bytes.
 */
int kc_unpack(struct kc_blob **out, struct kc_span packed);
