/* The tables of the store. */
#pragma once

#define KC_STORE_VERSION 1

/* Step N takes a store of version N to N + 1. A released step never changes. */
extern const char *const kc_schema_steps[KC_STORE_VERSION];
