#include "daemon/backends/folder_root.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"
#include "daemon/backends/folder_layout.h"

KC_DEFINE_CLEANUP(FILE *, endmntent)

/* The length of the deepest mount point on the way to `path` that a table lists, or 0. */
static size_t mount_point_size(const char *table_path, const char *path)
{
    KC_CLEANUP(endmntentp) FILE *table = setmntent(table_path, "re");
    char strings[2 * PATH_MAX];
    size_t deepest = 0;
    for (struct mntent mount; table && getmntent_r(table, &mount, strings, sizeof(strings));) {
        size_t size = strlen(mount.mnt_dir);
        size -= size > 0 && mount.mnt_dir[size - 1] == '/';
        if (strncmp(path, mount.mnt_dir, size) == 0 && (path[size] == '/' || !path[size]))
            deepest = KC_MAX(deepest, size);
    }
    return deepest;
}

/* As realpath(), for a path whose end need not exist. */
static int resolve(struct kc_buffer *out, const char *path)
{
    KC_BUFFER(existing);
    kc_buffer_printf(&existing, "%s", path);
    char real[PATH_MAX];
    while (existing.size > 0 && !realpath(existing.data, real))
        kc_buffer_truncate(&existing, kc_path_folder_size(existing.data));
    kc_buffer_printf(out, "%s%s", existing.size > 0 ? real : "", path + existing.size);
    return kc_buffer_check(out);
}

static int check_mounted(const char *root)
{
    static atomic_size_t deepest_seen; /* a process has one tier */
    KC_BUFFER(real);
    int rc = resolve(&real, root);
    if (rc < 0)
        return rc;
    size_t expected = KC_MAX(mount_point_size("/etc/fstab", real.data), (size_t)deepest_seen);
    size_t mounted = mount_point_size("/proc/self/mounts", real.data);
    if (mounted < expected)
        return kc_fail(KC_EUNREACHABLE, "%.*s is not mounted", (int)expected, real.data);
    deepest_seen = mounted;
    return 0;
}

int kc_folder_make_root(const char *root, bool with_parents)
{
    /* Unlike stat(), open() asks the file server, and sets an automount off. */
    KC_CLEANUP(kc_closep) int fd = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT)
        return kc_fail(KC_EUNREACHABLE, "cannot open %s: %m", root);
    int rc = check_mounted(root);
    if (rc < 0 || fd >= 0)
        return rc;
    if (with_parents)
        return kc_path_make_folders(root, 0700) < 0 ? KC_EUNREACHABLE : 0;
    if (mkdir(root, 0700) == 0 || errno == EEXIST)
        return 0;
    return kc_fail(KC_EUNREACHABLE, "cannot create %s: %m%s", root,
                   errno == ENOENT ? "; is its file system mounted?" : "");
}

uint64_t kc_folder_now_ms(const char *root)
{
    static atomic_uint_least64_t offset_ms, expires_ms; /* a process has one tier */
    if (kc_now_ms() >= expires_ms) {
        struct stat status;
        if (utimensat(AT_FDCWD, root, NULL, 0) < 0 || stat(root, &status) < 0)
            return kc_wall_ms();
        offset_ms = kc_modified_ms(&status) - kc_clock_ms(CLOCK_BOOTTIME);
        expires_ms = kc_now_ms() + KC_MINUTE_MS;
    }
    return kc_clock_ms(CLOCK_BOOTTIME) + offset_ms;
}
