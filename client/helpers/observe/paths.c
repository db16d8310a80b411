#include "client/helpers/observe/paths.h"

#include <stdio.h>

#include "client/helpers/observe/inherited.h"
#include "client/helpers/observe/protocol.h"
#include "common/fs/paths.h"

#define MAX_LINKS 40 /* as the kernel has it */

static const char *scratch_folders[2]; /* as given, and resolved */
static pid_t current_thread;

void kc_paths_init(const char *scratch)
{
    const char *resolved = realpath(scratch, NULL);
    scratch_folders[0] = scratch;
    scratch_folders[1] = resolved ? resolved : scratch;
    current_thread = getpid();
}

void kc_paths_set_thread(pid_t thread)
{
    current_thread = thread;
}

static const char *within_scratch(const char *path)
{
    const char *rest = kc_path_within(path, scratch_folders[0]);
    return rest ? rest : kc_path_within(path, scratch_folders[1]);
}

bool kc_paths_is_volatile(const char *path)
{
    return within_scratch(path) || kc_path_within(path, "/proc") || kc_path_within(path, "/sys") ||
           (kc_path_within(path, "/dev") && !kc_path_within(path, "/dev/shm"));
}

static bool read_link(const char *path, char target[PATH_MAX])
{
    if (strcmp(path, "/proc/self") == 0 || strcmp(path, "/proc/thread-self") == 0)
        return snprintf(target, PATH_MAX, "%d", current_thread) > 0;
    const char *rest = within_scratch(path);
    if (rest && kc_path_within(rest, "/" KC_OBSERVE_PRECOMPILED))
        return false;

    ssize_t size = readlink(path, target, PATH_MAX - 1);
    if (size <= 0)
        return false;
    target[size] = '\0';
    if (kc_path_within(path, "/proc"))
        kc_inherited_check(path);
    return true;
}

static void drop_last_component(struct kc_buffer *path)
{
    kc_buffer_truncate(path, kc_path_folder_size(kc_buffer_text(path)));
}

void kc_paths_resolve(struct kc_buffer *out, const char *path, bool (*follows)(const char *),
                      bool follows_last)
{
    KC_CLEANUP(kc_freep) char *rewritten = NULL;
    kc_buffer_truncate(out, 0);
    for (int links = 0; *(path += strspn(path, "/"));) {
        struct kc_span name = KC_SPAN(path, strcspn(path, "/"));
        path += name.size;
        if (kc_span_equal(name, kc_span_text(".")))
            continue;
        /* Only a folder that is known to be no link has the parent that its path shows. */
        if (kc_span_equal(name, kc_span_text("..")) && (!follows || follows(kc_buffer_text(out)))) {
            drop_last_component(out);
            continue;
        }

        kc_buffer_append(out, kc_span_text("/"));
        kc_buffer_append(out, name);
        char target[PATH_MAX], *joined;
        const char *so_far = kc_buffer_text(out);
        if ((!*path && !follows_last) || links == MAX_LINKS || (follows && !follows(so_far)) ||
            !read_link(so_far, target))
            continue;
        if (asprintf(&joined, "%s%s", target, path) < 0)
            _exit(EXIT_FAILURE);
        free(rewritten);
        path = rewritten = joined;
        links++;
        if (*path == '/')
            kc_buffer_truncate(out, 0);
        else
            drop_last_component(out);
    }
    if (out->size == 0)
        kc_buffer_append(out, kc_span_text("/"));
    if (out->failed)
        _exit(EXIT_FAILURE);
}
