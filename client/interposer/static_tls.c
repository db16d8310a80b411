#include "client/interposer/static_tls.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "client/interposer/exports.h"
#include "common/base/cleanup.h"

/* Upper bounds of what else is in there: glibc's struct pthread, and this library's own libc. */
#ifdef __x86_64__
#define THREAD_BYTES 2400
#else
#define THREAD_BYTES 16
#endif
#define OWN_LIBC_BYTES 192

static char **arguments;

__attribute__((constructor)) static void keep_arguments(int argc, char **argv)
{
    (void)argc;
    arguments = argv;
}

/* Among libraries, only one with this flag cannot take its storage from the heap. */
static bool needs_static_tls(const struct link_map *library)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_FLAGS)
            return entry->d_un.d_val & DF_STATIC_TLS;
    return false;
}

static size_t tls_bytes(const ElfW(Phdr) * segments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_TLS)
            return segments[i].p_memsz + segments[i].p_align;
    return 0;
}

static size_t library_bytes(const struct link_map *library)
{
    struct {
        ElfW(Ehdr) header;
        ElfW(Phdr) segments[32];
    } start;
    KC_CLEANUP(kc_closep) int fd = open(library->l_name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, &start, sizeof(start)) != sizeof(start) ||
        start.header.e_phoff != sizeof(start.header))
        return 0;
    return tls_bytes(start.segments,
                     KC_MIN((size_t)start.header.e_phnum, KC_COUNT(start.segments)));
}

/* The last setting is the one that counts. */
static size_t bytes_asked_for(const char *tunables)
{
    size_t bytes = 0;
    while ((tunables = strstr(tunables, KC_TLS_TUNABLE)))
        bytes = strtoul(tunables += strlen(KC_TLS_TUNABLE), NULL, 0);
    return bytes;
}

static void execute_anew(size_t needed)
{
    char program[PATH_MAX], *more;
    const char *tunables = getenv("GLIBC_TUNABLES"), *auditors = getenv("LD_AUDIT");
    /* AT_BASE is 0 if the loader is run by hand, and has taken its own words from `arguments`. */
    if (!getauxval(AT_BASE) || !auditors || !realpath("/proc/self/exe", program))
        return;
    if (!tunables || bytes_asked_for(tunables) < needed) {
        if (asprintf(&more, "%s%s" KC_TLS_TUNABLE "%zu", tunables ? tunables : "",
                     tunables ? ":" : "", needed + KC_TLS_SPARE_BYTES) < 0 ||
            setenv("GLIBC_TUNABLES", more, true) < 0)
            return;
    } else if (!strchr(auditors, ':')) {
        dprintf(STDERR_FILENO,
                "kerncache: NVRTC runs uncached in %s: this glibc has too little thread-local "
                "storage for its libraries and the hook\n",
                program);
        unsetenv("LD_AUDIT");
    } else {
        return;
    }
    execv(program, arguments);
}

void kc_static_tls_add(const struct link_map *object)
{
    static size_t capacity, taken, needed;
    if (!taken) { /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        taken = THREAD_BYTES + tls_bytes((const void *)getauxval(AT_PHDR), getauxval(AT_PHNUM));
        needed = OWN_LIBC_BYTES;
    } else if (object->l_addr == getauxval(AT_BASE)) {
        /* The loader comes second. Sanitizers depend on this function of its too. */
        void (*get_size)(size_t *, size_t *) = kc_exports_find(object, "_dl_get_tls_static_info");
        if (get_size)
            get_size(&capacity, &(size_t){0});
    } else if (capacity && needs_static_tls(object)) {
        needed += library_bytes(object);
        if (taken + needed > capacity)
            execute_anew(needed);
    }
}
