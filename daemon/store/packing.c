#include "daemon/store/packing.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "common/base/error.h"
#include "common/wire/protocol.h"

KC_DEFINE_CLEANUP(ZSTD_CCtx *, ZSTD_freeCCtx)

struct kc_blob *kc_pack(struct kc_span bytes)
{
    KC_CLEANUP(ZSTD_freeCCtxp) ZSTD_CCtx *context = ZSTD_createCCtx();
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *packed = kc_blob_new(ZSTD_compressBound(bytes.size));
    if (!context || !packed)
        return NULL;
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size_t size = ZSTD_compress2(context, packed->data, packed->size, bytes.data, bytes.size);
    if (ZSTD_isError(size))
        return NULL;
    packed->size = size;
    return KC_TAKE(packed);
}

uint64_t kc_unpacked_size(struct kc_span packed)
{
    return ZSTD_getFrameContentSize(packed.data, packed.size);
}

int kc_unpack(struct kc_blob **out, struct kc_span packed)
{
    /* zstd's two codes for an unknown size are past the limit too. */
    uint64_t size = kc_unpacked_size(packed);
    if (size > KC_MAX_MESSAGE_BYTES)
        return kc_fail(KC_EPROTOCOL, "it does not unpack");
    KC_CLEANUP(kc_blob_unrefp) struct kc_blob *bytes = kc_blob_new(size);
    if (!bytes)
        return kc_fail_memory();
    size_t result = ZSTD_decompress(bytes->data, size, packed.data, packed.size);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return kc_fail_memory();
    if (result != size)
        return kc_fail(KC_EPROTOCOL, "it does not unpack");
    *out = KC_TAKE(bytes);
    return 0;
}
