/* A progress bar on standard error, drawn only if that is a terminal. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct kc_progress {
    size_t done;
    size_t total;
    size_t failed;
    uint64_t started_ms;
    const char *activity;
};

void kc_progress_draw(const struct kc_progress *progress);
void kc_progress_erase(void);
