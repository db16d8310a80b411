/* What stays of `kerncache run` beside the job, for --record and --summary. */
#pragma once

#include <stdbool.h>

/*
 * Returns only in a child, which is to become the job, or with an error. This process waits for the
 * job, keeps the manifest (which may be NULL) up to date, prints the summary, and ends as the job
 * did, unless that was well and a recheck has found a difference.
 */
int kc_cli_supervise(const char *manifest, bool wants_summary, bool rechecks);
