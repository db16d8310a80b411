#include "daemon/backends/secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/rand.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "common/fs/paths.h"
#include "daemon/base/digest.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define MAX_SECRET_BYTES (64 << 10)

static bool is_public(const char *path, const struct stat *file)
{
    KC_CLEANUP(kc_freep) char *folder = realpath(path, NULL);
    if (!(file->st_mode & (S_IROTH | S_IWOTH)) || !folder)
        return false;
    for (size_t size; (size = kc_path_folder_size(folder)) > 0;) {
        struct stat status;
        folder[size] = '\0';
        if (stat(folder, &status) == 0 && !(status.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

int kc_secret_read(struct kc_buffer *out, const char *path, size_t min_bytes, bool own)
{
    struct stat status;
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0)
        return kc_fail(KC_EINVAL, "cannot read %s: %m", path);
    if (!S_ISREG(status.st_mode))
        return kc_fail(KC_EINVAL, "%s is not a regular file", path);
    if (own && status.st_uid != geteuid())
        return kc_fail(KC_EINVAL, "%s belongs to user %u; a private daemon needs a key of its own",
                       path, status.st_uid);
    if (is_public(path, &status))
        return kc_fail(KC_EINVAL, "%s is open to every user; make a new secret with mode 600",
                       path);

    KC_CLEANUP(kc_secret_deinit) struct kc_buffer bytes = {0};
    if (kc_buffer_read(&bytes, fd, MAX_SECRET_BYTES) < 0)
        return kc_fail(KC_EINVAL, "cannot read %s: %s", path, kc_error_message());
    if (bytes.size < min_bytes)
        return kc_fail(KC_EINVAL, "%s holds %zu bytes, and needs %zu or more", path, bytes.size,
                       min_bytes);

    struct kc_span secret = kc_buffer_span(&bytes);
    if (kc_text_after(secret.data, BYTE_ORDER_MARK))
        secret = kc_span_skip(secret, strlen(BYTE_ORDER_MARK));
    while (secret.size > 0 && memchr("\r\n", secret.data[secret.size - 1], 2))
        secret.size--;
    kc_buffer_append(out, secret);
    return kc_buffer_check(out);
}

bool kc_secret_has_stray_space(const char *path)
{
    KC_CLEANUP(kc_secret_deinit) struct kc_buffer secret = {0};
    if (kc_secret_read(&secret, path, 1, false) < 0 || secret.size == 0)
        return false;
    const unsigned char *bytes = (const unsigned char *)secret.data;
    for (size_t i = 0; i < secret.size; i++)
        if (!isprint(bytes[i]) && !isspace(bytes[i]))
            return false;
    return isspace(bytes[0]) || isspace(bytes[secret.size - 1]);
}

int kc_secret_create(const char *path)
{
    if (access(path, F_OK) == 0)
        return 0;
    KC_BUFFER(temporary);
    struct kc_digest key;
    kc_buffer_printf(&temporary, "%s.XXXXXX", path);
    if (temporary.failed || RAND_priv_bytes(key.bytes, sizeof(key)) != 1)
        return kc_fail(KC_EIO, "cannot make a key");

    /* Unlike rename(), link() never replaces a key that is in use. */
    KC_CLEANUP(kc_closep) int fd = mkostemp(temporary.data, O_CLOEXEC);
    bool made = fd >= 0 && dprintf(fd, "%s\n", kc_digest_hex(&key).text) > 0 && fsync(fd) == 0 &&
                (link(temporary.data, path) == 0 || errno == EEXIST);
    int rc = made ? 0 : kc_fail(KC_EIO, "cannot create %s: %m", path);
    if (fd >= 0)
        unlink(temporary.data);
    return rc;
}

void kc_secret_deinit(struct kc_buffer *secret)
{
    if (secret->data)
        explicit_bzero(secret->data, secret->size);
    kc_buffer_deinit(secret);
}
