/* What a manifest may hold. docs/warming.md says what it means. */
#pragma once

#include "client/cli/manifest/json.h"
#include "kerncache.h"

#define KC_MANIFEST_VERSION 1
#define KC_MAX_MANIFEST_BYTES ((size_t)1 << 30)

enum kc_section {
    KC_SECTION_EXTENSIONS, /* first, as they take longest */
    KC_SECTION_COMMANDS,
    KC_SECTION_KERNELS,
    KC_SECTION_RECIPES,
    KC_SECTION_COUNT,
};

/* The keys of the manifest's lists. */
extern const char *const kc_section_names[KC_SECTION_COUNT];

/* Parses and checks all of it. KC_EINVAL names the cause, and its place in the file `name`. */
int kc_manifest_parse(json_t **out, const char *name, struct kc_span text);

/* The values of a kernel's "output" and "driver". */
int kc_output_parse(enum kc_output *out, const char *text);
int kc_driver_parse(unsigned *out, const char *text);
