/*
 * With an audit library, glibc sizes its static thread-local storage before it has seen the
 * program's libraries, and then refuses one that needs more, such as ThreadSanitizer's.
 */
#pragma once

#include <link.h>

#define KC_TLS_TUNABLE "glibc.rtld.optional_static_tls="
#define KC_TLS_SPARE_BYTES 4608 /* enough for most builds of jemalloc */

/*
 * For each object that is mapped before any of the program's code runs, the program first. If they
 * will not fit, it executes the program anew: with more room or, where glibc has no setting for
 * that, without this library.
 */
void kc_static_tls_add(const struct link_map *object);
