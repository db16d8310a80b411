#pragma once

#include "client/lib/core/call.h"

/*
 * `head` has a RESULT's own fields, and is empty for what was not cached. It may be `artifact`.
 * The call's last message is not valid afterwards.
 */
int kc_result_new(struct kc_result **out, const struct kc_call *call, struct kc_span head,
                  struct kc_span artifact);

/* For a source that was built as a recipe, which has neither of its own. */
void kc_result_set_origin(struct kc_result *result, struct kc_arch arch, const char *toolchain);

KC_DEFINE_CLEANUP(struct kc_result *, kc_result_free)
