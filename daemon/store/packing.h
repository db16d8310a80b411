/* Compression of what is stored. Any thread may call these. Both give NULL when they fail. */
#pragma once

#include <stdint.h>

#include "daemon/base/blob.h"

struct kc_blob *kc_pack(struct kc_span bytes);

/* What a packed blob says it holds, which may be thousands of times its own size. */
uint64_t kc_unpacked_size(struct kc_span packed);

/* Damage is found by the frame's checksum. */
struct kc_blob *kc_unpack(struct kc_span packed);
