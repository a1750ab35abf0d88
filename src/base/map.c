#include "base/map.h"

#include <stdlib.h>
#include <string.h>

static struct map_entry *find_slot(const struct map *map, uint64_t key)
{
    size_t slot = map_home(map, key);
    while (map->entries[slot].value && map->entries[slot].key != key)
        slot = (slot + 1) & (map->capacity - 1);
    return &map->entries[slot];
}

static bool grow(struct map *map)
{
    struct map larger = {.capacity = map->capacity ? map->capacity * 2 : 16, .count = map->count};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    MAP_FOR_EACH (entry, map)
        *find_slot(&larger, entry->key) = *entry;
    free(map->entries);
    *map = larger;
    return true;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
    if (map->count * 2 >= map->capacity && !grow(map))
        return false;
    struct map_entry *entry = find_slot(map, key);
    map->count += !entry->value;
    *entry = (struct map_entry){key, value};
    return true;
}

void *map_get_or_allocate(struct map *map, uint64_t key, size_t size)
{
    void *value = map_get(map, key);
    if (value)
        return value;
    value = calloc(1, size);
    if (value && !map_put(map, key, value)) {
        free(value);
        return NULL;
    }
    return value;
}

void *map_remove(struct map *map, uint64_t key)
{
    if (!map->count)
        return NULL;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(find_slot(map, key) - map->entries);
    void *value = map->entries[hole].value;
    if (!value)
        return NULL;
    /* Close the hole with later entries whose probe sequence passes through it. */
    for (size_t slot = (hole + 1) & mask; map->entries[slot].value; slot = (slot + 1) & mask) {
        if (((slot - map_home(map, map->entries[slot].key)) & mask) >= ((slot - hole) & mask)) {
            map->entries[hole] = map->entries[slot];
            hole = slot;
        }
    }
    map->entries[hole].value = NULL;
    map->count--;
    return value;
}

struct map_entry *map_next(const struct map *map, const struct map_entry *previous)
{
    size_t slot = previous ? (size_t)(previous - map->entries) + 1 : 0;
    for (; slot < map->capacity; slot++)
        if (map->entries[slot].value)
            return &map->entries[slot];
    return NULL;
}

void map_clear(struct map *map)
{
    if (map->count)
        memset(map->entries, 0, map->capacity * sizeof *map->entries);
    map->count = 0;
}

void map_deinit(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}

void map_deinit_and_free(struct map *map)
{
    MAP_FOR_EACH (entry, map)
        free(entry->value);
    map_deinit(map);
}
