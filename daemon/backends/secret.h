/* Files that hold a key or a password. */
#pragma once

#include "common/base/buffer.h"

#define KC_MIN_KEY_BYTES 32

/*
 * Refuses a file that every user can read and, with `own`, one that is not this user's. A byte
 * order mark and line ends at the end are dropped, so that an editor does not change the secret.
 */
int kc_secret_read(struct kc_buffer *out, const char *path, size_t min_bytes, bool own);

/* Whether a file holds text with a space at either end, which counts as part of the secret. */
bool kc_secret_has_stray_space(const char *path);

/* Makes a random key unless the file exists. Of nodes that try at once, one wins. */
int kc_secret_create(const char *path);

/* Wipes the bytes before it frees them. */
void kc_secret_deinit(struct kc_buffer *secret);
