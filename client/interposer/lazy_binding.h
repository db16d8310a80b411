/*
 * Under any audit library, glibc before 2.35 sends every call through the PLT by way of its
 * profiler, for good, and binds lazily even where an object asks it not to (its bug 15533). This
 * gives each object the binding that it would have had.
 */
#pragma once

#include <link.h>

/* For an object that is mapped and not yet relocated. */
void kc_lazy_binding_restore(struct link_map *object);
