#include "record/sources/app/lttng_layout.h"

#include <stdlib.h>
#include <strings.h>

#include "model/lttng_wire.h"

/* As in a trace of LTTng's own, a wider range is shown by number. */
#define RANGE_LABELS_MAX 1024
#define LABELS_MAX 65536

static uint64_t take_number(const char **text)
{
    char *end;
    uint64_t number = strtoull(*text, &end, 10);
    *text = end + (*end == ' ');
    return number;
}

static bool parse_field(struct arena *arena, const char *word, struct packed_field *packed,
                        struct field *field)
{
    if (strnlen(word, 4) < 4)
        return false;
    *packed = (struct packed_field){(uint8_t)word[0], (uint8_t)word[2]};
    word += 4;
    uint64_t size = take_number(&word), base = take_number(&word);
    packed->size = (uint8_t)size;
    packed->is_swapped = take_number(&word);
    packed->length = (uint32_t)take_number(&word);
    if (!size || size > sizeof(uint64_t) || (packed->kind == PACKED_TEXT && size != 1) ||
        (packed->kind == PACKED_FLOAT && size != sizeof(float) && size != sizeof(double)))
        return false;
    *field = (struct field){word, packed->kind == PACKED_SIGNED ? KIND_SIGNED : KIND_UNSIGNED,
                            base == 16 || base == 2 ? DISPLAY_HEX
                            : base == 8             ? DISPLAY_OCTAL
                                                    : DISPLAY_PLAIN};
    if (packed->kind == PACKED_FLOAT)
        *field = (struct field){word, KIND_FLOAT, size == sizeof(float) ? DISPLAY_SINGLE : 0};
    if (packed->kind == PACKED_TEXT)
        *field = (struct field){word, KIND_STRING};
    if (packed->kind == PACKED_TEXT || packed->shape == SHAPE_SINGLE)
        return true;
    field->name = "";
    *field = (struct field){word, KIND_SEQUENCE, .count = 1,
                            .members = arena_copy(arena, field, sizeof(*field))};
    return field->members != NULL;
}

/* Takes the labels that come next, and writes them if there is a place. Returns how many. */
static uint32_t take_labels(struct cursor *words, struct label *labels, size_t room)
{
    uint32_t count = 0;
    while (words->left && *words->next == SHAPE_LABEL) {
        const char *word = cursor_string(words);
        word += *word != '\0';
        uint64_t low = take_number(&word), spread = take_number(&word) - low;
        for (uint64_t i = 0; spread < RANGE_LABELS_MAX && i <= spread && count < room; i++, count++)
            if (labels)
                labels[count] = (struct label){word, low + i};
    }
    return count;
}

static bool is_integer(const struct field *field)
{
    return field->kind == KIND_SIGNED || field->kind == KIND_UNSIGNED;
}

const struct packed_field *lttng_layout_parse(struct arena *arena, struct cursor words,
                                              struct event_type *type)
{
    size_t most = 1, label_room = LABELS_MAX;
    for (struct cursor rest = words; rest.left;)
        most += *cursor_string(&rest) != SHAPE_LABEL;
    struct packed_field *layout = arena_allocate(arena, most * sizeof(*layout));
    struct field *fields = arena_allocate(arena, most * sizeof(*fields));
    uint32_t count = 0;
    for (; layout && fields && words.left; count++) {
        struct field *field = &fields[count];
        if (*words.next == SHAPE_LABEL ||
            !parse_field(arena, cursor_string(&words), &layout[count], field) ||
            (layout[count].shape == SHAPE_SEQUENCE && (!count || !is_integer(field - 1))))
            return NULL;
        struct cursor again = words;
        uint32_t label_count = take_labels(&words, NULL, label_room);
        if (!label_count)
            continue;
        struct label *labels = arena_allocate(arena, label_count * sizeof(*labels));
        if (!labels || !is_integer(field))
            return NULL;
        label_room -= take_labels(&again, labels, label_count);
        *field = (struct field){field->name, KIND_ENUM, .count = label_count, .labels = labels};
    }
    type->fields = fields;
    type->field_count = count;
    return fields ? layout : NULL;
}

static inline struct value take_scalar(const struct packed_field *packed, struct cursor *payload)
{
    uint64_t bits = packed->size == sizeof(uint64_t)   ? cursor_unsigned(payload, sizeof(uint64_t))
                    : packed->size == sizeof(uint32_t) ? cursor_unsigned(payload, sizeof(uint32_t))
                                                       : cursor_unsigned(payload, packed->size);
    if (packed->is_swapped)
        bits = __builtin_bswap64(bits) >> (64 - 8 * packed->size);
    if (packed->kind == PACKED_SIGNED)
        return value_signed(sign_extend(bits, 8U * packed->size));
    if (packed->kind != PACKED_FLOAT || packed->size == sizeof(double))
        return value_unsigned(bits);
    float single;
    memcpy(&single, &bits, sizeof(single));
    return value_float(single);
}

bool lttng_layout_decode(const struct packed_field *layout, size_t count, struct cursor *payload,
                         struct value *room, size_t room_count)
{
    size_t used = count;
    for (size_t i = 0; i < count; i++) {
        const struct packed_field *packed = &layout[i];
        if (packed->shape == SHAPE_SINGLE) {
            room[i] = packed->kind == PACKED_TEXT ? value_text(cursor_string(payload))
                                                  : take_scalar(packed, payload);
            continue;
        }
        uint64_t length = packed->shape == SHAPE_SEQUENCE ? room[i - 1].u : packed->length;
        if (length > payload->left / packed->size)
            return false;
        struct cursor elements = cursor_take(payload, length * packed->size);
        if (packed->kind == PACKED_TEXT) {
            room[i] = value_bytes(elements.next, strnlen((const char *)elements.next, length));
            continue;
        }
        room[i] = value_items(room + used, MIN(length, room_count - used));
        room[i].state = room[i].length < length ? VALUE_TRUNCATED : VALUE_PRESENT;
        for (uint32_t n = 0; n < room[i].length; n++)
            room[used++] = take_scalar(packed, &elements);
    }
    return !payload->failed;
}

const char *lttng_level_name(unsigned number)
{
    for (size_t i = 0; i < LTTNG_LEVEL_COUNT; i++)
        if (lttng_levels[i].number == number)
            return lttng_levels[i].name;
    return NULL;
}

int lttng_level_from_name(const char *name)
{
    for (size_t i = 0; i < LTTNG_LEVEL_COUNT; i++)
        if (strcasecmp(lttng_levels[i].name, name) == 0)
            return lttng_levels[i].number;
    return -1;
}
