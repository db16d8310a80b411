/* LD_AUDIT, a list with colons, in which the hooks put our audit library. */
#pragma once

#include "client/lib/base/words.h"

#define KC_AUDIT_LIBRARY "libkerncache-audit.so"

/* The first item that names our library. It has no data if there is none. */
static inline struct kc_span kc_audit_list_find(const char *list)
{
    const char *name = strstr(list, "/" KC_AUDIT_LIBRARY);
    if (!name)
        return (struct kc_span){0};
    const char *colon = memrchr(list, ':', (size_t)(name - list)), *item = colon ? colon + 1 : list;
    return KC_SPAN(item, strcspn(item, ":"));
}

/* Adds an environment without our library, for a compiler that must not be caught again. */
void kc_audit_list_remove(struct kc_words *out, const char *const *environment);
