#include "common/fs/private_folder.h"

#include <errno.h>
#include <sys/stat.h>

#include "common/base/error.h"
#include "common/fs/mounts.h"
#include "common/fs/paths.h"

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

static int choose(struct kc_buffer *out, bool makes)
{
    const char *named = secure_getenv("KERNCACHE_DIR");
    if (named && *named)
        return kc_path_absolute(out, named);

    /* TMPDIR is left out: a scheduler often deletes it when the job ends. */
    static const char *const local_places[] = {"/var/tmp", "/tmp", "/dev/shm"};
    KC_BUFFER(path);
    bool found =
        kc_xdg_path(&path, "XDG_CACHE_HOME", ".cache", "") && is_own_local_folder(path.data, makes);
    for (size_t i = 0; !found && i < KC_COUNT(local_places); i++) {
        kc_buffer_truncate(&path, 0);
        kc_buffer_printf(&path, "%s/kerncache-%u", local_places[i], geteuid());
        found = !path.failed && is_own_local_folder(path.data, makes);
    }
    if (!found)
        return kc_fail(KC_EUNREACHABLE, "there is no local folder for a store; set KERNCACHE_DIR");
    kc_buffer_append(out, kc_buffer_span(&path));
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
