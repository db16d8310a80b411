/* The folders whose names the command reads. */
#pragma once

#include <stdbool.h>

/* To be told of each call that names a path. */
void kc_listings_see_call(const char *path, bool is_stat);

/* The command is about to list the folder that this link in /proc leads to. */
void kc_listings_report(const char *link);
