#include "client/lib/files/job_folders.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "client/lib/base/words.h"
#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/fs/paths.h"

#define INDUCTOR_DIGITS 51

uint64_t kc_job_start_ms(void)
{
    const char *given = secure_getenv(KC_JOB_START_VARIABLE);
    if (given)
        return strtoull(given, NULL, 10);

    /* Field 22 has the start in ticks since the boot, rounded down. The name, field 2, ends in ).
     */
    KC_BUFFER(text);
    KC_WORDS(fields);
    KC_CLEANUP(kc_closep) int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (kc_buffer_read(&text, fd, 4096) == 0 && strchr(kc_buffer_text(&text), ')'))
        kc_words_split(&fields, strrchr(text.data, ')') + 1, " ");
    if (fields.count < 20)
        return UINT64_MAX;
    uint64_t ticks = strtoull(fields.items[19], NULL, 10) + 1;
    return kc_wall_ms() - kc_clock_ms(CLOCK_BOOTTIME) + ticks * 1000 / sysconf(_SC_CLK_TCK);
}

uint64_t kc_job_start_now(void)
{
    uint64_t now_ms = kc_wall_ms();
    while (kc_clock_ms(CLOCK_REALTIME_COARSE) <= now_ms) /* which file times come from */
        usleep(500);
    return now_ms;
}

int kc_job_begin(void)
{
    if (getenv(KC_JOB_START_VARIABLE))
        return 0;
    char start[24];
    snprintf(start, sizeof(start), "%" PRIu64, kc_job_start_now());
    return setenv(KC_JOB_START_VARIABLE, start, true) < 0 ? kc_fail_memory() : 0;
}

static bool is_made_after(struct statx *status, const char *path, uint64_t start_ms)
{
    if (statx(AT_FDCWD, path, 0, STATX_BTIME | STATX_TYPE | STATX_MODE, status) < 0 ||
        !(status->stx_mask & STATX_BTIME) || !S_ISDIR(status->stx_mode))
        return false;
    return (uint64_t)status->stx_btime.tv_sec * 1000 + status->stx_btime.tv_nsec / 1000000 >
           start_ms;
}

bool kc_folder_is_made_after(const char *path, uint64_t start_ms)
{
    return is_made_after(&(struct statx){0}, path, start_ms);
}

bool kc_folder_is_made_by_job(const char *path)
{
    return kc_folder_is_made_after(path, kc_job_start_ms());
}

bool kc_file_is_generated_by_inductor(const char *path)
{
    const char *name = kc_path_base(path);
    if (name[0] != 'c' || strspn(name + 1, "abcdefghijklmnopqrstuvwxyz234567") != INDUCTOR_DIGITS)
        return false;
    char own_folder[] = {'/', name[1], name[2], '/', '\0'};
    KC_STRINGS_EACH (folder, KC_STRINGS(own_folder, "/precompiled_headers/"))
        if ((size_t)(name - path) >= strlen(folder) && kc_text_after(name - strlen(folder), folder))
            return true;
    return false;
}

/* With the default prefix of Python and mktemp, or else in the default place. */
static bool has_temporary_name(const char *path)
{
    const char *name = kc_path_base(path), *parent = secure_getenv("TMPDIR");
    const char *rest = kc_text_after(path, parent && *parent ? parent : "/tmp");
    bool is_in_default_place = rest && rest + strspn(rest, "/") == name;
    return strlen(name) >= strlen(is_in_default_place ? "XXXXXX" : "tmpXXXXXX") &&
           (is_in_default_place || kc_text_after(name, "tmp"));
}

size_t kc_path_temporary_size(const char *path, uint64_t start_ms)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof(folder), "%s", path);
    for (; folder[0] == '/'; folder[kc_path_folder_size(folder)] = '\0') {
        struct statx status;
        if (has_temporary_name(folder) && is_made_after(&status, folder, start_ms) &&
            (status.stx_mode & 0777) == 0700)
            return strlen(folder);
    }
    return 0;
}
