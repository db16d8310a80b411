#include "client/interposer/lazy_binding.h"

#include <gnu/libc-version.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* How struct link_map goes on in those releases. The loader reads dynamic entries through it. */
struct private_link_map {
    struct link_map public;
    void *real;
    long namespace;
    void *names;
    ElfW(Dyn) * entries[DT_NUM];
};

/* The first words of an object's GOT, through which its PLT binds a function. */
struct got_header {
    ElfW(Addr) dynamic;
    ElfW(Addr) object;
    ElfW(Addr) resolver;
};

/* What the loader is shown in place of the object's own, which the program may read. */
struct substitute {
    struct substitute *next;
    const struct link_map *object;
    ElfW(Dyn) entry;
    struct got_header got;
};

/* This library is linked for lazy binding, and gets the plain resolver as it is not audited. */
static ElfW(Addr) plain_resolver(void)
{
    for (const ElfW(Dyn) *entry = _DYNAMIC; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_PLTGOT) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            return ((const struct got_header *)entry->d_un.d_ptr)->resolver;
    return 0;
}

/* Another audit library, or LD_PROFILE, may want to see every call. */
static bool is_needed(void)
{
    const char *auditors = getenv("LD_AUDIT");
    return strverscmp(gnu_get_libc_version(), "2.35") < 0 && auditors && !strchr(auditors, ':') &&
           !getenv("LD_PROFILE");
}

static bool has_known_layout(const struct private_link_map *object)
{
    for (ElfW(Dyn) *entry = object->public.l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_PLTGOT)
            return object->entries[DT_PLTGOT] == entry;
    return false;
}

/* The loader has made addresses absolute, and sets DT_BIND_NOW for the flags that mean it too. */
static ElfW(Addr) value_of(const struct private_link_map *object, int tag)
{
    return object->entries[tag] ? object->entries[tag]->d_un.d_ptr : 0;
}

/* Makes the PLT's relocations part of the others, which they follow and which are never lazy. */
static void bind_at_once(struct private_link_map *object, struct substitute *substitute)
{
    ElfW(Addr) start = value_of(object, DT_RELA), size = value_of(object, DT_RELASZ);
    if (!start || start + size != value_of(object, DT_JMPREL))
        return;
    substitute->entry = (ElfW(Dyn)){DT_RELASZ, {size + value_of(object, DT_PLTRELSZ)}};
    object->entries[DT_RELASZ] = &substitute->entry;
    object->entries[DT_PLTREL] = object->entries[DT_PLTRELSZ] = NULL;
}

/* Fills in the GOT's header, and has the loader write its profiler into a copy. */
static void bind_at_first_call(struct private_link_map *object, struct substitute *substitute)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    struct got_header *got = (struct got_header *)object->entries[DT_PLTGOT]->d_un.d_ptr;
    if (got->object) /* it is prelinked, and the loader needs that word */
        return;
    got->object = (ElfW(Addr))object;
    got->resolver = plain_resolver();
    substitute->entry = (ElfW(Dyn)){DT_PLTGOT, {(ElfW(Addr))(void *)&substitute->got}};
    object->entries[DT_PLTGOT] = &substitute->entry;
}

/* A new object at the address of one that was closed takes over its substitute. */
static struct substitute *find_substitute(const struct link_map *object)
{
    static struct substitute *all;
    struct substitute *substitute = all;
    while (substitute && substitute->object != object)
        substitute = substitute->next;
    if (!substitute && (substitute = malloc(sizeof(*substitute)))) {
        substitute->next = all;
        all = substitute;
    }
    if (substitute)
        *substitute = (struct substitute){.next = substitute->next, .object = object};
    return substitute;
}

void kc_lazy_binding_restore(struct link_map *object)
{
    static int needed = -1;
    if (needed < 0)
        needed = is_needed();
    struct private_link_map *private = (struct private_link_map *)object;
    if (!needed || !has_known_layout(private) || !private->entries[DT_JMPREL])
        return;
    struct substitute *substitute = find_substitute(object);
    if (!substitute)
        return;
    /*
     * The loader is never lazy itself. For a PLT of its own it would get the profiler's table from
     * the program's calloc(), before any constructor has run, which deadlocks jemalloc.
     */
    if (private->entries[DT_BIND_NOW] || object->l_addr == _r_debug.r_ldbase)
        bind_at_once(private, substitute);
    else if (plain_resolver()) /* there is none under LD_BIND_NOW */
        bind_at_first_call(private, substitute);
}
