#include "common/base/map.h"

#include <sys/random.h>

#include "common/base/error.h"

/* Keys come from users. A secret seed keeps them from choosing keys that collide. */
static uint64_t seed[2] = {0x9e3779b97f4a7c15, 0xc2b2ae3d27d4eb4f};

__attribute__((constructor)) static void draw_seed(void)
{
    uint64_t drawn[2];
    if (getrandom(drawn, sizeof(drawn), GRND_NONBLOCK) == sizeof(drawn))
        memcpy(seed, drawn, sizeof(seed));
}

static uint64_t absorb(uint64_t state, const uint64_t words[2])
{
    __uint128_t product = (__uint128_t)(words[0] ^ state) * (words[1] ^ seed[1]);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_key(struct kc_span key)
{
    uint64_t state = seed[0] + key.size;
    uint64_t words[2] = {0};
    if (key.size < sizeof(words)) {
        memcpy(words, key.data, key.size);
    } else {
        size_t last = key.size - sizeof(words);
        for (size_t at = 0; at < last; at += sizeof(words)) {
            memcpy(words, key.data + at, sizeof(words));
            state = absorb(state, words);
        }
        memcpy(words, key.data + last, sizeof(words));
    }
    return absorb(absorb(state, words), (uint64_t[2]){0});
}

/* The slot that holds the key, or the free one where it belongs. */
static struct kc_map_slot *find_slot(const struct kc_map *map, struct kc_span key, uint64_t hash)
{
    for (size_t at = hash;; at++) {
        struct kc_map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->value || (slot->hash == hash && kc_span_equal(slot->key, key)))
            return slot;
    }
}

void kc_map_deinit(struct kc_map *map)
{
    free(map->slots);
    *map = (struct kc_map){0};
}

void kc_map_free_values(struct kc_map *map)
{
    for (size_t at = 0; at < map->capacity; at++)
        free(map->slots[at].value);
    kc_map_deinit(map);
}

int kc_map_reserve(struct kc_map *map, size_t count)
{
    size_t capacity = KC_MAX(map->capacity, (size_t)8);
    while (count > capacity / 4 * 3)
        capacity *= 2;
    if (capacity == map->capacity)
        return 0;

    struct kc_map grown = {calloc(capacity, sizeof(*grown.slots)), capacity, map->count};
    if (!grown.slots)
        return kc_fail_memory();
    for (size_t at = 0; at < map->capacity; at++) {
        const struct kc_map_slot *slot = &map->slots[at];
        if (slot->value)
            *find_slot(&grown, slot->key, slot->hash) = *slot;
    }
    free(map->slots);
    *map = grown;
    return 0;
}

void *kc_map_get(const struct kc_map *map, struct kc_span key)
{
    return map->count > 0 ? find_slot(map, key, hash_key(key))->value : NULL;
}

int kc_map_put(struct kc_map *map, struct kc_span key, void *value)
{
    int rc = kc_map_reserve(map, map->count + 1);
    if (rc < 0)
        return rc;
    uint64_t hash = hash_key(key);
    struct kc_map_slot *slot = find_slot(map, key, hash);
    map->count += !slot->value;
    *slot = (struct kc_map_slot){hash, key, value};
    return 0;
}

void *kc_map_add(struct kc_map *map, struct kc_span key, size_t size, size_t key_offset)
{
    KC_CLEANUP(kc_freep) char *value = calloc(1, size + key.size + 1);
    if (!value)
        return NULL;
    memcpy(value + key_offset, key.data, key.size);
    return kc_map_put(map, KC_SPAN(value + key_offset, key.size), value) < 0 ? NULL
                                                                             : KC_TAKE(value);
}

void kc_map_remove(struct kc_map *map, struct kc_span key)
{
    struct kc_map_slot *slot = map->count > 0 ? find_slot(map, key, hash_key(key)) : NULL;
    if (!slot || !slot->value)
        return;

    /* Close the gap with later keys that had to probe past it, so that no tombstone is needed. */
    size_t mask = map->capacity - 1;
    size_t gap = (size_t)(slot - map->slots);
    for (size_t at = (gap + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - map->slots[at].hash) & mask) >= ((at - gap) & mask)) {
            map->slots[gap] = map->slots[at];
            gap = at;
        }
    }
    map->slots[gap].value = NULL;
    map->count--;
}
