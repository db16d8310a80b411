/*
 * A command that reads another's output names it by its checksum, since a temporary path tells
 * nothing. A compiler may give other bytes each time, so the checksum changes with a recording.
 */
#pragma once

#include <jansson.h>

/* A new list, in which each entry comes after those whose outputs it reads. NULL without memory. */
json_t *kc_inputs_order(const json_t *entries);

/* Has the entries that read the outputs of `old` read those of `new`. Not 0 without memory. */
int kc_inputs_follow(const json_t *entries, const json_t *old, const json_t *new);
