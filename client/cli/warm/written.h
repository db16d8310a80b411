/*
 * Files that a job wrote for its builds, such as a header in a temporary folder. They are put back
 * at their own paths for as long as a build needs them. A file of anyone else's is never replaced.
 */
#pragma once

#include <jansson.h>

/* Takes an entry's "written". It waits for threads that need other bytes at one of the paths. */
int kc_written_acquire(const json_t *files);
void kc_written_release(const json_t *files);

/* Deletes the files and folders that were made. */
void kc_written_remove_all(void);
