/* What `run --record` keeps of a launched command, so that `warm` can come to the same entry. */
#pragma once

#include "client/lib/command/cached.h"

/* As kc_command_run(). It is recorded if it succeeds and is cached, and if another run can hit. */
int kc_command_run_recorded(struct kc_command_result *out, const struct kc_command *command,
                            struct kc_cache_options options);

/* Appends what tells a compiler or an output from others in a manifest. */
int kc_manifest_checksum(struct kc_buffer *out, const char *path);
