/* What is at a path, by its metadata. A stamp stands in for a file's bytes only to save hashing. */
#pragma once

#include <stdint.h>

#include "common/base/buffer.h"

/* Sent and stored by number. */
enum kc_file_state {
    KC_FILE_ABSENT = 0,
    KC_FILE_REGULAR = 1,
    KC_FILE_FOLDER = 2,
    KC_FILE_UNREADABLE = 3,
    KC_FILE_SPECIAL = 4, /* a FIFO, a socket or a device: never opened */
};

/* Sent as it is, so it has no padding. */
struct kc_stamp {
    uint32_t state;
    uint32_t settled; /* any later change is sure to give another stamp */
    uint64_t mount;
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    int64_t mtime_ns;
    int64_t ctime_ns;
};

/* Fails only where the answer is not known, as after EIO or ESTALE. */
int kc_stamp_path(struct kc_stamp *out, const char *path);

/* The same, where `folder_fd` is the folder of `path`. */
int kc_stamp_within(struct kc_stamp *out, int folder_fd, const char *path);

/* Whether nothing changed from one stamp to the other, as far as metadata tells. */
bool kc_stamp_equal(const struct kc_stamp *a, const struct kc_stamp *b);

/* Making or removing another changes its ctime. */
bool kc_path_has_hard_links(const char *path);

typedef int kc_chunk_fn(void *context, struct kc_span chunk);

/* Passes a regular file's bytes to `consume`. A settled stamp describes just those bytes. */
int kc_stamp_read(struct kc_stamp *out, const char *path, kc_chunk_fn *consume, void *context);

/* As kc_stamp_read(), appending to a buffer, or failing with KC_ELIMIT after `limit` bytes. */
int kc_stamp_load(struct kc_stamp *out, const char *path, struct kc_buffer *bytes, size_t limit);

/* A FILE field: the stamp and, for a regular file, the path at which it was taken. */
void kc_stamp_put(struct kc_buffer *fields, const struct kc_stamp *stamp, const char *path);
int kc_stamp_get(struct kc_stamp *out, const char **path, struct kc_span value);
