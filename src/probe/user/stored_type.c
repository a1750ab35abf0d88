#include "probe/user/stored_type.h"

#include "base/buffer.h"
#include "base/cursor.h"

enum {
    /* With more than this, a type is shown as bytes, so that an entry fits a chunk of the trace. */
    FIELDS_MAX = 2048,
    VALUES_MAX = 1 << 17,
    /* The copies of the CPUs are one more level. */
    DEPTH_MAX = FIELD_DEPTH_MAX - 2,
};

struct type_builder {
    struct arena *arena;
    size_t fields;
    bool failed;
};

struct member_list {
    ARRAY(struct field) fields;
    ARRAY(struct stored_type) types;
};

static uint64_t build(struct type_builder *builder, struct ctype *type, unsigned depth,
                      struct stored_type *stored, struct field *field);

/* The members of an anonymous struct or union are shown as those of the one that holds it. */
static uint64_t collect(struct type_builder *builder, struct ctype *type, uint64_t bit_offset,
                        unsigned depth, unsigned nesting, struct member_list *list)
{
    uint64_t values = 0;
    ctype_complete(type);
    for (size_t i = 0; i < type->count && ++builder->fields <= FIELDS_MAX; i++) {
        const struct ctype_member *member = &type->members[i];
        struct stored_type stored = {bit_offset + member->bit_offset,
                                     member->bit_size ?: member->type->size * 8};
        struct field field = {member->name};
        if (!stored.bit_size || member->bit_offset + stored.bit_size > type->size * 8)
            continue;
        if (!member->name && ctype_has_members(member->type) && nesting < FIELD_DEPTH_MAX)
            values += collect(builder, member->type, stored.bit_offset, depth, nesting + 1, list);
        if (!member->name)
            continue;
        values += build(builder, member->type, depth, &stored, &field);
        builder->failed |= !ARRAY_PUSH(&list->fields, field) || !ARRAY_PUSH(&list->types, stored);
    }
    return values;
}

static uint64_t build_struct(struct type_builder *builder, struct ctype *type, unsigned depth,
                             struct stored_type *stored, struct field *field)
{
    struct member_list list = {0};
    uint64_t values = collect(builder, type, 0, depth + 1, 0, &list);
    if (list.fields.count && !builder->failed) {
        size_t count = list.fields.count;
        *field = (struct field){field->name, KIND_STRUCT, .count = (uint32_t)count};
        field->members = arena_copy(builder->arena, list.fields.items, count * sizeof *field);
        stored->members = arena_copy(builder->arena, list.types.items, count * sizeof *stored);
        builder->failed = !field->members || !stored->members;
    }
    free(list.fields.items);
    free(list.types.items);
    return 1 + values;
}

static uint64_t build_array(struct type_builder *builder, struct ctype *type, unsigned depth,
                            struct stored_type *stored, struct field *field)
{
    struct field *element = arena_allocate(builder->arena, sizeof *element);
    struct stored_type *each = arena_allocate(builder->arena, sizeof *each);
    builder->failed |= !element || !each;
    if (builder->failed)
        return 1;
    element->name = "";
    each->bit_size = type->target->size * 8;
    stored->members = each;
    stored->count = (uint32_t)type->count;
    *field = (struct field){field->name, KIND_SEQUENCE, ELEMENT(*element)};
    return 1 + type->count * build(builder, type->target, depth + 1, each, element);
}

static void build_number(const struct ctype *type, struct stored_type *stored, struct field *field)
{
    *field = (struct field){field->name, type->is_signed ? KIND_SIGNED : KIND_UNSIGNED};
    stored->is_signed = type->is_signed;
    if (type->kind == CTYPE_BOOL)
        field->kind = KIND_BOOL;
    else if (type->kind == CTYPE_POINTER)
        field->display = DISPLAY_POINTER;
    else if (type->kind == CTYPE_ENUM && type->count)
        *field = (struct field){field->name, KIND_ENUM, .count = (uint32_t)type->count,
                                .labels = type->labels};
}

/* Returns how many values it has. */
static uint64_t build(struct type_builder *builder, struct ctype *type, unsigned depth,
                      struct stored_type *stored, struct field *field)
{
    *field = (struct field){field->name, KIND_BYTES, DISPLAY_HEX};
    if (ctype_is_word(type) && stored->bit_size <= 64)
        build_number(type, stored, field);
    else if (stored->bit_size != type->size * 8)
        return 1;
    else if (type->kind == CTYPE_FLOAT && (type->size == 4 || type->size == 8))
        *field = (struct field){field->name, KIND_FLOAT,
                                type->size == 4 ? DISPLAY_SINGLE : DISPLAY_PLAIN};
    else if (type->kind == CTYPE_ARRAY && type->target->is_char)
        *field = (struct field){field->name, KIND_STRING};
    else if (type->kind == CTYPE_ARRAY && depth < DEPTH_MAX)
        return build_array(builder, type, depth, stored, field);
    else if (ctype_has_members(type) && depth < DEPTH_MAX)
        return build_struct(builder, type, depth, stored, field);
    return 1;
}

bool stored_type_init(struct stored_type *stored, struct field *field, struct ctype *type,
                      uint32_t size, struct arena *arena)
{
    struct type_builder builder = {arena};
    *stored = (struct stored_type){0, size * UINT64_C(8)};
    if (!type || type->size != size || build(&builder, type, 0, stored, field) > VALUES_MAX ||
        builder.fields > FIELDS_MAX)
        *field = (struct field){field->name, KIND_BYTES, DISPLAY_HEX};
    return !builder.failed;
}

bool bytes_are_zero(const uint8_t *bytes, size_t size)
{
    return !size || (!*bytes && !memcmp(bytes, bytes + 1, size - 1));
}

static uint64_t read_number(const struct stored_type *stored, const uint8_t *bytes)
{
    unsigned __int128 window = 0;
    unsigned first = stored->bit_offset % 8, size = (unsigned)stored->bit_size;
    memcpy(&window, bytes, (first + size + 7) / 8);
    uint64_t value = (uint64_t)(window >> first) & UINT64_MAX >> (64 - size);
    return stored->is_signed ? (uint64_t)sign_extend(value, size) : value;
}

static struct value decode_number(const struct stored_type *stored, const struct field *field,
                                  struct stored_bytes bytes)
{
    bool is_summed = field->kind <= KIND_SIGNED && field->display == DISPLAY_PLAIN;
    union {
        uint64_t bits;
        float single;
        double twice;
    } all = {0};
    for (size_t i = 0; i < bytes.copies; i++) {
        uint64_t number = read_number(stored, bytes.data + i * bytes.stride);
        if (!is_summed && number && all.bits && number != all.bits)
            return value_missing(VALUE_UNKNOWN);
        all.bits = is_summed ? all.bits + number : all.bits | number;
    }
    if (field->kind == KIND_FLOAT)
        return value_float(stored->bit_size == 32 ? all.single : all.twice);
    return value_unsigned(field->kind == KIND_BOOL ? all.bits != 0 : all.bits);
}

static struct value decode_bytes(size_t size, bool is_text, struct stored_bytes bytes)
{
    const uint8_t *chosen = bytes.data;
    for (size_t i = 1; i < bytes.copies; i++) {
        const uint8_t *other = bytes.data + i * bytes.stride;
        if (bytes_are_zero(chosen, size))
            chosen = other;
        else if (!bytes_are_zero(other, size) && memcmp(chosen, other, size) != 0)
            return value_missing(VALUE_UNKNOWN);
    }
    return value_bytes(chosen, is_text ? strnlen((const char *)chosen, size) : size);
}

struct value stored_type_decode(const struct stored_type *stored, const struct field *field,
                                struct stored_bytes bytes, struct arena *arena)
{
    bytes.data += stored->bit_offset / 8;
    if (field->kind == KIND_STRING || field->kind == KIND_BYTES)
        return decode_bytes(stored->bit_size / 8, field->kind == KIND_STRING, bytes);
    if (field->kind != KIND_STRUCT && field->kind != KIND_SEQUENCE)
        return decode_number(stored, field, bytes);
    bool is_struct = field->kind == KIND_STRUCT;
    size_t count = is_struct ? field->count : stored->count;
    struct value *items = arena_allocate(arena, count * sizeof *items);
    for (size_t i = 0; items && i < count; i++) {
        size_t member = is_struct ? i : 0;
        items[i] =
            stored_type_decode(&stored->members[member], &field->members[member], bytes, arena);
        bytes.data += is_struct ? 0 : stored->members->bit_size / 8;
    }
    return items ? value_items(items, count) : value_missing(VALUE_UNKNOWN);
}
