#include "daemon/store/wal.h"

#include <endian.h>
#include <fcntl.h>
#include <stdint.h>

#include "common/base/buffer.h"
#include "common/base/error.h"

/* As https://sqlite.org/fileformat.html#the_write_ahead_log has them. Numbers are big-endian. */
#define MAGIC 0x377f0682U /* plus 1 if the checksums take words as big-endian */

struct header {
    uint32_t magic, version, page_bytes, sequence, salt[2], checksum[2];
};

struct frame {
    uint32_t page, committed_pages, salt[2], checksum[2];
    uint32_t data[];
};

static void add_to_checksum(uint32_t sums[2], const struct header *header, const uint32_t *words,
                            size_t bytes)
{
    bool big_endian = be32toh(header->magic) & 1;
    for (size_t i = 0; i < bytes / sizeof(*words); i++)
        sums[i % 2] += (big_endian ? be32toh(words[i]) : le32toh(words[i])) + sums[1 - i % 2];
}

static const struct frame *frame_at(const struct header *header, size_t index)
{
    return (const void *)((const char *)(header + 1) +
                          index * (sizeof(struct frame) + be32toh(header->page_bytes)));
}

/* How many frames belong to whole transactions. */
static size_t count_committed(const struct header *header, size_t size)
{
    if (size < sizeof(*header) || (be32toh(header->magic) & ~1U) != MAGIC ||
        be32toh(header->page_bytes) % 512 != 0)
        return 0;
    size_t page_bytes = be32toh(header->page_bytes), committed = 0;
    uint32_t sums[2] = {0};
    add_to_checksum(sums, header, (const void *)header, offsetof(struct header, checksum));
    for (size_t i = 0; i < (size - sizeof(*header)) / (sizeof(struct frame) + page_bytes); i++) {
        const struct frame *frame = frame_at(header, i);
        add_to_checksum(sums, header, (const void *)frame, offsetof(struct frame, salt));
        add_to_checksum(sums, header, frame->data, page_bytes);
        if (sums[0] != be32toh(frame->checksum[0]) || sums[1] != be32toh(frame->checksum[1]))
            break;
        if (frame->committed_pages)
            committed = i + 1;
    }
    return committed;
}

int kc_wal_checkpoint_via_memory(const char *database)
{
    KC_BUFFER(path);
    KC_BUFFER(log);
    kc_buffer_printf(&path, "%s-wal", database);
    KC_CLEANUP(kc_closep) int fd = open(database, O_WRONLY | O_CLOEXEC);
    KC_CLEANUP(kc_closep) int log_fd = open(kc_buffer_text(&path), O_RDONLY | O_CLOEXEC);
    if (fd < 0 || log_fd < 0 || kc_buffer_read(&log, log_fd, SIZE_MAX / 2) < 0 ||
        unlink(path.data) < 0)
        return kc_fail(KC_EIO, "cannot take over the log of %s", database);
    kc_closep(&log_fd);

    const struct header *header = (const void *)log.data;
    size_t count = count_committed(header, log.size);
    if (count == 0)
        return 0;
    off_t page_bytes = be32toh(header->page_bytes);
    off_t pages = be32toh(frame_at(header, count - 1)->committed_pages);
    bool written = ftruncate(fd, pages * page_bytes) == 0;
    for (size_t i = 0; written && i < count; i++) {
        const struct frame *frame = frame_at(header, i);
        off_t page = be32toh(frame->page);
        written = page > pages || pwrite(fd, frame->data, (size_t)page_bytes,
                                         (page - 1) * page_bytes) == page_bytes;
    }
    return written && fsync(fd) == 0 ? 0 : kc_fail(KC_EPROTOCOL, "cannot write %s: %m", database);
}
