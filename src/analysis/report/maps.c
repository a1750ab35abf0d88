#include "analysis/report/maps.h"

#include <xxhash.h>

#include "base/text.h"
#include "model/bpf_maps.h"
#include "model/value_copy.h"

static const char *object_of(const struct event_type *type)
{
    return attribute_find(type->attributes, type->attribute_count, ATTRIBUTE_BPF_OBJECT);
}

enum map_part map_part_of(const struct event_type *type)
{
    const struct field *fields = type->fields;
    if (!object_of(type))
        return PART_OF_NO_MAP;
    if (starts_with(type->name, MAP_ENTRY_PREFIX) && type->field_count >= 2)
        return PART_ENTRY;
    if (starts_with(type->name, GLOBAL_PREFIX) && type->field_count == 1)
        return PART_GLOBAL;
    return !strcmp(type->name, EVENT_MAP) && type->field_count >= MAP_FIELD_COUNT &&
                   fields[MAP_NAME].kind == KIND_STRING && fields[MAP_KIND].kind == KIND_STRING
               ? PART_ANNOUNCEMENT
               : PART_OF_NO_MAP;
}

static struct value text_or_nothing(struct value value)
{
    return value_exists(&value) && value.length ? value : value_text("");
}

static struct kept_map *find_map(struct kept_maps *maps, const struct event *event,
                                 struct value name)
{
    const char *object = object_of(event->type);
    uint64_t key =
        XXH3_64bits_withSeed(name.data, name.length,
                             XXH3_64bits_withSeed(object, strlen(object), (uintptr_t)event->host));
    struct kept_map *map = map_get(&maps->by_name, key);
    if (map)
        return map;
    map = arena_allocate(&maps->arena, sizeof *map);
    if (!map || !ARRAY_PUSH(&maps->rows, map))
        return NULL;
    *map = (struct kept_map){event->host, object, arena_copy(&maps->arena, name.data, name.length),
                             .ts = event->ts};
    return map->name && map_put(&maps->by_name, key, map) ? map : NULL;
}

static bool begin_anew(struct kept_map *map, uint64_t ts, struct value kind, uint64_t entries,
                       uint64_t max_entries)
{
    arena_reset(&map->arena);
    map->entries.count = map->seen = 0;
    map->announced = entries;
    map->ts = ts;
    map->max_entries = max_entries;
    map->kind = arena_copy(&map->arena, kind.data, kind.length);
    map->is_array = map->kind && strstr(map->kind, "array");
    return map->kind;
}

bool kept_maps_add(struct kept_maps *maps, enum map_part part, const struct event *event,
                   bool is_chosen)
{
    const struct event_type *type = event->type;
    const struct value *values = event->values;
    struct kept_map *map =
        find_map(maps, event,
                 part == PART_ANNOUNCEMENT ? text_or_nothing(values[MAP_NAME])
                                           : value_text(strchr(type->name, ':') + 1));
    if (!map)
        return false;
    map->is_global = part == PART_GLOBAL;
    if (part == PART_ANNOUNCEMENT)
        return begin_anew(map, event->ts, text_or_nothing(values[MAP_KIND]), values[MAP_ENTRIES].u,
                          values[MAP_MAX_ENTRIES].u);
    if (map->is_global && !begin_anew(map, event->ts, value_text("global"), 1, 1))
        return false;
    map->seen++;
    if (!is_chosen)
        return true;
    struct kept_entry entry = {type,
                               values_copy(&map->arena, type->fields, values, type->field_count)};
    return entry.values && ARRAY_PUSH(&map->entries, entry);
}

/* Numbers by size, text by its bytes, and a struct by its members in turn. */
static int compare_values(const struct field *field, const struct value *left,
                          const struct value *right)
{
    if (!value_exists(left) || !value_exists(right))
        return value_exists(left) - value_exists(right);
    size_t shared = field->kind == KIND_STRUCT ? field->count : MIN(left->length, right->length);
    int order = 0;
    switch (field->kind) {
    case KIND_SIGNED:
    case KIND_ENUM:
        return (left->i > right->i) - (left->i < right->i);
    case KIND_FLOAT:
        return (left->f > right->f) - (left->f < right->f);
    case KIND_STRING:
    case KIND_BYTES:
        order = memcmp(left->data, right->data, shared);
        break;
    case KIND_STRUCT:
    case KIND_SEQUENCE:
        for (size_t i = 0; !order && i < shared; i++)
            order = compare_values(&field->members[field->kind == KIND_STRUCT ? i : 0],
                                   &left->items[i], &right->items[i]);
        break;
    default:
        return (left->u > right->u) - (left->u < right->u);
    }
    return order ?: (left->length > right->length) - (left->length < right->length);
}

static int compare_entries(const void *left_pointer, const void *right_pointer)
{
    const struct kept_entry *left = left_pointer, *right = right_pointer;
    if (left->type != right->type)
        return (uintptr_t)left->type < (uintptr_t)right->type ? -1 : 1;
    const struct field *fields = left->type->fields;
    size_t value = left->type->field_count > 1;
    return compare_values(&fields[value], &right->values[value], &left->values[value])
               ?: compare_values(fields, left->values, right->values);
}

void kept_maps_sort(struct kept_maps *maps)
{
    for (size_t i = 0; i < maps->rows.count; i++) {
        struct kept_map *map = maps->rows.items[i];
        if (!map->is_array && map->entries.count)
            qsort(map->entries.items, map->entries.count, sizeof *map->entries.items,
                  compare_entries);
    }
}

void kept_maps_deinit(struct kept_maps *maps)
{
    for (size_t i = 0; i < maps->rows.count; i++) {
        free(maps->rows.items[i]->entries.items);
        arena_deinit(&maps->rows.items[i]->arena);
    }
    free(maps->rows.items);
    map_deinit(&maps->by_name);
    arena_deinit(&maps->arena);
}
