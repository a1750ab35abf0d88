/* Where an event's slots lie in a payload, for the emitter, the filter and the decoder. */
#include "probe/program/set.h"
#include "probe/program/wire.h"

#define PAYLOAD ((int32_t)offsetof(struct workspace, payload))

static const struct field duration_field = {"dur", KIND_UNSIGNED, DISPLAY_DURATION};

static bool extend_type(struct event_type *type, const struct probe_event *event, uint32_t count,
                        bool is_return, struct arena *arena)
{
    struct field *fields = arena_allocate(arena, (count + 1) * sizeof *fields);
    if (!fields)
        return false;
    for (uint32_t i = 0; i < count; i++)
        fields[i] = event->type.fields[i];
    fields[count] = duration_field;
    *type = event->type;
    type->fields = fields;
    type->field_count = count + is_return;
    return true;
}

static bool has_items(const struct shape *shape)
{
    return shape->kind == SHAPE_STRUCT || shape->kind == SHAPE_ARRAY;
}

static void mark_slots(const struct shape *shape, bool *slots)
{
    for (uint32_t i = 0; has_items(shape) && i < shape->count; i++)
        mark_slots(&shape->items[i], slots);
    slots[shape->slot] = true;
}

struct error *payload_layout_create(struct probe_set *set, const struct probe *probe,
                                    const struct probe_event *event, struct payload_layout **result)
{
    struct arena *arena = &set->arena;
    bool is_return = probe->spec.is_return;
    if (is_return && event_type_field(&event->type, duration_field.name) >= 0)
        return error_usage("'%s': a return probe has a field 'dur' of its own, the call's "
                           "duration\nfor the variable of that name, write (dur)",
                           probe->spec.text);
    struct payload_layout *layout = *result = arena_allocate(arena, sizeof *layout);
    uint32_t *offsets = arena_allocate(arena, (event->slot_count + 1) * sizeof *offsets);
    bool *needs = arena_allocate(arena, event->slot_count + 1);
    if (!layout || !offsets || !needs)
        return error_no_memory();
    *layout = (struct payload_layout){probe, event, .offsets = offsets, .filter_needs = needs};
    if (!extend_type(&layout->type, event, event->type.field_count, is_return, arena) ||
        !extend_type(&layout->filter_type, event, event->all_field_count, is_return, arena))
        return error_no_memory();

    /* The duration is one more slot. A string has a spare byte, by which a longer one is known. */
    uint32_t size = ALIGN_UP(event->slot_count + is_return, 8);
    for (uint32_t i = 0; i < event->slot_count; i++) {
        offsets[i] = size;
        size += ALIGN_UP(event->slots[i].size + event->slots[i].is_string, 8);
    }
    offsets[event->slot_count] = size;
    layout->size = size + (is_return ? sizeof(uint64_t) : 0);
    set->payload_size = MAX(set->payload_size, layout->size);

    for (uint32_t i = 0; probe->filter && i < event->all_field_count; i++)
        if (filter_uses_field(probe->filter, &layout->filter_type, i))
            mark_slots(&event->shapes[i], needs);
    layout->wants_stack = probe->goroutine_use ? probe->goroutine_use & GOROUTINE_USE_NEEDS_STACK
                                               : set->wants_stack(set->context, event->type.name);
    return NULL;
}

bool site_uses(const struct probe_site *site, enum operation_code code)
{
    for (uint32_t i = 0; i < site->layout->event->slot_count; i++) {
        struct operations operations = site->site->fetches[i].operations;
        for (size_t j = 0; j < operations.count; j++)
            if (operations.items[j].code == code)
                return true;
    }
    return false;
}

static struct field_place place_of_leaf(const struct probe_site *site, const struct shape *shape)
{
    if (shape->kind == SHAPE_NOTHING || site_lacks(site->site, shape))
        return (struct field_place){true, .size = 8, .has_state = true,
                                    .state_offset = offsetof(struct workspace, unknown)};
    struct field_place place = {
        .offset = PAYLOAD + (int32_t)(site->layout->offsets[shape->slot] + shape->bit_offset / 8),
        .size = shape->bit_size / 8,
        .has_state = true,
        .state_offset = PAYLOAD + shape->slot,
    };
    switch (shape->kind) {
    case SHAPE_STRING:
        place.size = site->layout->event->slots[shape->slot].size;
        place.is_known = true;
        break;
    case SHAPE_TEXT:
    case SHAPE_BYTES:
        place.is_known = !shape->truncated;
        break;
    case SHAPE_FLOAT:
        place.is_known = place.size == sizeof(float) || place.size == sizeof(double);
        break;
    default:
        place.size = sizeof(uint64_t);
        place.bit_offset = shape->bit_offset % 8;
        place.bit_width = (uint8_t)shape->bit_size;
        place.is_unsigned = shape->kind == SHAPE_UNSIGNED;
        place.is_known = place.bit_offset + shape->bit_size <= 64;
    }
    return place;
}

/* Structs and arrays are put at 0, so that every place counts from the start of the workspace. */
static struct field_place *place_all(const struct probe_site *site, const struct shape *shapes,
                                     uint32_t count, struct arena *arena)
{
    struct field_place *places = arena_allocate(arena, (count + 1) * sizeof *places);
    for (uint32_t i = 0; places && i < count; i++) {
        if (shapes[i].variant.bit_size) {
            places[i] = (struct field_place){.is_known = false};
            continue;
        }
        if (!has_items(&shapes[i])) {
            places[i] = place_of_leaf(site, &shapes[i]);
            continue;
        }
        places[i] = (struct field_place){true, .count = shapes[i].count, .has_state = true,
                                         .state_offset = PAYLOAD + shapes[i].slot};
        places[i].members = place_all(site, shapes[i].items, shapes[i].count, arena);
        if (!places[i].members)
            return NULL;
    }
    return places;
}

const struct field_place *site_places(const struct probe_site *site, int base, struct arena *arena)
{
    const struct probe_event *event = site->layout->event;
    struct field_place *places = place_all(site, event->shapes, event->all_field_count, arena);
    if (!places)
        return NULL;
    places[event->all_field_count] = (struct field_place){
        .is_known = true,
        .offset = PAYLOAD + (int32_t)site->layout->offsets[event->slot_count],
        .size = sizeof(uint64_t),
        .has_state = true,
        .state_offset = PAYLOAD + (int32_t)event->slot_count,
    };
    for (uint32_t i = 0; i <= event->all_field_count; i++)
        places[i].base = (uint8_t)base;
    return places;
}
