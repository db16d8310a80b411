/* A command's artifact: its output files and its standard output. Its log is the standard error. */
#pragma once

#include "client/lib/command/execute.h"
#include "client/lib/core/request.h"

/* `outputs` are the paths of the files, NULL-terminated. */
int kc_parts_add(struct kc_lease *lease, const struct kc_command *command,
                 const struct kc_observation *run, const char *const *outputs);
int kc_parts_restore(struct kc_observation *run, const struct kc_command *command,
                     const struct kc_result *result, const struct kc_folders *folders,
                     const char *const *outputs);

/* The KC_FOLDERS_PART of a launched command: appended to `out`, or added to the artifact. */
void kc_parts_put_folders(struct kc_buffer *out, const struct kc_lease *lease);
int kc_parts_add_folders(struct kc_lease *lease);
