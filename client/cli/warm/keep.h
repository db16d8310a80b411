/* Entries by their keys, as kc_result_key() gives them. */
#pragma once

#include "client/cli/base/cli.h"

/*
 * Waits until the cluster tier, if there is one, has each entry, and pins them for `pin_ms` unless
 * that is 0. With `check_only` it sends the tier nothing. The caller owns `problems`: an object
 * that gives the reason for each key that could not be kept.
 */
int kc_cli_keep(const char *const *hex_keys, size_t count, uint64_t pin_ms, bool check_only,
                json_t **problems);

/* Appends a KEY field. */
void kc_cli_put_key(struct kc_buffer *fields, const char *hex_key);

/* Lifts the caller's own pins on these entries. */
int kc_cli_lift_pins(const char *const *hex_keys, size_t count);
