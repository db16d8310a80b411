/* From a request's translated options to those of its spec. */
#pragma once

#include "client/lib/core/request.h"

/*
 * Appends the OPTION fields for the spec. Each include folder is added to `folders` and gets a
 * fixed name, unless that is NULL. The stand-in headers come after the caller's own.
 */
int kc_options_fix(struct kc_buffer *out, const struct kc_request *request, struct kc_span options,
                   struct kc_folders *folders);
