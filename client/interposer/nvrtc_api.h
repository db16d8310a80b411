/*
 * What the two halves of the interposer share: the part of NVRTC's interface that they take over.
 * The audit half redirects the functions; the hooks half, loaded at the first call, serves them.
 */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <sys/stat.h>

#define KC_HOOKS_LIBRARY "libkerncache-nvrtc.so"
#define KC_HOOKS_SYMBOL "kc_nvrtc_hooks"

#define KC_NVRTC_OUTPUT(X, context, kind)                                                          \
    X(context, Get##kind##Size, (program, size), void *program, size_t *size)                      \
    X(context, Get##kind, (program, bytes), void *program, char *bytes)

/*
 * X(context, name without "nvrtc", arguments, parameters...). The other outputs, such as OptiX IR,
 * come only of options that the cache does not take.
 */
#define KC_NVRTC_FUNCTIONS(X, context)                                                             \
    X(context, CreateProgram, (program, source, name, count, headers, names), void **program,      \
      const char *source, const char *name, int count, const char *const *headers,                 \
      const char *const *names)                                                                    \
    X(context, Version, (major, minor), int *major, int *minor)                                    \
    X(context, DestroyProgram, (program), void **program)                                          \
    X(context, AddNameExpression, (program, expression), void *program, const char *expression)    \
    X(context, SetFlowCallback, (program, callback, payload), void *program,                       \
      int (*callback)(void *, void *), void *payload)                                              \
    X(context, CompileProgram, (program, count, options), void *program, int count,                \
      const char *const *options)                                                                  \
    X(context, GetLoweredName, (program, expression, lowered), void *program,                      \
      const char *expression, const char **lowered)                                                \
    KC_NVRTC_OUTPUT(X, context, ProgramLog)                                                        \
    KC_NVRTC_OUTPUT(X, context, PTX)                                                               \
    KC_NVRTC_OUTPUT(X, context, CUBIN)                                                             \
    KC_NVRTC_OUTPUT(X, context, LTOIR)                                                             \
    KC_NVRTC_OUTPUT(X, context, NVVM)

/* An NVRTC that the program has loaded. A function that this version lacks is NULL. */
struct kc_real_nvrtc {
#define KC_MEMBER(context, name, arguments, ...) int (*name)(__VA_ARGS__);
    KC_NVRTC_FUNCTIONS(KC_MEMBER, )
#undef KC_MEMBER
    char path[PATH_MAX];
    struct stat status; /* of the file, when it was loaded */
};

struct kc_nvrtc_hooks {
#define KC_MEMBER(context, name, arguments, ...)                                                   \
    int (*name)(const struct kc_real_nvrtc *real, __VA_ARGS__);
    KC_NVRTC_FUNCTIONS(KC_MEMBER, )
#undef KC_MEMBER
};
