/* From the slots of one hit to values. */
#include <math.h>

#include "base/cursor.h"
#include "probe/scope.h"

static const struct slot_gap *find_gap(const struct fetch *fetch, const struct shape *shape)
{
    uint64_t start = shape->bit_offset, end = start + MAX(shape->bit_size, 1U);
    for (size_t i = 0; i < fetch->gap_count; i++) {
        const struct slot_gap *gap = &fetch->gaps[i];
        if (start < (uint64_t)gap->bit_offset + gap->bit_size && gap->bit_offset < end)
            return gap;
    }
    return NULL;
}

const char *site_lacks(const struct site *site, const struct shape *shape)
{
    const struct slot_gap *gap = find_gap(&site->fetches[shape->slot], shape);
    if (gap)
        return gap->reason;
    if (shape->kind == SHAPE_NOTHING)
        return "it has no fixed place or length, or is nested too deeply: name it on its own";
    return NULL;
}

static size_t count_values(const struct shape *shapes, size_t count)
{
    size_t total = count;
    for (size_t i = 0; i < count; i++)
        total += count_values(shapes[i].items, shapes[i].count);
    return total;
}

size_t probe_event_value_count(const struct probe_event *event)
{
    return count_values(event->shapes, event->all_field_count);
}

static uint64_t read_bits(const uint8_t *bytes, uint32_t offset, uint32_t size)
{
    unsigned __int128 window = 0;
    memcpy(&window, bytes + offset / 8, (offset % 8 + size + 7) / 8);
    return (uint64_t)(window >> offset % 8) & UINT64_MAX >> (64 - size);
}

/* x87's format, or IEEE's of 128 bits, rounded to a double. Either may be another machine's. */
static double read_wide_float(const uint8_t *bytes, uint32_t offset, uint32_t size)
{
    uint64_t head = read_bits(bytes, offset + size - 16, 16), exponent = head & 0x7fff;
    uint64_t digits = read_bits(bytes, offset + size - 80, 64);
    if (size == 128) {
        bool has_more = digits & 1 || read_bits(bytes, offset, 48);
        digits = (uint64_t)(exponent != 0) << 63 | digits >> 1 | has_more;
    }
    double magnitude = exponent < 0x7fff ? ldexp((double)digits, (int)exponent - 16383 - 63)
                       : digits << 1     ? NAN
                                         : INFINITY;
    return head >> 15 ? -magnitude : magnitude;
}

static double read_float(const uint8_t *bytes, const struct shape *shape)
{
    if (shape->bit_size > 64)
        return read_wide_float(bytes, shape->bit_offset, shape->bit_size);
    union {
        uint64_t bits;
        float single;
        double twice;
    } number = {read_bits(bytes, shape->bit_offset, shape->bit_size)};
    return shape->bit_size == 32 ? number.single : number.twice;
}

static struct value read_leaf(const struct shape *shape, const struct slot_data *slot)
{
    const char *start = (const char *)slot->bytes + shape->bit_offset / 8;
    size_t size = shape->bit_size / 8;
    struct value value;
    switch (shape->kind) {
    case SHAPE_UNSIGNED:
        return value_unsigned(read_bits(slot->bytes, shape->bit_offset, shape->bit_size));
    case SHAPE_SIGNED:
        return value_signed(sign_extend(read_bits(slot->bytes, shape->bit_offset, shape->bit_size),
                                        shape->bit_size));
    case SHAPE_FLOAT:
        return value_float(read_float(slot->bytes, shape));
    case SHAPE_STRING:
        value = value_bytes(start, slot->length);
        value.state = slot->state;
        return value;
    default:
        value = value_bytes(start, shape->kind == SHAPE_TEXT ? strnlen(start, size) : size);
        value.state = shape->truncated && value.length == size ? VALUE_TRUNCATED : VALUE_PRESENT;
        return value;
    }
}

struct slot_decoder {
    const struct probe_event *event;
    const struct site *site;
    const struct slot_data *slots;
    struct value *unused;
};

static struct value decode(struct slot_decoder *decoder, const struct shape *shape,
                           const struct field *field);

/* One member of a struct. Of an enum's variants, all but the one that it holds are absent. */
static struct value decode_member(struct slot_decoder *decoder, const struct shape *whole,
                                  const struct shape *shape, const struct field *field)
{
    if (!shape->variant.bit_size)
        return decode(decoder, shape, field);
    struct shape place = variant_discriminant(shape);
    struct value tag = decode(decoder, &place, &(struct field){"", KIND_UNSIGNED});
    if (!value_exists(&tag))
        return tag;
    bool is_held = shape->variant.is_default || tag.u == shape->variant.value;
    for (size_t i = 0; shape->variant.is_default && i < whole->count; i++) {
        const struct variant_test *other = &whole->items[i].variant;
        is_held &= !other->bit_size || other->is_default || tag.u != other->value;
    }
    return is_held ? decode(decoder, shape, field) : value_missing(VALUE_ABSENT);
}

static struct value decode(struct slot_decoder *decoder, const struct shape *shape,
                           const struct field *field)
{
    const struct slot_data *slot = &decoder->slots[shape->slot];
    bool has_items = shape->kind == SHAPE_STRUCT || shape->kind == SHAPE_ARRAY;
    const struct fetch *fetch = &decoder->site->fetches[shape->slot];
    const struct slot_gap *gap =
        has_items && fetch->operations.count ? NULL : find_gap(fetch, shape);
    if (gap)
        return value_missing(gap->reason == reason_optimised_out ? VALUE_OPTIMISED_OUT
                                                                 : VALUE_UNKNOWN);
    if (!fetch->operations.count || shape->kind == SHAPE_NOTHING)
        return value_missing(VALUE_UNKNOWN);
    if (slot->state >= VALUE_ABSENT)
        return value_missing(slot->state);
    if (!has_items) {
        if (shape->bit_offset + shape->bit_size > decoder->event->slots[shape->slot].size * 8)
            return value_missing(VALUE_UNKNOWN);
        struct value value = read_leaf(shape, slot);
        if (field->kind == KIND_BOOL)
            value.u = value.u != 0;
        return value;
    }
    struct value *items = decoder->unused, value = value_items(items, shape->count);
    decoder->unused += shape->count;
    for (size_t i = 0; i < shape->count; i++)
        items[i] = decode_member(decoder, shape, &shape->items[i],
                                 &field->members[shape->kind == SHAPE_STRUCT ? i : 0]);
    value.state = shape->truncated ? VALUE_TRUNCATED : VALUE_PRESENT;
    return value;
}

void probe_event_decode(const struct probe_event *event, const struct site *site,
                        const struct slot_data *slots, struct value *values)
{
    struct slot_decoder decoder = {event, site, slots, values + event->all_field_count};
    for (size_t i = 0; i < event->all_field_count; i++)
        values[i] = decode(&decoder, &event->shapes[i], &event->type.fields[i]);
}
