#include "client/cli/manifest/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "client/cli/manifest/journal.h"
#include "client/cli/manifest/merge.h"
#include "client/cli/manifest/relocate.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define EMPTY_MANIFEST "{\n  \"version\": 1\n}\n"

_Static_assert(KC_MANIFEST_VERSION == 1, "as in EMPTY_MANIFEST");

static int parse_file(json_t **out, int fd, const char *path, bool may_be_empty)
{
    KC_BUFFER(text);
    struct stat status;
    if (fstat(fd, &status) == 0 && (size_t)status.st_size > KC_MAX_MANIFEST_BYTES)
        return kc_fail(KC_ELIMIT, "%s is past the limit of %zu MiB for a manifest", path,
                       KC_MAX_MANIFEST_BYTES >> 20);
    int rc = kc_buffer_read(&text, fd, KC_MAX_MANIFEST_BYTES);
    if (rc < 0)
        return kc_fail(rc == KC_EIO ? KC_EINVAL : rc, "%s: %s", path, kc_error_message());
    if (text.size == 0 && !may_be_empty)
        return kc_fail(KC_EINVAL, "%s: the file is empty", path);
    return kc_manifest_parse(out, path,
                             text.size ? kc_buffer_span(&text) : kc_span_text(EMPTY_MANIFEST));
}

static int each_entry(json_t *manifest, int (*move)(json_t *, const char *), const char *real_path)
{
    KC_CLEANUP(kc_freep) char *folder = strndup(real_path, kc_path_folder_size(real_path));
    int rc = folder ? 0 : kc_fail_memory();
    for (size_t section = 0; section < KC_SECTION_COUNT; section++) {
        const json_t *entries = json_object_get(manifest, kc_section_names[section]);
        for (size_t i = 0; i < json_array_size(entries) && rc == 0; i++)
            rc = move(json_array_get(entries, i), folder);
    }
    return rc;
}

static int add_journal(json_t *manifest, const struct kc_journal *journal, const char *real_path)
{
    int rc = each_entry(journal->entries, kc_entry_make_relative, real_path);
    return rc < 0 ? rc : kc_manifest_merge(manifest, journal->entries);
}

int kc_manifest_read(json_t **out, const char *path)
{
    /* A pipe has no folder, so its paths start from the working one. */
    KC_BUFFER(real);
    KC_CLEANUP(kc_freep) char *resolved = realpath(path, NULL);
    int rc = kc_path_absolute(&real, resolved ? resolved : kc_path_base(path));

    /* The journal comes first, so that a checkpoint in between hides no record. */
    KC_CLEANUP(kc_journal_deinit) struct kc_journal journal = {0};
    if (rc == 0)
        rc = kc_journal_read(&journal, real.data);
    if (rc < 0)
        return rc;
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return kc_fail(KC_EINVAL, "cannot read %s: %m", path);

    json_auto_t *manifest = NULL;
    rc = parse_file(&manifest, fd, path, journal.count > 0);
    if (rc == 0 && journal.count > 0)
        rc = add_journal(manifest, &journal, real.data);
    if (rc == 0)
        rc = each_entry(manifest, kc_entry_make_absolute, real.data);
    if (rc == 0)
        *out = KC_TAKE(manifest);
    return rc;
}

static int replace_file(const char *path, const json_t *manifest, mode_t mode)
{
    KC_BUFFER(temporary);
    kc_buffer_printf(&temporary, "%s.XXXXXX", path);
    KC_CLEANUP(kc_freep) char *text = json_dumps(manifest, JSON_INDENT(2));
    if (!text || temporary.failed)
        return kc_fail_memory();
    if (strlen(text) >= KC_MAX_MANIFEST_BYTES)
        return kc_fail(KC_ELIMIT, "%s would be past the limit of %zu MiB for a manifest", path,
                       KC_MAX_MANIFEST_BYTES >> 20);

    KC_CLEANUP(kc_closep) int fd = mkostemp(temporary.data, O_CLOEXEC);
    if (fd >= 0 && dprintf(fd, "%s\n", text) > 0 && fchmod(fd, mode & 0777) == 0 &&
        fsync(fd) == 0 && rename(temporary.data, path) == 0)
        return 0;
    kc_error_set("cannot write %s: %m", path);
    if (fd >= 0)
        unlink(temporary.data);
    return KC_EIO;
}

/* The lock is on the file itself, so that none is left behind. Its owner may replace the file. */
static int lock_file(int *out, struct stat *status, const char *path)
{
    for (;;) {
        KC_CLEANUP(kc_closep) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (fd < 0)
            return kc_fail(KC_EIO, "cannot write %s: %m", path);
        if (flock(fd, LOCK_EX) < 0 && errno != ESTALE)
            return kc_fail(KC_EIO, "cannot lock %s: %m", path);

        /* Unlike stat(), open() does not answer from a network file system's cache. */
        KC_CLEANUP(kc_closep) int again = open(path, O_RDWR | O_CLOEXEC);
        struct stat now;
        if (fstat(fd, status) == 0 && fstat(again, &now) == 0 && now.st_ino == status->st_ino) {
            *out = kc_take_fd(&fd);
            return 0;
        }
    }
}

static int checkpoint_under_lock(const char *path)
{
    KC_CLEANUP(kc_closep) int fd = -1;
    KC_CLEANUP(kc_journal_deinit) struct kc_journal journal = {0};
    json_auto_t *manifest = NULL;
    struct stat status;
    int rc = lock_file(&fd, &status, path);
    if (rc == 0)
        rc = kc_journal_read(&journal, path);
    if (rc < 0 || (journal.count == 0 && status.st_size > 0))
        return rc;

    rc = parse_file(&manifest, fd, path, true);
    if (rc == 0)
        rc = add_journal(manifest, &journal, path);
    if (rc == 0)
        rc = kc_manifest_sort(manifest);
    if (rc == 0)
        rc = replace_file(path, manifest, status.st_mode);
    if (rc == 0)
        kc_journal_remove(&journal);
    return rc;
}

int kc_manifest_checkpoint(const char *real_path)
{
    struct stat status;
    bool is_done = !kc_journal_exists(real_path) && stat(real_path, &status) == 0 && status.st_size;
    return is_done ? 0 : checkpoint_under_lock(real_path);
}

int kc_manifest_prepare(struct kc_buffer *real, const char *path)
{
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    KC_CLEANUP(kc_freep) char *resolved = fd < 0 ? NULL : realpath(path, NULL);
    struct stat status;
    if (!resolved || fstat(fd, &status) < 0)
        return kc_fail(KC_EINVAL, "cannot write %s: %m", path);
    if (!S_ISREG(status.st_mode))
        return kc_fail(KC_EINVAL, "cannot record in %s: it is not a regular file", path);

    /* Whatever else is there, such as the job's own script, must not be lost. */
    json_auto_t *manifest = NULL;
    int rc = parse_file(&manifest, fd, path, true);
    if (rc < 0)
        return kc_fail(rc, "cannot add to %s", kc_error_message());
    kc_buffer_append(real, kc_span_text(resolved));
    resolved[kc_path_folder_size(resolved) + 1] = 0;
    if (access(resolved, W_OK) < 0)
        return kc_fail(KC_EINVAL, "cannot write in %s: %m", resolved);
    return kc_buffer_check(real);
}

/* No source begins with a brace, and none comes from a pipe. */
bool kc_path_is_manifest(const char *path)
{
    const char *suffix = strrchr(kc_path_base(path), '.');
    struct stat status;
    if (suffix && strcasecmp(suffix, ".json") == 0)
        return true;
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return stat(path, &status) == 0 && S_ISFIFO(status.st_mode) && !suffix;
    char start[64] = "";
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, start, sizeof(start) - 1) > 0 &&
           start[strspn(start, "\xef\xbb\xbf \t\r\n")] == '{';
}
