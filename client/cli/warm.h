#pragma once

#include "common/base/buffer.h"

/*
 * Appends a KEY field for each of a manifest's entries. It builds
 * nothing: it lists what is missing on standard error, and fails with KC_EBUILD.
 */
int kc_cli_manifest_keys(const char *manifest, struct kc_buffer *fields);
