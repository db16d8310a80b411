/*
 * Tells the library of the command's inputs. The library has to stamp a file before the command
 * reads it, but waiting for that each time is slow. So where a stamp is sure to show a change, one
 * is taken here instead, and compared at the end.
 */
#pragma once

/* Once for each path. */
void kc_inputs_add(const char *path);

/* Once the command has ended. */
void kc_inputs_finish(void);
