/* Each mode prints its figures as one JSON object, times in microseconds. Any failure ends it. */
#pragma once

#include <stdio.h>

#include "common/base/buffer.h"
#include "kerncache.h"

typedef void mode_fn(char **arguments);
mode_fn time_hit, time_stamps, time_throughput, time_load, fill_store, time_entries, hold_clients,
    flood_builds, repeat_hits;

double now_us(void);
void check(int rc);
unsigned long number_of(const char *text);

/* Sorts the samples. */
double median(double *samples, size_t count);

/* `words` are a file and its options, ended by NULL. The source is read once, now. */
struct kc_request *request_for(char **words);

/* Compiles, and ends the program unless it was a hit. */
void hit(const struct kc_request *request);
void warm_up(const struct kc_request *request);

/* Makes a hit, and returns its file calls. `paths` gets what it looked at, as PATH fields. */
size_t observe_hit(const struct kc_request *request, struct kc_buffer *paths);
