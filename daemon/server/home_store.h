/*
 * Release 0.1.0 kept a private store in any home that it did not know to be on a network, such as
 * one on FUSE. Each node's own store starts as a copy of that one.
 */
#pragma once

#include "common/base/buffer.h"

/* Appends the user's folder in such a home, if `folder` is the one that stands in for it. */
void kc_home_store_find(struct kc_buffer *out, const char *folder);

/* Does nothing unless only the home has a store. A failure leaves none. */
int kc_home_store_copy(const char *home_folder, int folder_fd);
