#include "daemon/base/uids.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>

#include "common/base/error.h"
#include "common/base/span.h"
#include "common/base/units.h"

static bool add_uid(struct kc_uids *uids, uid_t uid)
{
    if (kc_uids_contain(uids, uid))
        return true;
    if (uids->count == KC_COUNT(uids->uids))
        return false;
    uids->uids[uids->count++] = uid;
    return true;
}

static bool add_user(struct kc_uids *uids, const char *name)
{
    uint64_t number;
    if (kc_parse_count(&number, name) == 0 && number < UINT32_MAX)
        return add_uid(uids, (uid_t)number);
    const struct passwd *account = getpwnam(name);
    return account && add_uid(uids, account->pw_uid);
}

static bool add_group(struct kc_uids *uids, const char *name)
{
    const struct group *group = getgrnam(name);
    if (!group)
        return false;
    gid_t gid = group->gr_gid;
    bool fits = true;
    for (char **member = group->gr_mem; *member; member++) {
        const struct passwd *account = getpwnam(*member);
        fits &= !account || add_uid(uids, account->pw_uid);
    }

    /* A group does not list those who have it as their primary one. */
    setpwent();
    for (const struct passwd *account; (account = getpwent());)
        fits &= account->pw_gid != gid || add_uid(uids, account->pw_uid);
    endpwent();
    return fits;
}

int kc_uids_resolve(struct kc_uids *uids)
{
    KC_CLEANUP(kc_freep) char *names = strdup(uids->names);
    if (!names)
        return kc_fail_memory();
    uids->count = 0;
    uids->left_out[0] = '\0';
    for (char *rest = names, *name; (name = strsep(&rest, ", \t"));) {
        size_t size = strlen(uids->left_out);
        if (*name && !(*name == '@' ? add_group(uids, name + 1) : add_user(uids, name)))
            snprintf(uids->left_out + size, sizeof(uids->left_out) - size, " %s", name);
    }
    return 0;
}

bool kc_uids_contain(const struct kc_uids *uids, uid_t uid)
{
    for (size_t i = 0; i < uids->count; i++)
        if (uids->uids[i] == uid)
            return true;
    return false;
}
