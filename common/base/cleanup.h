/* Scope-bound ownership, and the few macros that every file needs. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define KC_CLEANUP(function) __attribute__((cleanup(function)))
#define KC_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define KC_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KC_MIN(a, b) ((a) < (b) ? (a) : (b))
#define KC_MAX(a, b) ((a) > (b) ? (a) : (b))
#define KC_CONTAINER(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer) - (offsetof(type, member))))

/* Hands a pointer over, leaving NULL for the cleanup function. */
#define KC_TAKE(pointer)                                                                           \
    ({                                                                                             \
        __auto_type taken = (pointer);                                                             \
        (pointer) = NULL;                                                                          \
        taken;                                                                                     \
    })

/* Defines DESTRUCTORp, for KC_CLEANUP on a pointer. */
#define KC_DEFINE_CLEANUP(type, destructor)                                                        \
    static inline void destructor##p(__typeof__(type) *pointer)                                    \
    {                                                                                              \
        if (*pointer)                                                                              \
            (destructor)(*pointer);                                                                \
    }

static inline void kc_freep(void *pointer)
{
    free(*(void **)pointer);
}

static inline void kc_closep(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline int kc_take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
