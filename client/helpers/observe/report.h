/* Decides which paths are inputs of the command, and tells the library of each one once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All paths are absolute, and each function is called before the command does what it names. */

/* Whether a change to part of a file makes the rest an input, for a caller that wants outputs. */
void kc_report_init(bool edits_are_inputs);

void kc_report_read(const char *path);

/* Asking what is at a path, which is no dependency for an output that is then made anew. */
void kc_report_stat(const char *path);

void kc_report_open(const char *path, uint64_t flags);

/* Making a name that must not exist yet. */
void kc_report_create(const char *path);

/* Changing a file's size, mode or times. */
void kc_report_edit(const char *path);

void kc_report_remove(const char *path);
void kc_report_rename(const char *from, const char *to, uint64_t flags);

/* Asking where a link leads. The command may go on by the answer. */
void kc_report_link(const char *path);

/* As kc_report_link() for each link on the way, which the kernel will resolve for it. */
void kc_report_links_along(const char *path);
