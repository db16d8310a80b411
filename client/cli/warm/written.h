/*
 * Files that a job wrote for its builds, such as a header in a temporary folder. They are put back
 * at their own paths for as long as a build needs them. A file of anyone else's is never replaced.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* From now on nothing is made outside this folder, which is borrowed: the job itself is running. */
void kc_written_confine(const char *folder);
bool kc_written_may_make(const char *path);

/* Takes an entry's "written" and "made". It waits for threads that need other bytes at a path. */
int kc_written_acquire(const json_t *files, const json_t *folders);
void kc_written_release(const json_t *files);

/* Deletes the files and folders that were made. */
void kc_written_remove_all(void);
