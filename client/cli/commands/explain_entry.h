/*
 * Explains what `compile` would not ask for, from the entries that the user holds. A verdict is the
 * object that `explain --json` prints, and the caller owns it.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

json_t *kc_verdict_hit(const char *key);
json_t *kc_verdict_miss(const char *reason);

/* Of an entry's name, or the start of its key. NULL if the daemon knows nothing of it. */
json_t *kc_explain_name(const char *name);

/*
 * Of a source by its absolute path, as the objects built from it tell; or NULL. `is_new` says that
 * `compile` would miss, and `is_for_compile` that the question is about `compile` alone.
 */
json_t *kc_explain_source(const char *path, bool is_new, bool is_for_compile);
