/* A hash table from 64-bit keys to pointers, with a look-up cheap enough for every event. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    void *value; /* NULL in a free slot */
};

/* Zero is an empty map. It does not own its values. */
struct map {
    struct map_entry *entries;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

static inline size_t map_home(const struct map *map, uint64_t key)
{
    return (size_t)((key * 0x9e3779b97f4a7c15ULL) >> 32) & (map->capacity - 1);
}

static inline void *map_get(const struct map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    size_t slot = map_home(map, key);
    while (map->entries[slot].value && map->entries[slot].key != key)
        slot = (slot + 1) & (map->capacity - 1);
    return map->entries[slot].value;
}

/* Adds or replaces. The value must not be NULL. False when there is no memory. */
bool map_put(struct map *map, uint64_t key, void *value);

/* Returns the value that was removed, or NULL. */
void *map_remove(struct map *map, uint64_t key);

/* The value for the key; where there is none, adds `size` zeroed bytes. NULL without memory. */
void *map_get_or_allocate(struct map *map, uint64_t key, size_t size);

void map_clear(struct map *map);
void map_deinit(struct map *map);

/* Like map_deinit, and passes every value to free(). */
void map_deinit_and_free(struct map *map);

/* The map must not change during the loop. */
#define MAP_FOR_EACH(entry, map)                                                                   \
    for (struct map_entry * (entry) = map_next(map, NULL); (entry); (entry) = map_next(map, entry))

struct map_entry *map_next(const struct map *map, const struct map_entry *previous);
