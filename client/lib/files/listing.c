#include "client/lib/files/listing.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "common/fs/paths.h"

bool kc_path_is_listing(const char *path)
{
    const char *name = kc_path_base(path);
    return strcmp(name, KC_LISTING_OF_ALL) == 0 || strcmp(name, KC_LISTING_OF_MODULES) == 0;
}

static bool is_module(const char *folder, const char *name)
{
    const char *suffix = strrchr(name, '.');
    if (suffix)
        return !strcmp(suffix, ".py") || !strcmp(suffix, ".pyc") || !strcmp(suffix, ".so");
    char path[PATH_MAX + NAME_MAX + sizeof("/__init__.py")];
    snprintf(path, sizeof(path), "%s%s/__init__.py", folder, name);
    return access(path, F_OK) == 0;
}

/* Unlike alphasort(), it does not depend on the locale. */
static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

enum kc_file_state kc_listing_read(struct kc_buffer *out, const char *path)
{
    char folder[PATH_MAX];
    const char *name = kc_path_base(path);
    snprintf(folder, sizeof(folder), "%.*s", (int)(name - path), path);
    struct dirent **entries;
    int count = scandir(folder, &entries, NULL, compare_names);
    if (count < 0)
        return errno == ENOENT || errno == ENOTDIR ? KC_FILE_ABSENT : KC_FILE_UNREADABLE;

    bool wants_all = strcmp(name, KC_LISTING_OF_ALL) == 0;
    for (int i = 0; i < count; i++) {
        const char *entry = entries[i]->d_name;
        if (wants_all || is_module(folder, entry))
            kc_buffer_append(out, KC_SPAN(entry, strlen(entry) + 1));
        free(entries[i]);
    }
    free((void *)entries);
    return out->failed ? KC_FILE_UNREADABLE : KC_FILE_REGULAR;
}
