#include "client/lib/base/output_file.h"

#include <sys/stat.h>

bool kc_output_file_open(struct kc_output_file *file, const char *path)
{
    *file = (struct kc_output_file){.path = path};
    struct stat status;
    if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return (file->stream = fopen(path, "we"));
    kc_buffer_printf(&file->temporary, "%s.%d.part", path, getpid());
    if (!(file->stream = fopen(kc_buffer_text(&file->temporary), "wxe")))
        kc_buffer_truncate(&file->temporary, 0);
    return file->stream;
}

bool kc_output_file_commit(struct kc_output_file *file)
{
    if (fclose(KC_TAKE(file->stream)) != 0 ||
        (file->temporary.size > 0 && rename(file->temporary.data, file->path) < 0))
        return false;
    kc_buffer_truncate(&file->temporary, 0);
    return true;
}

void kc_output_file_deinit(struct kc_output_file *file)
{
    if (file->stream)
        fclose(file->stream);
    if (file->temporary.size > 0)
        unlink(file->temporary.data);
    kc_buffer_deinit(&file->temporary);
}
