/* The request for some commands: all that decides their result, but for the files they read. */
#pragma once

#include "client/lib/command/command.h"
#include "client/lib/core/request.h"

/* The commands are examined, and share their search paths. `name` labels the entry. */
int kc_recipe_new(struct kc_request **out, const char *name, const struct kc_command *commands,
                  size_t count);

/* Adds something else that decides the result. Check the request's `source` afterwards. */
void kc_recipe_add(struct kc_request *recipe, const char *label, struct kc_span value);

/* Appends the folder of the virtual files that say what names resolve to in a search path. */
void kc_recipe_put_search_folder(struct kc_buffer *out, const struct kc_command *command,
                                 enum kc_search search);

/* The same for names in the command's folder, where it runs in an empty one instead. */
void kc_recipe_put_working_folder(struct kc_buffer *out, const struct kc_command *command);
