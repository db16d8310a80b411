#include "client/lib/files/search_path.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

/* A search goes on past a folder, a program that cannot be executed, and a 32-bit library. */
static bool ends_search(const char *file, bool is_for_program)
{
    struct stat status;
    if (stat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    if (is_for_program)
        return access(file, X_OK) == 0;
    KC_CLEANUP(kc_closep) int fd = open(file, O_RDONLY | O_CLOEXEC);
    unsigned char start[EI_NIDENT];
    return read(fd, start, sizeof(start)) == sizeof(start) && start[EI_CLASS] != ELFCLASS32;
}

enum kc_file_state kc_search_path_read(struct kc_buffer *out, const char *path)
{
    const char *last = strrchr(path, ':');
    /* #include_next goes on past a header, and __FILE__ shows its folder as that is spelled. */
    bool is_for_header = kc_text_after(path, "CPATH:") || kc_text_after(path, "C_INCLUDE_PATH:") ||
                         kc_text_after(path, "CPLUS_INCLUDE_PATH:");
    enum kc_file_state state = KC_FILE_ABSENT;
    for (const char *colon = strchr(path, ':'); colon != last; colon = strchr(colon + 1, ':')) {
        int size = (int)strcspn(colon + 1, ":");
        char file[PATH_MAX], folder[PATH_MAX];
        if (snprintf(file, sizeof(file), "%.*s%s", size, colon + 1, last + 1) >= PATH_MAX ||
            access(file, F_OK) < 0)
            continue;
        bool is_last = !is_for_header && ends_search(file, kc_text_after(path, "PATH:"));
        file[size] = '\0';
        kc_buffer_printf(out, "%s\n", !is_for_header && realpath(file, folder) ? folder : file);
        state = out->failed ? KC_FILE_UNREADABLE : KC_FILE_REGULAR;
        if (is_last)
            break;
    }
    return state;
}
