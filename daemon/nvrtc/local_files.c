#include "daemon/nvrtc/local_files.h"

#include <ctype.h>

#include "common/wire/wire.h"

static int hash_chunk(void *context, struct kc_span chunk)
{
    kc_hasher_add(context, chunk);
    return 0;
}

static bool is_remembered(struct kc_local_file *file, struct kc_memo *memo, const char *path)
{
    KC_BUFFER(field);
    kc_stamp_put(&field, &file->stamp, path);
    return file->stamp.settled && !field.failed &&
           kc_memo_get(memo, geteuid(), kc_get(kc_buffer_span(&field), KC_TAG_FILE), &file->digest);
}

int kc_local_file_examine(struct kc_local_file *out, struct kc_memo *memo, const char *path,
                          struct kc_buffer *bytes)
{
    *out = (struct kc_local_file){0};
    int rc = bytes ? 0 : kc_stamp_path(&out->stamp, path);
    if (!bytes && (rc < 0 || out->stamp.state != KC_FILE_REGULAR || is_remembered(out, memo, path)))
        return rc;

    struct kc_hasher hasher;
    kc_hasher_init(&hasher);
    rc = bytes ? kc_stamp_load(&out->stamp, path, bytes, KC_MAX_HEADER_BYTES)
               : kc_stamp_read(&out->stamp, path, hash_chunk, &hasher);
    if (rc < 0 || out->stamp.state != KC_FILE_REGULAR)
        return rc;
    if (bytes)
        kc_hasher_add(&hasher, kc_buffer_span(bytes));
    out->digest = kc_hasher_finish(&hasher);

    KC_BUFFER(field);
    kc_stamp_put(&field, &out->stamp, path);
    if (out->stamp.settled && !field.failed)
        kc_memo_put(memo, geteuid(), kc_get(kc_buffer_span(&field), KC_TAG_FILE), &out->digest);
    return 0;
}

bool kc_toolkit_resolve(struct kc_buffer *out, struct kc_span folders, const char *fixed_path)
{
    const char *at = kc_text_after(fixed_path, KC_FIXED_TOOLKIT);
    if (!at || !isdigit((unsigned char)*at))
        return false;
    unsigned long number = strtoul(at, (char **)&at, 10);
    struct kc_span folder;
    do
        folder = kc_field_seek(&folders, KC_TAG_FOLDER);
    while (folder.data && number-- > 0);
    if (!folder.data || (*at && *at != '/'))
        return false;

    /* ".." is resolved here, since after a link to a folder the kernel would take it elsewhere. */
    kc_buffer_append(out, folder);
    while (*(at += strspn(at, "/")) && !out->failed) {
        struct kc_span name = KC_SPAN(at, strcspn(at, "/"));
        at += name.size;
        if (kc_span_equal(name, kc_span_text(".."))) {
            if (out->size <= folder.size)
                return false;
            kc_buffer_truncate(out, (size_t)(strrchr(out->data, '/') - out->data));
        } else if (!kc_span_equal(name, kc_span_text("."))) {
            kc_buffer_append(out, kc_span_text("/"));
            kc_buffer_append(out, name);
        }
    }
    return !out->failed;
}
