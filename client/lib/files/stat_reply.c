#include "client/lib/files/stat_reply.h"

#include "common/base/checksum.h"
#include "common/wire/wire.h"

void kc_stat_reply_deinit(struct kc_stat_reply *tally)
{
    kc_buffer_deinit(&tally->files);
}

void kc_stat_reply_add(struct kc_stat_reply *tally, const struct kc_stamp *stamp, const char *path)
{
    kc_stamp_put(&tally->files, stamp, path);
    if (tally->summing) {
        struct kc_span file = kc_get(kc_buffer_span(&tally->files), KC_TAG_FILE);
        tally->checksum += kc_checksum_of_item(tally->index, file);
        kc_buffer_truncate(&tally->files, 0);
    }
    tally->index++;
}

void kc_stat_reply_join(struct kc_stat_reply *tally, const struct kc_stat_reply *next)
{
    tally->index = next->index;
    tally->checksum += next->checksum;
    tally->files.failed |= next->files.failed;
    kc_buffer_append(&tally->files, kc_buffer_span(&next->files));
}

const struct kc_buffer *kc_stat_reply_finish(struct kc_stat_reply *tally)
{
    if (tally->summing)
        kc_put_number(&tally->files, KC_TAG_CHECKSUM, tally->checksum);
    return &tally->files;
}
