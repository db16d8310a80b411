/* Building reports. As in jansson, an object that is NULL for lack of memory is ignored. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Counts the allocations that have failed. A report is whole only if none did while it was built.
 */
unsigned kc_json_failures(void);

/* A string of text that need not be UTF-8. */
json_t *kc_json_text(const char *text);

/* Adds to a number, which starts at 0. */
void kc_json_add(json_t *object, const char *key, uint64_t amount);

/* A user's object among the "users" of the stats, borrowed. */
json_t *kc_json_user(json_t *stats, int64_t uid);
