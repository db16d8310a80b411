/* Folders that the job itself made, as pip's and a JIT's are. Its next run may name them otherwise.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* When the job began, in ms since 1970. Without it, the job is this process. */
#define KC_JOB_START_VARIABLE "KERNCACHE_JOB_START"

uint64_t kc_job_start_ms(void);

/* Gives the time, once every file that is made from then on is sure to be newer. */
uint64_t kc_job_start_now(void);

/* Sets the variable for this process and its children, unless they are part of a job already. */
int kc_job_begin(void);

bool kc_folder_is_made_after(const char *path, uint64_t start_ms);
bool kc_folder_is_made_by_job(const char *path);

/*
 * Whether Inductor has generated this file. It is named by a hash of its text, in a folder that
 * counts as the job's own even if an earlier job left it.
 */
bool kc_file_is_generated_by_inductor(const char *path);

/*
 * How many bytes of `path` name the innermost temporary folder on it, or 0. That is one which was
 * made after `start_ms` and looks like the work of mkdtemp(), so that no other run has its name.
 */
size_t kc_path_temporary_size(const char *path, uint64_t start_ms);
