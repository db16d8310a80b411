/* A hash table from bytes to pointers. Keys are borrowed. Zeroed is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/span.h"

struct kc_map_slot {
    uint64_t hash;
    struct kc_span key;
    void *value; /* NULL in a free slot */
};

struct kc_map {
    struct kc_map_slot *slots;
    size_t capacity;
    size_t count;
};

void kc_map_deinit(struct kc_map *map);

/* As kc_map_deinit(), after passing each value to free(). */
void kc_map_free_values(struct kc_map *map);

/* Makes room for `count` keys in all, so that adding them neither fails nor rehashes. */
int kc_map_reserve(struct kc_map *map, size_t count);

void *kc_map_get(const struct kc_map *map, struct kc_span key);

/* Replaces both key and value if the key is there already. `value` is not NULL. */
int kc_map_put(struct kc_map *map, struct kc_span key, void *value);

/*
 * Adds a zeroed `type` under a key that is not there yet, and gives it, or NULL. Its last member,
 * `char key_member[]`, gets a copy of the key and a NUL. It is for kc_map_free_values().
 */
#define KC_MAP_ADD(map, key, type, key_member)                                                     \
    ((type *)kc_map_add(map, key, sizeof(type), offsetof(type, key_member)))
void *kc_map_add(struct kc_map *map, struct kc_span key, size_t size, size_t key_offset);

void kc_map_remove(struct kc_map *map, struct kc_span key);

/* The body must not add or remove keys. */
#define KC_MAP_EACH(item, map, type)                                                               \
    for (size_t item##_index = 0; item##_index < (map)->capacity; item##_index++)                  \
        for (__typeof__(type) *item = (map)->slots[item##_index].value; item; (item) = NULL)
