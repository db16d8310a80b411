/* Warming a job's manifest beside the job, for `kerncache run --record`. */
#pragma once

#define KC_PREFETCH_ON_IDLE_CORES (-1)

/*
 * Starts a process that fetches and builds the entries, `jobs` at a time, unless another `run` of
 * this user on this node has one for the manifest. It shares no descriptor with this process,
 * writes only in a folder of its own, and ends when this process does. Nothing depends on it, so a
 * failure is not reported.
 */
void kc_prefetch_start(const char *manifest, int jobs);
