#include "common/fs/text_file.h"

#include <fcntl.h>

#define LONGEST_FILE (64 << 10)

const char *kc_text_file_read(struct kc_buffer *text, const char *folder, const char *name)
{
    KC_BUFFER(path);
    kc_buffer_printf(&path, "%s/%s", folder, name);
    kc_buffer_truncate(text, 0);
    KC_CLEANUP(kc_closep) int fd = open(kc_buffer_text(&path), O_RDONLY | O_CLOEXEC);
    char chunk[4096];
    for (ssize_t size;
         fd >= 0 && text->size < LONGEST_FILE && (size = read(fd, chunk, sizeof(chunk))) > 0;)
        kc_buffer_append(text, KC_SPAN(chunk, (size_t)size));
    return kc_buffer_text(text);
}

const char *kc_text_file_value(const char *text, const char *label)
{
    for (const char *line = text, *end; *line; line = end + (*end == '\n')) {
        const char *value = kc_text_after(line, label);
        if (value)
            return value;
        end = strchrnul(line, '\n');
    }
    return "";
}

uint64_t kc_text_file_number(const char *text, const char *label)
{
    return strtoull(kc_text_file_value(text, label), NULL, 10);
}
