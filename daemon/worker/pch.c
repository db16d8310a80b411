#include "daemon/worker/pch.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "common/base/error.h"
#include "common/wire/protocol.h"
#include "daemon/worker/files.h"

/* What such a header forgets differs between versions, so test_precompiled.py checks each. */
#define LAST_TESTED_VERSION 13050

#define PCH_PATH KC_FIXED_ROOT "prelude.pch"

/* Templates must be instantiated as in a fresh build: after the source's declarations. */
#define LATE_TEMPLATES "--instantiate-templates-in-pch=false"

/* How often the name of the source is in a precompiled header that does not depend on it. */
#define OWN_MENTIONS 3

static const char *const making[] = {"--create-pch=" PCH_PATH, LATE_TEMPLATES, NULL};
static const char *const using[] = {"--use-pch=" PCH_PATH, LATE_TEMPLATES, NULL};

bool kc_pch_reserve_heap(const struct kc_nvrtc *nvrtc)
{
    struct kc_nvrtc_program *program;
    if (!nvrtc->set_pch_heap_size || nvrtc->version > LAST_TESTED_VERSION ||
        nvrtc->set_pch_heap_size(KC_PCH_HEAP_BYTES) != 0 ||
        nvrtc->create(&program, "", "trial.cu", 0, NULL, NULL) != 0)
        return false;

    /* Without its scratch file, this fails as soon as the heap is mapped. */
    const char *options[] = {using[0], "--no-cache"};
    nvrtc->compile(program, nvrtc->has_no_cache ? 2 : 1, options);
    nvrtc->destroy(&program);
    return true;
}

void kc_pch_release_heap(const struct kc_nvrtc *nvrtc)
{
    if (nvrtc->set_pch_heap_size)
        nvrtc->set_pch_heap_size(0);
}

static int preopen(const char *path, const char *real_path, int flags, const char *mode)
{
    int fd = open(real_path, flags);
    FILE *stream = fd < 0 ? NULL : fdopen(fd, mode);
    if (!stream)
        return kc_fail(KC_EIO, "cannot open %s: %m", real_path);
    kc_files_preopen(path, mode[0], stream);
    return 0;
}

int kc_pch_preopen_files(const struct kc_worker_pch *pch)
{
    /* Opened anew, since workers that read it at the same time each need their own offset. */
    char path[32];
    snprintf(path, sizeof(path), "/proc/self/fd/%d", pch->fd);
    int rc = pch->room_bytes ? preopen(PCH_PATH, path, O_WRONLY, "w")
                             : preopen(PCH_PATH, path, O_RDONLY, "r");
    if (rc == 0 && setrlimit(RLIMIT_FSIZE, &(struct rlimit){pch->room_bytes, pch->room_bytes}) < 0)
        rc = kc_fail(KC_EIO, "cannot limit the size of a precompiled header: %m");

    /* NVRTC backs its heap with a scratch file, which it only ever maps privately. */
    return rc < 0 ? rc : preopen(KC_SCRATCH_PATH, "/dev/zero", O_RDWR, "w+");
}

/* Macros can hide the pragma from a search of the text. The header ends before these lines. */
const char *kc_pch_add_check(const char *prelude)
{
    struct kc_buffer source = {0};
    kc_buffer_printf(&source,
                     "%s"
                     "extern \"C++\" {}\n" /* refuses a pragma that is meant for the source */
                     "struct __attribute__((aligned(256))) __kc_wide {};\n"
                     "struct __kc_padded { char __kc_first; __kc_wide __kc_second; };\n"
                     "typedef char __kc_is_unpacked[sizeof(__kc_padded) == 512 ? 1 : -1];\n",
                     prelude);
    return source.data;
}

const char *const *kc_pch_options(const struct kc_worker_pch *pch)
{
    return pch->room_bytes ? making : using;
}

bool kc_pch_strip_notice(const struct kc_worker_pch *pch, const char *source_name,
                         struct kc_buffer *log)
{
    KC_BUFFER(notice);
    kc_buffer_printf(&notice, "\"%s\": %s precompiled header file \"" PCH_PATH "\"\n", source_name,
                     pch->room_bytes ? "creating" : "using");
    if (!kc_text_after(kc_buffer_text(log), notice.data))
        return false;
    memmove(log->data, log->data + notice.size, log->size - notice.size);
    kc_buffer_truncate(log, log->size - notice.size);
    return true;
}

bool kc_pch_holds_name(const struct kc_worker_pch *pch, const char *name)
{
    size_t size = (size_t)lseek(pch->fd, 0, SEEK_END);
    const char *at = mmap(NULL, size, PROT_READ, MAP_PRIVATE, pch->fd, 0);
    if (at == MAP_FAILED)
        return true;
    unsigned mentions = 0;
    for (const char *end = at + size; (at = memmem(at, (size_t)(end - at), name, strlen(name)));
         at++)
        mentions++;
    return mentions != OWN_MENTIONS;
}
