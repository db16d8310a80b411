/*
 * The command that precompiles a header for a source's command, and its request.
 *
 * It has one empty folder at the head of its include path, so its trace lists as absent all that
 * could shadow a part of the header. A lookup with a project's folder in that place hits if nothing
 * there does.
 */
#pragma once

#include "client/lib/command/command.h"
#include "kerncache.h"

/* Zeroed is none. */
struct kc_header_command {
    const char *header;        /* as sources include it */
    struct kc_buffer folder;   /* as kc_precompiled_folder() gives it */
    struct kc_command command; /* without input and output */
};

void kc_header_command_deinit(struct kc_header_command *header_command);

/* Whether gcc compiles a source that starts by including the header. */
bool kc_command_starts_with(const struct kc_command *command, const char *header);

/*
 * Fills in the command and the folder, and adds the project's own include folders, which are left
 * out of it. False if `command` has an option that might mean something else for the header.
 */
bool kc_header_command_derive(struct kc_header_command *out, struct kc_words *own_folders,
                              const struct kc_command *command, const struct kc_lease *lease);

/* Completes one that has its header, its folder and its `argv`. */
int kc_header_command_examine(struct kc_header_command *header_command,
                              const char *const *environment);

/* `own_folder` takes the place of the empty one, or is NULL. The request never waits. */
int kc_header_command_request(struct kc_request **out,
                              const struct kc_header_command *header_command,
                              const char *own_folder);
