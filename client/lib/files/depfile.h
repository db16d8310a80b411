/* A depfile's paths. It is a rule for make, in which a space is escaped. */
#pragma once

#include "client/lib/files/folders.h"

/* These rewrite the text. The first fails if the second would not give it back. */
int kc_depfile_to_fixed(struct kc_buffer *text, const struct kc_folders *folders);
int kc_depfile_to_real(struct kc_buffer *text, const struct kc_folders *folders);
