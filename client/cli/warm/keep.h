/* Entries by their keys, as kc_result_key() gives them. */
#pragma once

#include "client/cli/base/cli.h"

/*
 * Waits until the cluster tier, if there is one, has each entry, and pins them for `pin_ms` unless
 * that is 0. The first `fetched` have just come from there. With `check_only` it sends the tier
 * nothing. The caller owns `problems`: an object with the reason for each key that was not kept.
 */
int kc_cli_keep(const char *const *hex_keys, size_t count, size_t fetched, uint64_t pin_ms,
                bool check_only, json_t **problems);

/* How many connections a user may have to fetch on: 0 without a tier, or if the daemon is old. */
int kc_cli_ask_for_tier(size_t *connections);

/* Appends a KEY field. */
void kc_cli_put_key(struct kc_buffer *fields, const char *hex_key);

/* Lifts the caller's own pins on these entries. */
int kc_cli_lift_pins(const char *const *hex_keys, size_t count);
