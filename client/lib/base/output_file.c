#include "client/lib/base/output_file.h"

#include <sys/stat.h>

#include "common/base/error.h"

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

int kc_output_file_write(const char *path, struct kc_span bytes, bool executable)
{
    KC_CLEANUP(kc_output_file_deinit) struct kc_output_file file;
    struct stat status;
    bool is_whole = kc_output_file_open(&file, path) &&
                    fwrite(bytes.data, 1, bytes.size, file.stream) == bytes.size;
    if (is_whole && executable && fstat(fileno(file.stream), &status) == 0 &&
        S_ISREG(status.st_mode))
        is_whole = fchmod(fileno(file.stream), status.st_mode | (status.st_mode & 0444) >> 2) == 0;
    return is_whole && kc_output_file_commit(&file) ? 0
                                                    : kc_fail(KC_EIO, "cannot write %s: %m", path);
}
