#include "common/fs/mounts.h"

#include <sys/vfs.h>

#include "common/base/cleanup.h"
#include "common/base/clock.h"

enum reach {
    LOCAL,
    RELAYED, /* served by a process or a hypervisor, which may cache */
    NETWORKED
};

static const struct {
    uint32_t magic;
    enum reach reach;
} file_systems[] = {
    {0x00006969, NETWORKED}, /* NFS */
    {0x0bd00bd0, NETWORKED}, /* Lustre */
    {0x47504653, NETWORKED}, /* GPFS */
    {0x19830326, NETWORKED}, /* BeeGFS */
    {0x00c36400, NETWORKED}, /* CephFS */
    {0xaad7aaea, NETWORKED}, /* PanFS */
    {0x18031977, NETWORKED}, /* WekaFS */
    {0x20030528, NETWORKED}, /* OrangeFS */
    {0xff534d42, NETWORKED}, /* CIFS */
    {0xfe534d42, NETWORKED}, /* SMB 2 */
    {0x5346414f, NETWORKED}, /* OpenAFS */
    {0x6b414653, NETWORKED}, /* kAFS */
    {0x01161970, NETWORKED}, /* GFS2 */
    {0x7461636f, NETWORKED}, /* OCFS2 */
    {0x65735546, RELAYED},   /* FUSE and virtiofs */
    {0x01021997, RELAYED},   /* 9P */
};

static enum reach reach_of(const char *path)
{
    struct statfs status;
    if (statfs(path, &status) < 0)
        return RELAYED;
    for (size_t i = 0; i < KC_COUNT(file_systems); i++)
        if (file_systems[i].magic == (uint32_t)status.f_type)
            return file_systems[i].reach;
    return LOCAL;
}

bool kc_path_is_networked(const char *path)
{
    return reach_of(path) == NETWORKED;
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
        *answer = (struct answer){mount, device, now_ms + KC_SECOND_MS, reach_of(path) != LOCAL};
    return answer->remote;
}
