#include "common/fs/paths.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/base/error.h"

int kc_path_absolute(struct kc_buffer *out, const char *path)
{
    size_t start = out->size;
    if (path[0] != '/') {
        char cwd[PATH_MAX];
        if (!getcwd(cwd, sizeof(cwd)))
            return kc_fail(KC_EIO, "cannot find the working directory: %m");
        kc_buffer_append(out, kc_span_text(cwd[1] ? cwd : ""));
    }
    while (*(path += strspn(path, "/"))) {
        struct kc_span name = KC_SPAN(path, strcspn(path, "/"));
        if (!kc_span_equal(name, kc_span_text("."))) {
            kc_buffer_append(out, kc_span_text("/"));
            kc_buffer_append(out, name);
        }
        path += name.size;
    }
    if (out->size == start)
        kc_buffer_append(out, kc_span_text("/"));
    return kc_buffer_check(out);
}

size_t kc_path_folder_size(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) : 0;
}

const char *kc_path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *kc_path_within(const char *path, const char *folder)
{
    const char *rest = kc_text_after(path, folder);
    return rest && (*rest == '/' || !*rest) ? rest : NULL;
}

bool kc_path_is_in_system_folder(const char *path, const char *folder)
{
    const char *rest = kc_path_within(path, folder);
    return rest && !strstr(rest, "-packages/");
}

int kc_path_make_folders(const char *path, mode_t mode)
{
    KC_CLEANUP(kc_freep) char *prefix = strdup(path);
    if (!prefix)
        return kc_fail_memory();
    for (size_t end = 0; path[end];) {
        end += strspn(path + end, "/");
        end += strcspn(path + end, "/");
        prefix[end] = '\0';
        if (mkdir(prefix, mode) < 0 && errno != EEXIST)
            return kc_fail(KC_EIO, "cannot create the folder %s: %m", prefix);
        prefix[end] = path[end];
    }
    return 0;
}

/* Found at load time, when a relative library path still means what it did to the loader. */
static char own_folder[PATH_MAX];

__attribute__((constructor)) static void find_own_folder(void)
{
    Dl_info info;
    struct link_map *object;
    if (!dladdr1(own_folder, &info, (void **)&object, RTLD_DL_LINKMAP))
        return;
    bool found = object->l_name[0]
                     ? realpath(object->l_name, own_folder) != NULL
                     : readlink("/proc/self/exe", own_folder, sizeof(own_folder) - 1) > 0;
    own_folder[found ? kc_path_folder_size(own_folder) : 0] = '\0';
}

const char *kc_path_own_folder(void)
{
    return own_folder;
}

int kc_path_find_program(struct kc_buffer *out, const char *name)
{
    /* From bin itself, a wheel's package, lib, and a folder such as lib/x86_64-linux-gnu. */
    static const char *const steps[] = {"", "/bin", "/../bin", "/../../bin"};
    size_t start = out->size;
    for (size_t i = 0; i < KC_COUNT(steps); i++) {
        kc_buffer_printf(out, "%s%s/%s", own_folder, steps[i], name);
        if (out->failed || access(out->data + start, X_OK) == 0)
            return kc_buffer_check(out);
        kc_buffer_truncate(out, start);
    }
    return kc_fail(KC_ENOENT, "the program %s is neither in %s nor in the bin folder beside it",
                   name, own_folder);
}

/* An address holds 107 bytes. A longer path is reached through a descriptor of its folder. */
static int make_address(struct sockaddr_un *address, int *folder_fd, const char *path)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t room = sizeof(address->sun_path);
    if ((size_t)snprintf(address->sun_path, room, "%s", path) < room)
        return 0;

    KC_CLEANUP(kc_freep) char *folder = strndup(path, kc_path_folder_size(path));
    if (!folder || (*folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        return -1;
    if ((size_t)snprintf(address->sun_path, room, "/proc/self/fd/%d/%s", *folder_fd,
                         kc_path_base(path)) < room)
        return 0;
    errno = ENAMETOOLONG;
    return -1;
}

int kc_socket_connect(int fd, const char *path)
{
    KC_CLEANUP(kc_closep) int folder_fd = -1;
    struct sockaddr_un address;
    if (make_address(&address, &folder_fd, path) < 0)
        return -1;
    return connect(fd, (struct sockaddr *)&address, sizeof(address));
}

int kc_socket_bind(int fd, const char *path)
{
    KC_CLEANUP(kc_closep) int folder_fd = -1;
    struct sockaddr_un address;
    if (make_address(&address, &folder_fd, path) < 0)
        return -1;
    return bind(fd, (struct sockaddr *)&address, sizeof(address));
}

bool kc_path_is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
