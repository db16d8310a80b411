/* Sizes and times as people write them. */
#pragma once

#include <stdint.h>

/* "512", "64K", "1.5G", "10Gi", "10 GiB": powers of 1024, in either case. */
int kc_parse_bytes(uint64_t *out, const char *text);

/* "250ms", "30s", "10m", "48h", "7d", "1h30m". A bare number counts seconds. */
int kc_parse_ms(uint64_t *out, const char *text);

int kc_parse_count(uint64_t *out, const char *text);

/* Returned by value, to be used within one expression: kc_format_bytes(size).text */
struct kc_quantity {
    char text[32];
};

struct kc_quantity kc_format_bytes(uint64_t bytes);
struct kc_quantity kc_format_ms(uint64_t ms);
