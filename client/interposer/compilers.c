/*
 * Turns a process that is about to be a compiler into the launcher, before its own libraries load.
 * If that fails, it goes on as the plain compiler. A script is left alone, as the compiler that it
 * runs comes here too.
 */
#include <limits.h>
#include <stdio.h>

#include "client/lib/arguments/compiler_names.h"
#include "client/lib/base/audit_list.h"
#include "client/lib/base/disabled_hooks.h"

/* dladdr() would crash an old glibc this early, so LD_AUDIT tells where this library lies. */
__attribute__((constructor)) static void catch_compiler(int argc, char **argv)
{
    char compiler[PATH_MAX] = "", launcher[PATH_MAX];
    const char *list = getenv("LD_AUDIT");
    struct kc_span library = kc_audit_list_find(list ? list : "");
    if (readlink("/proc/self/exe", compiler, sizeof(compiler) - 1) < 0 ||
        !kc_is_compiler_name(basename(compiler)) || argc < 1 || !library.data ||
        kc_disabled_hooks() & KC_HOOK_COMMANDS)
        return;

    snprintf(launcher, sizeof(launcher), "%.*s../bin/kerncache-launcher",
             (int)(library.size - strlen(KC_AUDIT_LIBRARY)), library.data);
    char **words = (char **)calloc((size_t)argc + 3, sizeof(*words));
    if (!words)
        return;
    words[0] = launcher;
    words[1] = compiler;
    memcpy((void *)(words + 2), (const void *)argv, (size_t)argc * sizeof(*words));
    execv(launcher, words);
    free((void *)words);
}
