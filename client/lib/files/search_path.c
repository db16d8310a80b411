#include "client/lib/files/search_path.h"

#include <limits.h>
#include <stdio.h>

enum kc_file_state kc_search_path_read(struct kc_buffer *out, const char *path)
{
    const char *last = strrchr(path, ':');
    for (const char *colon = strchr(path, ':'); colon != last; colon = strchr(colon + 1, ':')) {
        int size = (int)strcspn(colon + 1, ":");
        char file[PATH_MAX], folder[PATH_MAX];
        if (snprintf(file, sizeof(file), "%.*s%s", size, colon + 1, last + 1) >= PATH_MAX ||
            access(file, F_OK) < 0)
            continue;
        file[size] = '\0';
        kc_buffer_append(out, kc_span_text(realpath(file, folder) ? folder : file));
        return out->failed ? KC_FILE_UNREADABLE : KC_FILE_REGULAR;
    }
    return KC_FILE_ABSENT;
}
