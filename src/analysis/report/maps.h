/* The latest contents of the maps and globals of users' BPF objects: see model/bpf_maps.h. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/event.h"

enum map_part {
    PART_OF_NO_MAP,
    PART_ANNOUNCEMENT,
    PART_ENTRY,
    PART_GLOBAL,
};

enum map_part map_part_of(const struct event_type *type);

struct kept_entry {
    const struct event_type *type;
    const struct value *values;
};

/* A global is of the kind "global", and has one entry, with no key. */
struct kept_map {
    const struct host *host;
    const char *object, *name, *kind;
    bool is_global, is_array;
    uint64_t ts, max_entries;
    uint64_t announced, seen; /* entries, also those that a filter leaves out */
    ARRAY(struct kept_entry) entries;
    struct arena arena; /* of the entries and the kind */
};

/* Not so in a trace that is cut short, or in one of the files of a rotation. */
static inline bool kept_map_is_whole(const struct kept_map *map)
{
    return map->kind && map->seen == map->announced;
}

/* Zero is empty. */
struct kept_maps {
    ARRAY(struct kept_map *) rows;
    struct map by_name;
    struct arena arena;
};

/* False without memory. */
bool kept_maps_add(struct kept_maps *maps, enum map_part part, const struct event *event,
                   bool is_chosen);

/* An array stays in the order of its keys. Of another map, the largest values come first. */
void kept_maps_sort(struct kept_maps *maps);

void kept_maps_deinit(struct kept_maps *maps);
