#include "input/ctf/decode.h"

#include <endian.h>

#include "input/ctf/wide_text.h"

static bool fail(struct ctf_bits *bits, enum decode_fault fault)
{
    bits->fault = fault;
    return false;
}

static inline void align(struct ctf_bits *bits, const struct ctf_node *node)
{
    bits->position = (bits->position + node->alignment - 1) & -(uint64_t)node->alignment;
}

static inline bool has_room(struct ctf_bits *bits, uint64_t size)
{
    if (LIKELY(bits->position + size <= bits->limit))
        return true;
    return fail(bits, bits->position + size <= bits->end ? DECODE_RAN_OUT : DECODE_MALFORMED);
}

static inline const uint8_t *here(const struct ctf_bits *bits)
{
    return bits->data + (bits->position - bits->base) / 8;
}

/* Little-endian fields fill a byte from its lowest bit, and big-endian ones from its highest. */
static inline bool read_number(struct ctf_bits *bits, const struct ctf_node *node, uint64_t *result)
{
    unsigned size = node->size, skip = bits->position % 8;
    if (!has_room(bits, size))
        return false;
    const uint8_t *at = here(bits);
    uint64_t word; /* ends up with the field in its highest bits */
    memcpy(&word, at, sizeof word);
    if (node->is_big_endian)
        word = be64toh(word) << skip | (uint64_t)at[8] >> (8 - skip);
    else
        word = (le64toh(word) >> skip | (uint64_t)at[8] << 1 << (63 - skip)) << (64 - size);
    *result = node->operation == READ_SIGNED ? (uint64_t)((int64_t)word >> (64 - size))
                                             : word >> (64 - size);
    bits->position += size;
    bits->slots[node->slot] = *result;
    return true;
}

/* LEB128. One that does not fit in 64 bits is malformed. */
static bool read_variable(struct ctf_bits *bits, bool is_signed, uint64_t *result)
{
    unsigned __int128 number = 0;
    for (unsigned shift = 0; shift < 70; shift += 7) {
        if (!has_room(bits, 8))
            return false;
        uint8_t byte = *here(bits);
        bits->position += 8;
        number |= (unsigned __int128)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && byte & 0x40)
            number |= ~(unsigned __int128)0 << (shift + 7);
        *result = (uint64_t)number;
        return (is_signed ? (__int128)number == (int64_t)*result : number == *result) ||
               fail(bits, DECODE_MALFORMED);
    }
    return fail(bits, DECODE_MALFORMED);
}

static bool read_odd_number(struct ctf_bits *bits, const struct ctf_node *node, uint64_t *result)
{
    const struct ctf_type *type = node->type;
    if (!(type->is_variable ? read_variable(bits, type->is_signed, result)
                            : read_number(bits, node, result)))
        return false;
    if (type->is_reversed) {
        /* The lowest bit becomes the highest, and so the sign. */
        uint64_t reversed = type->is_signed && *result & 1 ? UINT64_MAX : 0;
        for (unsigned i = 0; i < node->size; i++)
            reversed = reversed << 1 | (*result >> i & 1);
        *result = reversed;
    }
    if (type->kind == CTF_BOOL)
        *result = *result != 0;
    bits->slots[node->slot] = *result;
    return true;
}

static bool read_float(struct ctf_bits *bits, const struct ctf_node *node, struct value *value)
{
    *value = (struct value){0};
    if (!read_odd_number(bits, node, &value->u))
        return false;
    union {
        uint32_t word;
        float number;
    } single = {(uint32_t)value->u};
    if (node->size == 32)
        value->f = single.number;
    return true;
}

static bool read_string(struct ctf_bits *bits, struct value *value)
{
    if (!has_room(bits, 8))
        return false;
    size_t room = (bits->limit - bits->position) / 8;
    *value = value_bytes(here(bits), strnlen((const char *)here(bits), room));
    uint64_t size = 8 * ((uint64_t)value->length + 1);
    if (!has_room(bits, size))
        return false;
    bits->position += size;
    return true;
}

/* No element is taken to be smaller than a bit, so a length is bounded by the packet. */
static bool find_length(struct ctf_bits *bits, const struct ctf_node *node, uint64_t element_size,
                        uint64_t *length)
{
    *length = node->source == NO_SLOT ? node->length : bits->slots[node->source];
    return *length > UINT32_MAX ? fail(bits, DECODE_MALFORMED)
                                : has_room(bits, *length * element_size);
}

static bool read_text(struct ctf_bits *bits, const struct ctf_node *node, struct value *value)
{
    uint64_t length;
    if (!find_length(bits, node, 8, &length))
        return false;
    *value = value_bytes(here(bits), node->operation == READ_BYTES
                                         ? length
                                         : strnlen((const char *)here(bits), length));
    bits->position += 8 * length;
    return true;
}

static bool read_wide(struct ctf_bits *bits, const struct ctf_node *node, struct value *value)
{
    size_t unit_size = node->size / 8;
    uint64_t room;
    if (node->operation == READ_WIDE_TEXT ? !find_length(bits, node, 8, &room)
                                          : !has_room(bits, node->size))
        return false;
    if (node->operation == READ_WIDE_STRING)
        room = (bits->limit - bits->position) / 8;
    size_t size = wide_text_size(here(bits), room, unit_size);
    uint64_t taken = 8 * (node->operation == READ_WIDE_TEXT ? room : size + unit_size);
    if (!has_room(bits, taken))
        return false;
    char *text = arena_allocate(bits->arena, 2 * size + 1);
    if (!text)
        return fail(bits, DECODE_NO_MEMORY);
    *value = value_bytes(text,
                         wide_text_convert(text, here(bits), size, unit_size, node->is_big_endian));
    bits->position += taken;
    return true;
}

static struct value *make_items(struct ctf_bits *bits, uint64_t count, struct value *whole)
{
    bool is_allowed = count < bits->values_left;
    struct value *items =
        is_allowed ? arena_allocate(bits->arena, (count + 1) * sizeof *items) : NULL;
    if (!items)
        fail(bits, is_allowed ? DECODE_NO_MEMORY : DECODE_MALFORMED);
    bits->values_left -= items ? count + 1 : 0;
    *whole = value_items(items, count);
    return items;
}

static const struct ctf_node *choose_option(struct ctf_bits *bits, const struct ctf_node *node)
{
    uint64_t tag = bits->slots[node->source];
    for (uint32_t i = 0; i < node->choice_count; i++)
        if (tag - node->choices[i].low <= node->choices[i].span)
            return &node->members[node->choices[i].option];
    if (node->operation == READ_VARIANT)
        fail(bits, DECODE_MALFORMED);
    return NULL;
}

static bool read_other(struct ctf_bits *bits, const struct ctf_node *node, struct value *value);

static inline bool read_value(struct ctf_bits *bits, const struct ctf_node *node,
                              struct value *value)
{
    align(bits, node);
    if (node->operation > READ_SIGNED)
        return read_other(bits, node, value);
    *value = (struct value){0};
    return read_number(bits, node, &value->u);
}

static bool read_array(struct ctf_bits *bits, const struct ctf_node *node, struct value *value)
{
    uint64_t length;
    if (!find_length(bits, node, node->members->operation <= READ_SIGNED ? node->members->size : 1,
                     &length))
        return false;
    struct value *items = make_items(bits, length, value);
    for (uint64_t i = 0; items && i < length; i++)
        if (!read_value(bits, node->members, &items[i]))
            return false;
    return items;
}

static bool read_variant(struct ctf_bits *bits, const struct ctf_node *node, struct value *value)
{
    const struct ctf_node *option = choose_option(bits, node);
    struct value *items = option ? make_items(bits, node->count, value) : NULL;
    for (uint32_t i = 0; items && i < node->count; i++)
        items[i] = value_missing(VALUE_ABSENT);
    return items && read_value(bits, option, &items[option - node->members]);
}

static bool read_other(struct ctf_bits *bits, const struct ctf_node *node, struct value *value)
{
    switch (node->operation) {
    case READ_ODD_INTEGER:
        *value = (struct value){0};
        return read_odd_number(bits, node, &value->u);
    case READ_WIDE_STRING:
    case READ_WIDE_TEXT:
        return read_wide(bits, node, value);
    case READ_OPTIONAL:
        *value = value_missing(VALUE_ABSENT);
        return !choose_option(bits, node) || read_value(bits, node->members, value);
    case READ_FLOAT:
        return read_float(bits, node, value);
    case READ_STRING:
        return read_string(bits, value);
    case READ_TEXT:
    case READ_BYTES:
        return read_text(bits, node, value);
    case READ_ARRAY:
        return read_array(bits, node, value);
    case READ_VARIANT:
        return read_variant(bits, node, value);
    default: {
        struct value *items = make_items(bits, node->count, value);
        return items && ctf_decode_members(bits, node, items);
    }
    }
}

bool ctf_decode_members(struct ctf_bits *bits, const struct ctf_node *node, struct value *values)
{
    align(bits, node);
    for (uint32_t i = 0; i < node->count; i++)
        if (!read_value(bits, &node->members[i], &values[i]))
            return false;
    return true;
}

static bool read_header_part(struct ctf_bits *bits, const struct ctf_node *node)
{
    if (node->operation == READ_STRUCT)
        return ctf_decode_header(bits, node);
    if (node->operation == READ_VARIANT || node->operation == READ_OPTIONAL) {
        const struct ctf_node *option = choose_option(bits, node);
        return option ? read_header_part(bits, option) : node->operation == READ_OPTIONAL;
    }
    struct value value;
    align(bits, node);
    uint64_t start = bits->position;
    if (!read_value(bits, node, &value))
        return false;
    if (node->role == ROLE_ID)
        bits->id = value.u;
    else if (node->role == ROLE_CLOCK)
        bits->clock = clock_advance(
            bits->clock, value.u,
            node->type->is_variable ? (unsigned)MIN((bits->position - start) / 8 * 7, (uint64_t)64)
                                    : node->size);
    return true;
}

bool ctf_decode_header(struct ctf_bits *bits, const struct ctf_node *node)
{
    align(bits, node);
    for (uint32_t i = 0; i < node->count; i++)
        if (!read_header_part(bits, &node->members[i]))
            return false;
    return true;
}
