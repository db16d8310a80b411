/*
 * The half of the interposer that LD_AUDIT names. Every process under `kerncache run` loads it, so
 * it does little unless that is a Python or maps an NVRTC. It lives in a namespace with a libc of
 * its own, which knows nothing of the program's threads, forks and environment; hence the work is
 * done by the other half, in the program's namespace.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "client/interposer/exports.h"
#include "client/interposer/lazy_binding.h"
#include "client/interposer/nvrtc_api.h"
#include "client/interposer/python.h"
#include "client/interposer/static_tls.h"
#include "common/base/cleanup.h"
#include "kerncache.h"

/* A process may hold several NVRTCs. Any past these run uncached. */
#define SLOTS(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7)
#define SLOT_COUNT 8

static struct {
    const uintptr_t *cookie; /* the loader's name for the library; NULL in a free slot */
    struct kc_real_nvrtc real;
} slots[SLOT_COUNT];

static const struct link_map *main_program;
static bool has_started; /* the libraries that the program links are all there */

/* Not for la_version(), where dladdr() crashes a glibc without the fix for its bug 29078. */
static bool find_own_folder(char out[PATH_MAX])
{
    Dl_info self;
    if (!dladdr(slots, &self) || !realpath(self.dli_fname, out))
        return false;
    *strrchr(out, '/') = '\0';
    return true;
}

/* On an old glibc, a dlmopen() that fails in this namespace ends the process. */
static void *open_hooks_library(void)
{
    char folder[PATH_MAX], path[PATH_MAX + sizeof(KC_HOOKS_LIBRARY)];
    if (!find_own_folder(folder))
        return NULL;
    snprintf(path, sizeof(path), "%s/" KC_HOOKS_LIBRARY, folder);
    return access(path, R_OK) == 0 ? dlmopen(LM_ID_BASE, path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

/* Threads may race here: the loader gives them all the same answer. */
static const struct kc_nvrtc_hooks *load_hooks(void)
{
    static const struct kc_nvrtc_hooks *_Atomic hooks;
    static atomic_bool tried;
    if (!tried) {
        void *library = open_hooks_library();
        if (library)
            hooks = dlsym(library, KC_HOOKS_SYMBOL);
        static const char line[] =
            "kerncache: NVRTC runs uncached: " KC_HOOKS_LIBRARY " cannot be loaded\n";
        if (!atomic_exchange(&tried, true) && !hooks)
            (void)!write(STDERR_FILENO, line, strlen(line));
    }
    return hooks;
}

#define UNWRAP(...) __VA_ARGS__
#define DEFINE_ENTRY(slot, name, arguments, ...)                                                   \
    static int name##_##slot(__VA_ARGS__)                                                          \
    {                                                                                              \
        const struct kc_nvrtc_hooks *hooks = load_hooks();                                         \
        const struct kc_real_nvrtc *real = &slots[slot].real;                                      \
        return hooks ? hooks->name(real, UNWRAP arguments) : real->name(UNWRAP arguments);         \
    }
#define DEFINE_ENTRIES(slot) KC_NVRTC_FUNCTIONS(DEFINE_ENTRY, slot)
SLOTS(DEFINE_ENTRIES)

#define NUMBER(context, name, ...) name##_NUMBER,
enum {
    KC_NVRTC_FUNCTIONS(NUMBER, ) FUNCTION_COUNT
};

#define REDIRECTION(slot, name, ...) {"nvrtc" #name, (void (*)(void))name##_##slot},
#define REDIRECTIONS(slot) {KC_NVRTC_FUNCTIONS(REDIRECTION, slot)},
static const struct kc_redirection redirections[SLOT_COUNT][FUNCTION_COUNT] = {SLOTS(REDIRECTIONS)};

static bool take_over(size_t slot, const struct link_map *library)
{
    struct kc_real_nvrtc *real = &slots[slot].real;
    ElfW(Addr) originals[FUNCTION_COUNT];
    KC_CLEANUP(kc_closep) int fd = open(library->l_name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &real->status) < 0 || !realpath(library->l_name, real->path) ||
        !kc_exports_redirect(library, fd, redirections[slot], FUNCTION_COUNT, originals))
        return false;
#define KEEP(context, name, ...) memcpy(&real->name, &originals[name##_NUMBER], sizeof(real->name));
    KC_NVRTC_FUNCTIONS(KEEP, )
    return true;
}

KC_API unsigned la_version(unsigned version)
{
    return KC_MIN(version, (unsigned)LAV_CURRENT);
}

/* The loader holds its lock during this call and the next. */
KC_API unsigned la_objopen(struct link_map *library, Lmid_t namespace, uintptr_t *cookie)
{
    if (!main_program && namespace == LM_ID_BASE)
        main_program = library;
    if (!has_started && namespace == LM_ID_BASE)
        kc_static_tls_add(library);
    kc_lazy_binding_restore(library);

    /* Wheels may rename it, as in libnvrtc-672ee683.so.11.2. */
    const char *name = basename(library->l_name);
    if (strncmp(name, "libnvrtc", strlen("libnvrtc")) != 0 || strstr(name, "-builtins") ||
        strstr(name, ".alt."))
        return 0;

    size_t slot = 0;
    while (slot < SLOT_COUNT && slots[slot].cookie)
        slot++;
    if (slot < SLOT_COUNT && take_over(slot, library))
        slots[slot].cookie = cookie;
    return 0;
}

KC_API unsigned la_objclose(uintptr_t *cookie)
{
    for (size_t slot = 0; slot < SLOT_COUNT; slot++)
        if (slots[slot].cookie == cookie)
            slots[slot].cookie = NULL;
    return 0;
}

KC_API void la_activity(uintptr_t *cookie, unsigned activity)
{
    (void)cookie;
    has_started |= main_program && activity == LA_ACT_CONSISTENT;
}

KC_API void la_preinit(uintptr_t *cookie)
{
    (void)cookie;
    char folder[PATH_MAX];
    if (kc_python_is_linked(main_program) && find_own_folder(folder))
        kc_python_add_hook(main_program, folder);
}
