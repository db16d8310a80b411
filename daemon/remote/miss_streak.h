/*
 * When not to wait for the tier. In a cold job, a far tier's answers take as long as the short
 * builds that follow them. So after slow misses in a row, a build starts beside its question. That
 * costs a second build if the tier has the entry after all, or another node has the lease.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed has seen nothing. */
struct kc_miss_streak {
    unsigned misses;
    unsigned wrong_guesses; /* each doubles the misses that it takes */
    uint64_t latest_ms;
};

bool kc_miss_streak_is_long(const struct kc_miss_streak *streak, uint64_t now_ms);

/* Takes the answer to a question of `asked_ms`. A miss is one that gave this node the lease. */
void kc_miss_streak_add(struct kc_miss_streak *streak, bool is_miss, uint64_t asked_ms,
                        uint64_t now_ms);
