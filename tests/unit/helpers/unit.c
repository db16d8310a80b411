#include "tests/unit/helpers/unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "common/fs/paths.h"

static char folder[64];

int kc_enter_folder(void **state)
{
    (void)state;
    snprintf(folder, sizeof(folder), "/tmp/kerncache-unit-XXXXXX");
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int kc_leave_folder(void **state)
{
    (void)state;
    return chdir("/") < 0 ? -1 : nftw(folder, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

void kc_write_file(const char *path, struct kc_span bytes)
{
    KC_CLEANUP(kc_freep) char *parent = strndup(path, kc_path_folder_size(path));
    assert_ok(kc_path_make_folders(parent, 0755));
    KC_CLEANUP(kc_closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_int_equal(write(fd, bytes.data, bytes.size), bytes.size);
}

void kc_write_text(const char *path, const char *text)
{
    kc_write_file(path, kc_span_text(text));
}

struct kc_buffer kc_read_file(const char *path)
{
    struct kc_buffer bytes = {0};
    KC_CLEANUP(kc_closep) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        assert_ok(kc_buffer_read(&bytes, fd, SIZE_MAX));
    return bytes;
}

/* SplitMix64. */
uint64_t kc_random(uint64_t *seed)
{
    uint64_t mixed = *seed += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

void kc_append_noise(struct kc_buffer *buffer, size_t size, uint64_t seed)
{
    for (size_t left = size; left > 0; left -= KC_MIN(left, sizeof(uint64_t)))
        kc_buffer_append(buffer,
                         KC_SPAN(&(uint64_t){kc_random(&seed)}, KC_MIN(left, sizeof(uint64_t))));
}
