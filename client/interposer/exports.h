/*
 * Finds a library's exports, and changes where its functions lead, in its symbol table in memory.
 *
 * la_symbind64() is the usual way, but the loader calls it only for dlsym() and the PLT. A program
 * that takes a function's address, or is built with -fno-plt, would bypass it, and one that mixes
 * the two would compile in the cache and then ask the real library for the code.
 */
#pragma once

#include <link.h>
#include <stdbool.h>

/* As dlsym(), which an audit library cannot call in vain on every glibc, for one object alone. */
void *kc_exports_find(const struct link_map *library, const char *name);

struct kc_redirection {
    const char *name;
    void (*replacement)(void);
};

/*
 * For a library that is mapped, with nothing bound to it yet; `fd` is its file. `originals` gets
 * each function's address, or 0 where the library has none. Changes all of them or, if false, none.
 */
bool kc_exports_redirect(const struct link_map *library, int fd,
                         const struct kc_redirection *redirections, size_t count,
                         ElfW(Addr) * originals);
