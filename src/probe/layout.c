#include "probe/layout.h"

enum {
    INNER_STRINGS_MAX = 16, /* with more in one field, all are shown as pointers */
    NESTING_MAX = 32,
};

static const char reason_too_far[] = "it lies beyond the first 1024 bytes: name the member itself";

/* One field in the making. */
struct layout_builder {
    struct site_layout *layout;
    struct lowering *lowering;
    struct evaluated_object whole;
    uint16_t slot;
    uint32_t slot_size;
};

/* A member or element of the whole. */
struct layout_part {
    struct ctype *type;
    uint64_t bit_offset;
    uint32_t bit_size;
    unsigned depth;
    bool follows_strings;
    bool is_unplaced;
};

static struct error *too_large(const char *what, int limit)
{
    return error_usage("the probe is too large: it reads more than %d %s at a time\n"
                       "name the members that you need, or split it into several probes",
                       limit, what);
}

/* With a reason, or a list that overflowed, the slot is one gap. */
static struct error *add_slot(struct layout_builder *builder, struct slot slot,
                              const struct operation_list *list, gap_list *gaps, const char *reason)
{
    struct site_layout *layout = builder->layout;
    struct arena *arena = &builder->lowering->scratch;
    if (layout->slot_count == EVENT_SLOTS_MAX)
        return too_large("values", EVENT_SLOTS_MAX);
    if ((layout->bytes += slot.size) > EVENT_BYTES_MAX)
        return too_large("bytes", EVENT_BYTES_MAX);
    slot.at_entry = builder->whole.moment == MOMENT_ENTRY;
    layout->slots[layout->slot_count] = slot;
    struct fetch *fetch = &layout->fetches[layout->slot_count++];
    if (reason || list->overflowed) {
        struct slot_gap all = {0, UINT32_MAX, reason ? reason : reason_too_involved};
        *fetch = (struct fetch){.gaps = arena_copy(arena, &all, sizeof all), .gap_count = 1};
        return fetch->gaps ? NULL : error_no_memory();
    }
    *fetch = (struct fetch){0};
    if (gaps && gaps->count) {
        fetch->gap_count = gaps->count;
        if (!(fetch->gaps = arena_copy(arena, gaps->items, gaps->count * sizeof *gaps->items)))
            return error_no_memory();
    }
    return operations_copy(operation_list_view(list), arena, &fetch->operations)
               ? NULL
               : error_no_memory();
}

static bool is_string(const struct ctype *type)
{
    return type->kind == CTYPE_POINTER && type->target->is_char;
}

/* The object is a pointer to characters, or an array of them without a length. */
static struct error *add_string(struct layout_builder *builder, struct evaluated_object object,
                                uint32_t size, struct field *field, struct shape *shape)
{
    if (object.type->kind == CTYPE_POINTER)
        TRY(object_dereference(builder->lowering, &object));
    struct operation_list list = {0};
    const char *reason = object_push_address(&object, &list);
    EMIT(&list, OP_STRING);
    field->kind = KIND_STRING;
    *shape = (struct shape){SHAPE_STRING, .slot = (uint16_t)builder->layout->slot_count,
                            .bit_size = size * 8};
    return add_slot(builder, (struct slot){size, true}, &list, NULL, reason);
}

static uint64_t count_strings(struct ctype *type, unsigned depth, size_t *steps)
{
    if (depth == NESTING_MAX || ++*steps > EVENT_VALUES_MAX)
        return INNER_STRINGS_MAX + 1;
    ctype_complete(type);
    if (type->kind == CTYPE_ARRAY)
        return MIN(type->count, (uint64_t)ARRAY_ELEMENTS_MAX) *
               MIN(count_strings(type->target, depth + 1, steps), (uint64_t)INNER_STRINGS_MAX + 1);
    uint64_t count = is_string(type);
    for (size_t i = 0; type->kind == CTYPE_STRUCT && i < type->count; i++)
        count += count_strings(type->members[i].type, depth + 1, steps);
    return count;
}

static struct error *build(struct layout_builder *builder, struct layout_part part,
                           struct field *field, struct shape *shape);

struct member_list {
    ARRAY(struct field) fields;
    ARRAY(struct shape) shapes;
};

static void members_deinit(struct member_list *members)
{
    free(members->fields.items);
    free(members->shapes.items);
}

/* The members of an anonymous struct or union are shown as those of the one that holds it. */
static struct error *collect_members(struct layout_builder *builder, struct layout_part outer,
                                     unsigned nesting, struct member_list *members)
{
    for (size_t i = 0; i < outer.type->count && nesting < NESTING_MAX; i++) {
        const struct ctype_member *member = &outer.type->members[i];
        struct layout_part part = {member->type,
                                   outer.bit_offset + member->bit_offset,
                                   member->bit_size,
                                   outer.depth,
                                   outer.follows_strings && outer.type->kind != CTYPE_UNION &&
                                       !member->variant.bit_size,
                                   outer.is_unplaced || member->is_unplaced};
        ctype_complete(part.type);
        if (++builder->layout->value_count > EVENT_VALUES_MAX)
            return too_large("members and elements", EVENT_VALUES_MAX);
        if (!member->name && ctype_has_members(part.type))
            TRY(collect_members(builder, part, nesting + 1, members));
        if (!member->name || (member->is_base && !part.type->count))
            continue;
        struct field field = {member->name};
        struct shape shape;
        part.depth++;
        TRY(build(builder, part, &field, &shape));
        shape.variant = member->variant;
        shape.variant.bit_offset += member->variant.bit_size ? (uint32_t)outer.bit_offset : 0;
        if (!ARRAY_PUSH(&members->fields, field) || !ARRAY_PUSH(&members->shapes, shape))
            return error_no_memory();
    }
    return NULL;
}

static struct error *build_struct(struct layout_builder *builder, struct layout_part part,
                                  struct field *field, struct shape *shape)
{
    CLEANUP(members_deinit) struct member_list members = {0};
    struct arena *arena = &builder->lowering->scratch;
    TRY(collect_members(builder, part, 0, &members));
    field->kind = KIND_STRUCT;
    shape->kind = SHAPE_STRUCT;
    field->count = shape->count = (uint32_t)members.fields.count;
    if (!field->count)
        return NULL;
    field->members = arena_copy(arena, members.fields.items, field->count * sizeof *field);
    shape->items = arena_copy(arena, members.shapes.items, shape->count * sizeof *shape);
    return field->members && shape->items ? NULL : error_no_memory();
}

static struct error *build_array(struct layout_builder *builder, struct layout_part part,
                                 struct field *field, struct shape *shape)
{
    struct ctype *type = part.type;
    ctype_complete(type->target);
    uint64_t start = part.bit_offset / 8, each = type->target->size;
    uint64_t room = start < builder->slot_size && each ? (builder->slot_size - start) / each : 0;
    uint64_t count = MIN(type->count, room);
    if (!count)
        return NULL;
    if (type->target->is_char) {
        field->kind = KIND_STRING;
        shape->kind = SHAPE_TEXT;
        shape->bit_size = (uint32_t)count * 8;
        shape->truncated = count < type->count;
        return NULL;
    }
    count = MIN(count, (uint64_t)ARRAY_ELEMENTS_MAX);
    struct field *element = arena_allocate(&builder->lowering->scratch, sizeof *element);
    struct shape *items = arena_allocate(&builder->lowering->scratch, count * sizeof *items);
    if (!element || !items)
        return error_no_memory();
    if ((builder->layout->value_count += count) > EVENT_VALUES_MAX)
        return too_large("members and elements", EVENT_VALUES_MAX);
    part.type = type->target;
    part.depth++;
    for (uint64_t i = 0; i < count; i++, part.bit_offset += each * 8) {
        *element = (struct field){""};
        TRY(build(builder, part, element, &items[i]));
    }
    *field = (struct field){field->name, KIND_SEQUENCE, ELEMENT(*element)};
    *shape = (struct shape){SHAPE_ARRAY, count < type->count, builder->slot,
                            .count = (uint32_t)count, .items = items};
    return NULL;
}

static void build_number(const struct ctype *type, struct field *field, struct shape *shape)
{
    shape->kind = type->is_signed ? SHAPE_SIGNED : SHAPE_UNSIGNED;
    field->kind = type->is_signed ? KIND_SIGNED : KIND_UNSIGNED;
    if (type->kind == CTYPE_BOOL) {
        field->kind = KIND_BOOL;
    } else if (type->kind == CTYPE_ENUM && type->count) {
        *field = (struct field){field->name, KIND_ENUM, .count = (uint32_t)type->count,
                                .labels = type->labels};
    } else if (type->kind == CTYPE_POINTER || type->kind == CTYPE_REFERENCE) {
        field->display = DISPLAY_POINTER;
    } else if (type->kind == CTYPE_FLOAT) {
        shape->kind = SHAPE_FLOAT;
        shape->bit_size = type->is_x87 ? 80 : shape->bit_size;
        field->kind = KIND_FLOAT;
        field->display = type->size == 4 ? DISPLAY_SINGLE : DISPLAY_PLAIN;
    }
}

static bool is_number(const struct ctype *type)
{
    return ctype_is_word(type) ||
           (type->kind == CTYPE_FLOAT && (type->size == 4 || type->size == 8 || type->size == 16));
}

static struct error *build(struct layout_builder *builder, struct layout_part part,
                           struct field *field, struct shape *shape)
{
    struct ctype *type = part.type;
    *shape = (struct shape){SHAPE_NOTHING, .slot = builder->slot};
    if (part.is_unplaced || part.bit_offset > INT32_MAX || type->is_declaration)
        return NULL;
    shape->bit_offset = (uint32_t)part.bit_offset;
    if (is_string(type) && part.follows_strings) {
        struct evaluated_object pointer = builder->whole;
        pointer.type = type;
        pointer.bit_offset += part.bit_offset;
        return add_string(builder, pointer, INNER_STRING_BYTES, field, shape);
    }
    if (is_number(type) && part.bit_size <= 64) {
        shape->bit_size = part.bit_size ? part.bit_size : (uint32_t)type->size * 8;
        build_number(type, field, shape);
        return NULL;
    }
    if (part.depth + 1 >= FIELD_DEPTH_MAX || part.bit_size)
        return NULL;
    if (ctype_has_members(type))
        return build_struct(builder, part, field, shape);
    return type->kind == CTYPE_ARRAY ? build_array(builder, part, field, shape) : NULL;
}

static const char *why_unshowable(const struct ctype *type)
{
    if (type->is_declaration)
        return "the debug information declares its type but does not define it";
    if (type->kind == CTYPE_ARRAY && !type->size)
        return "its length is not fixed: give an index";
    if (type->kind == CTYPE_ARRAY && type->target->size > SLOT_BYTES_MAX)
        return "its elements are too large: give an index";
    if (is_number(type) || type->kind == CTYPE_ARRAY || ctype_has_members(type))
        return NULL;
    return "its type has no value that can be shown";
}

static uint32_t size_to_fetch(const struct ctype *type)
{
    uint64_t size = MIN(type->size, (uint64_t)SLOT_BYTES_MAX);
    if (type->kind == CTYPE_ARRAY && !type->target->is_char)
        size = MIN(size, type->target->size * ARRAY_ELEMENTS_MAX);
    return why_unshowable(type) ? 1 : (uint32_t)MAX(size, UINT64_C(1));
}

static struct error *fetch_whole(struct layout_builder *builder)
{
    const struct evaluated_object *whole = &builder->whole;
    struct operation_list list = {0};
    gap_list gaps = {0};
    const char *reason = why_unshowable(whole->type);
    bool stored = true;
    if (!reason && whole->type->size <= 8 && is_number(whole->type)) {
        reason = object_push_value(whole, &list);
        EMIT(&list, OP_STORE, (uint16_t)builder->slot_size);
    } else if (!reason && whole->bit_size) {
        reason = "it is a bit field of more than 64 bits";
    } else if (!reason) {
        stored = object_store(whole, builder->slot_size, &list, &gaps) &&
                 (whole->type->size <= builder->slot_size ||
                  ARRAY_PUSH(&gaps,
                             (struct slot_gap){builder->slot_size * 8, INT32_MAX, reason_too_far}));
    }
    AUTO_FREE struct slot_gap *items = gaps.items;
    if (!stored)
        return error_no_memory();
    return add_slot(builder, (struct slot){builder->slot_size}, &list, &gaps, reason);
}

struct error *layout_add(struct site_layout *layout, struct lowering *lowering, const char *name,
                         const struct evaluated_object *object)
{
    if (layout->field_count == EVENT_FIELDS_MAX)
        return too_large("values", EVENT_FIELDS_MAX);
    struct ctype *type = object->type;
    if (type->kind == CTYPE_ARRAY)
        ctype_complete(type->target);
    struct layout_builder builder = {layout, lowering, *object, (uint16_t)layout->slot_count,
                                     size_to_fetch(type)};
    struct field *field = &layout->fields[layout->field_count];
    struct shape *shape = &layout->shapes[layout->field_count++];
    *field = (struct field){name};
    if (is_string(type) || (type->kind == CTYPE_ARRAY && !type->count && type->target->is_char))
        return add_string(&builder, *object, STRING_BYTES, field, shape);
    TRY(fetch_whole(&builder));
    size_t steps = 0;
    struct layout_part part = {type, .follows_strings =
                                         count_strings(type, 0, &steps) <= INNER_STRINGS_MAX};
    TRY(build(&builder, part, field, shape));
    if (!strcmp(name, "$duration"))
        field->display = DISPLAY_DURATION;
    else if (*name == '%')
        field->display = DISPLAY_HEX;
    return NULL;
}

void shape_cover(const struct shape *shape, const struct site *site,
                 struct shape_coverage *coverage)
{
    if (shape->variant.bit_size) {
        struct shape tag = variant_discriminant(shape);
        shape_cover(&tag, site, coverage);
    }
    if (shape->kind == SHAPE_STRUCT || shape->kind == SHAPE_ARRAY) {
        for (size_t i = 0; i < shape->count; i++)
            shape_cover(&shape->items[i], site, coverage);
        return;
    }
    const char *reason = site_lacks(site, shape);
    coverage->known += !reason;
    coverage->unknown += !!reason;
    if (!coverage->reason)
        coverage->reason = reason;
}
