/* One compiler command through the cache, in a process that ends as the compiler would. */
#pragma once

/*
 * `caught` is the real path of a compiler that the audit library stopped as it started with these
 * arguments, or NULL. Returns the exit status, unless this process has become the plain compiler.
 */
int kc_launch(char **argv, const char *caught);
