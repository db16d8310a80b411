/* Which folders a build sees under fixed names, so that the same content elsewhere is a hit. */
#pragma once

#include "client/lib/command/command.h"
#include "client/lib/files/folders.h"
#include "client/lib/files/job_folders.h"

/*
 * Names the folders of these commands. A folder keeps its real path if the build could learn that
 * otherwise than as a place to search: from another option, a variable, a source, a wrapper or
 * debug info.
 */
int kc_fixed_names_choose(struct kc_folders *out, const struct kc_command *commands, size_t count);

/* Adds the words of a command with the fixed names in them. */
void kc_fixed_names_apply(struct kc_words *out, const struct kc_command *command,
                          const struct kc_words *words, const struct kc_folders *folders);

/* Adds the options that make __FILE__ and debug info use the fixed names. */
void kc_fixed_names_add_maps(struct kc_words *out, const struct kc_folders *folders);
