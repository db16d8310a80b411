/* `kerncache run --record`. */
#pragma once

/*
 * Forks. The child returns 0, with recording on, to become the job. The parent keeps the manifest
 * up to date and then ends as the job did, so it returns only an error from before the fork.
 */
int kc_cli_record(const char *manifest);
