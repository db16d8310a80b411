#include "common/base/checksum.h"

/* One to one in each argument, so a change to a single word always shows. */
static uint64_t absorb(uint64_t sum, uint64_t word)
{
    word *= UINT64_C(0xc2b2ae3d27d4eb4f);
    sum = (sum + (word ^ word >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
    return sum ^ sum >> 32;
}

void kc_checksum_add(uint64_t *checksum, struct kc_span bytes)
{
    uint64_t sum = absorb(*checksum, bytes.size);
    uint64_t word;
    size_t at = 0;
    for (; bytes.size - at >= sizeof(word); at += sizeof(word)) {
        memcpy(&word, bytes.data + at, sizeof(word));
        sum = absorb(sum, word);
    }
    for (word = 0; at < bytes.size; at++)
        word |= (uint64_t)(unsigned char)bytes.data[at] << at % sizeof(word) * 8;
    *checksum = absorb(sum, word);
}

int kc_checksum_add_chunk(void *checksum, struct kc_span chunk)
{
    kc_checksum_add(checksum, chunk);
    return 0;
}

uint64_t kc_checksum_of_item(size_t index, struct kc_span bytes)
{
    uint64_t checksum = absorb(0, index);
    kc_checksum_add(&checksum, bytes);
    return checksum;
}
