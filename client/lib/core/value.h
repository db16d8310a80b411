/*
 * Values: what a program makes in its own time and stores under a key of its own, as Inductor does
 * with graphs. The key is the request's recipe, and its kind is one of kc_kind_is_value().
 */
#pragma once

#include "client/lib/core/request.h"

/* The value is the result's code. KC_ENOENT if neither the node nor the cluster tier has one. */
int kc_value_get(const struct kc_request *request, struct kc_result **out);

/* Replaces the value, which took `cost_ms` to make. The result is as for kc_lease_publish(). */
int kc_value_put(const struct kc_request *request, struct kc_span value, uint64_t cost_ms,
                 struct kc_result **out);
