#include "common/fs/private_folder.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "common/fs/mounts.h"
#include "common/fs/paths.h"

#define REPLACED_NAME "replaces" /* a link to the XDG cache folder, if that is on a network */

bool kc_xdg_path(struct kc_buffer *out, const char *variable, const char *in_home, const char *name)
{
    const char *folder = secure_getenv(variable), *home = secure_getenv("HOME");
    if (folder && folder[0] == '/')
        kc_buffer_printf(out, "%s/kerncache%s", folder, name);
    else if (home && home[0] == '/')
        kc_buffer_printf(out, "%s/%s/kerncache%s", home, in_home, name);
    else
        return false;
    return !out->failed;
}

/* Not a link, and closed to others: in /var/tmp anyone could have made it first. */
static bool is_own_local_folder(const char *path, bool makes)
{
    struct stat status;
    return (!makes || kc_path_make_folders(path, 0700) == 0) && lstat(path, &status) == 0 &&
           S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 0022) &&
           access(path, W_OK) == 0 && kc_path_locality(path) == KC_LOCAL;
}

static bool replaces(const char *folder, const char *networked)
{
    KC_BUFFER(link);
    char target[PATH_MAX] = "";
    kc_buffer_printf(&link, "%s/" REPLACED_NAME, folder);
    return readlink(kc_buffer_text(&link), target, sizeof(target) - 1) > 0 &&
           strcmp(target, networked) == 0;
}

/* Asking again would hang every client while the home's server is away. */
static bool note_replacement(const char *folder, const char *networked)
{
    KC_BUFFER(link);
    kc_buffer_printf(&link, "%s/" REPLACED_NAME, folder);
    unlink(kc_buffer_text(&link));
    return symlink(networked, kc_buffer_text(&link)) == 0;
}

/* With `replaced`, it gives only a folder that is noted to replace that one. */
static bool find_outside_home(struct kc_buffer *path, const char *replaced, bool makes)
{
    /* TMPDIR is left out: a scheduler often deletes it when the job ends. */
    static const char *const local_places[] = {"/var/tmp", "/tmp", "/dev/shm"};
    for (size_t i = 0; i < KC_COUNT(local_places); i++) {
        kc_buffer_truncate(path, 0);
        kc_buffer_printf(path, "%s/kerncache-%u", local_places[i], geteuid());
        if (!path->failed && (!replaced || replaces(path->data, replaced)) &&
            is_own_local_folder(path->data, makes))
            return true;
    }
    return false;
}

static int choose(struct kc_buffer *out, bool makes)
{
    const char *named = secure_getenv("KERNCACHE_DIR");
    if (named && *named)
        return kc_path_absolute(out, named);

    KC_BUFFER(home);
    KC_BUFFER(outside);
    bool has_home = kc_xdg_path(&home, "XDG_CACHE_HOME", ".cache", "");
    if (has_home && find_outside_home(&outside, home.data, false)) {
        kc_buffer_append(out, kc_buffer_span(&outside));
    } else if (has_home && is_own_local_folder(home.data, makes)) {
        kc_buffer_append(out, kc_buffer_span(&home));
    } else if (find_outside_home(&outside, NULL, makes)) {
        if (makes && has_home && kc_path_locality(home.data) == KC_NETWORKED)
            note_replacement(outside.data, home.data);
        kc_buffer_append(out, kc_buffer_span(&outside));
    } else {
        return kc_fail(KC_EUNREACHABLE, "there is no local folder for a store; set KERNCACHE_DIR");
    }
    return kc_buffer_check(out);
}

int kc_private_folder(struct kc_buffer *out)
{
    return choose(out, true);
}

bool kc_private_folder_find(struct kc_buffer *out)
{
    return choose(out, false) == 0;
}
