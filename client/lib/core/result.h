/* What the caller gets: an artifact taken apart, with real paths in its log. */
#pragma once

#include "client/lib/core/call.h"

/*
 * `head` has the outcome, key, digest and toolchain, and is empty for what was not cached. A RESULT
 * message is both `head` and `artifact`. The call's last message is not valid afterwards.
 */
int kc_result_new(struct kc_result **out, const struct kc_call *call, struct kc_span head,
                  struct kc_span artifact);

/* For a source that was built as a recipe, since a recipe has no architecture or toolchain. */
void kc_result_set_origin(struct kc_result *result, struct kc_arch arch, const char *toolchain);

KC_DEFINE_CLEANUP(struct kc_result *, kc_result_free)
