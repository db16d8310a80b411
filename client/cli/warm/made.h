/* Where the folders that a job made are put back, for an entry's "made". */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/*
 * Whether one of them is still there, and debug info makes that matter. If the job's next run finds
 * it there too, the key has its path; if that run makes a folder of its own, it has not.
 */
bool kc_made_is_ambiguous(const json_t *entry);

/*
 * Whether a command's folders and texts are still as its job left them. If the next run finds them
 * there, the key has their paths.
 */
bool kc_made_is_left(const json_t *entry, const json_t *texts);

/* Moves to TMPDIR all of them, or else those that cannot be made at their own paths. */
int kc_made_move(json_t *entry, bool all);
