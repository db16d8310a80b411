#include "common/fs/mounts.h"

#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

static const struct {
    uint32_t magic;
    enum kc_locality locality;
} file_systems[] = {
    {0x0000ef53, KC_LOCAL},     /* ext2, ext3 and ext4 */
    {0x58465342, KC_LOCAL},     /* XFS */
    {0x9123683e, KC_LOCAL},     /* Btrfs */
    {0x2fc12fc1, KC_LOCAL},     /* ZFS */
    {0xf2f52010, KC_LOCAL},     /* F2FS */
    {0xca451a4e, KC_LOCAL},     /* bcachefs */
    {0x3153464a, KC_LOCAL},     /* JFS */
    {0x52654973, KC_LOCAL},     /* ReiserFS */
    {0x00003434, KC_LOCAL},     /* NILFS */
    {0x7366746e, KC_LOCAL},     /* NTFS */
    {0x01021994, KC_LOCAL},     /* tmpfs */
    {0x858458f6, KC_LOCAL},     /* ramfs */
    {0x794c7630, KC_LOCAL},     /* overlayfs */
    {0x61756673, KC_LOCAL},     /* aufs */
    {0x0000f15f, KC_LOCAL},     /* eCryptfs */
    {0x73717368, KC_LOCAL},     /* SquashFS */
    {0xe0f5e1e2, KC_LOCAL},     /* EROFS */
    {0x00009660, KC_LOCAL},     /* ISO 9660 */
    {0x00006969, KC_NETWORKED}, /* NFS */
    {0x0bd00bd0, KC_NETWORKED}, /* Lustre */
    {0x47504653, KC_NETWORKED}, /* GPFS */
    {0x19830326, KC_NETWORKED}, /* BeeGFS */
    {0x00c36400, KC_NETWORKED}, /* CephFS */
    {0xaad7aaea, KC_NETWORKED}, /* PanFS */
    {0x18031977, KC_NETWORKED}, /* WekaFS */
    {0x20030528, KC_NETWORKED}, /* OrangeFS */
    {0xff534d42, KC_NETWORKED}, /* CIFS */
    {0xfe534d42, KC_NETWORKED}, /* SMB 2 */
    {0x5346414f, KC_NETWORKED}, /* OpenAFS */
    {0x6b414653, KC_NETWORKED}, /* kAFS */
    {0x01161970, KC_NETWORKED}, /* GFS2 */
    {0x7461636f, KC_NETWORKED}, /* OCFS2 */
};

static enum kc_locality locality_of_type(const char *path)
{
    struct statfs status;
    if (statfs(path, &status) < 0)
        return KC_MAYBE_NETWORKED;
    for (size_t i = 0; i < KC_COUNT(file_systems); i++)
        if (file_systems[i].magic == (uint32_t)status.f_type)
            return file_systems[i].locality;
    return KC_MAYBE_NETWORKED;
}

enum kc_locality kc_path_locality(const char *path)
{
    enum kc_locality locality = locality_of_type(path);
    struct stat own, root;
    if (locality == KC_MAYBE_NETWORKED && stat(path, &own) == 0 && stat("/", &root) == 0 &&
        own.st_dev == root.st_dev)
        return KC_LOCAL;
    return locality;
}

bool kc_mount_is_remote(uint64_t mount, uint64_t device, const char *path)
{
    /* Answers expire, because the kernel reuses both numbers after an unmount. */
    static __thread struct answer {
        uint64_t mount, device, expires_ms;
        bool remote;
    } answers[8];

    uint64_t now_ms = kc_clock_ms(CLOCK_MONOTONIC_COARSE);
    struct answer *answer = &answers[(mount + device) % KC_COUNT(answers)];
    if (answer->mount != mount || answer->device != device || answer->expires_ms <= now_ms)
        *answer = (struct answer){mount, device, now_ms + KC_SECOND_MS,
                                  locality_of_type(path) != KC_LOCAL};
    return answer->remote;
}
