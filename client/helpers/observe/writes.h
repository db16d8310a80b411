/*
 * The files outside the scratch folder that the command sets out to change. A call is seen before
 * it runs and may yet fail, so what became of a file is told from its metadata, before and after.
 */
#pragma once

#include <stdbool.h>

enum kc_write {
    KC_WRITE_REPLACE, /* makes or removes the name itself, be it a link */
    KC_WRITE_TRUNCATE,
    KC_WRITE_EDIT, /* keeps some of what was there */
    KC_WRITE_APPEND,
};

/* What the command finds at a path. */
enum kc_origin {
    KC_ORIGIN_INPUT,  /* what was there before it started */
    KC_ORIGIN_OUTPUT, /* likewise, at a path that it is meant to write */
    KC_ORIGIN_OWN,    /* what it has put there itself */
    KC_ORIGIN_MIXED,  /* what was there, with changes of its own */
};

/* All paths are absolute. */

void kc_writes_add_output(const char *path);

/* The command is about to try this. */
void kc_writes_add(const char *path, enum kc_write write);

enum kc_origin kc_writes_origin(const char *path);

/* What is at the path becomes an input, unless the command goes on to replace it. */
void kc_writes_defer_input(const char *path);

/* Once the command has ended: sends those inputs and, if asked, the files that it has written. */
void kc_writes_finish(bool lists_writes);
