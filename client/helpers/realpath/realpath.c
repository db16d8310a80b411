/*
 * Preloaded into the preprocessors of nvcc's stages. gcc calls realpath() on every place where it
 * seeks a system header, and libc asks the kernel about each folder on the way. Those are three
 * quarters of all the calls at which a build waits for its observer. This asks once for each
 * folder.
 */
#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

struct folder {
    char *path;
    char *real; /* or NULL, with `error` */
    int error;
};

static int compare(const void *first, const void *second)
{
    return strcmp(((const struct folder *)first)->path, ((const struct folder *)second)->path);
}

/* NULL without memory. canonicalize_file_name() is libc's own realpath() under another name. */
static const struct folder *find_folder(const char *path, size_t size)
{
    static __thread void *folders;
    struct folder *new = calloc(1, sizeof(*new) + size + 1);
    if (!new)
        return NULL;
    new->path = memcpy(new + 1, path, size);
    struct folder **found = tsearch(new, &folders, compare);
    if (!found || *found != new) {
        free(new);
        return found ? *found : NULL;
    }
    new->real = canonicalize_file_name(new->path);
    new->error = errno;
    return new;
}

static char *resolve(const char *path)
{
    const char *name = path[0] == '/' ? strrchr(path, '/') + 1 : "";
    const struct folder *folder = *name && *name != '.' ? find_folder(path, name - path) : NULL;
    if (!folder)
        return canonicalize_file_name(path);
    errno = folder->error;
    char *real, target;
    if (!folder->real || asprintf(&real, "%s/%s", folder->real[1] ? folder->real : "", name) < 0)
        return NULL;

    int error = readlink(real, &target, 1) < 0 ? errno : 0;
    if (error == EINVAL) /* it is there, and is no link */
        return real;
    free(real);
    errno = error;
    return error == ENOENT ? NULL : canonicalize_file_name(path);
}

EXPORT char *realpath(const char *name, char *resolved)
{
    errno = EINVAL;
    char *real = name ? resolve(name) : NULL;
    if (!real || !resolved)
        return real;
    bool fits = snprintf(resolved, PATH_MAX, "%s", real) < PATH_MAX;
    free(real);
    if (!fits)
        errno = ENAMETOOLONG;
    return fits ? resolved : NULL;
}
