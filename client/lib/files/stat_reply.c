#include "client/lib/files/stat_reply.h"

#include "common/base/checksum.h"
#include "common/wire/wire.h"

void kc_stat_reply_deinit(struct kc_stat_reply *reply)
{
    kc_buffer_deinit(&reply->files);
}

void kc_stat_reply_add(struct kc_stat_reply *reply, const struct kc_stamp *stamp, const char *path)
{
    kc_stamp_put(&reply->files, stamp, path);
    if (reply->summing) {
        struct kc_span file = kc_get(kc_buffer_span(&reply->files), KC_TAG_FILE);
        reply->checksum += kc_checksum_of_item(reply->index, file);
        kc_buffer_truncate(&reply->files, 0);
    }
    reply->index++;
}

void kc_stat_reply_append(struct kc_stat_reply *reply, const struct kc_stat_reply *next)
{
    reply->index = next->index;
    reply->checksum += next->checksum;
    reply->files.failed |= next->files.failed;
    kc_buffer_append(&reply->files, kc_buffer_span(&next->files));
}

const struct kc_buffer *kc_stat_reply_finish(struct kc_stat_reply *reply)
{
    if (reply->summing)
        kc_put_number(&reply->files, KC_TAG_CHECKSUM, reply->checksum);
    return &reply->files;
}
