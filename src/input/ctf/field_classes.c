/* Turns CTF 2's field classes into the types that CTF 1.8's declarations give too. */
#include <json-c/json_object_iterator.h>

#include "base/text.h"
#include "input/ctf/properties.h"

enum {
    ALIGNMENT_MAX = 1 << 20,
};

/* The place of the text among the words, which end with NULL; or -1. */
static int place_among(const char *text, const char *const *words)
{
    for (int place = 0; text && words[place]; place++)
        if (strcmp(text, words[place]) == 0)
            return place;
    return -1;
}

/* Of a property that names one of the words; `otherwise` if it is absent. */
static int choice_property(struct fragment_reader *reader, struct json_object *object,
                           const char *key, const char *const *words, int otherwise)
{
    const char *text = json_object_get_string(property(reader, object, key, json_type_string));
    int place = text ? place_among(text, words) : otherwise;
    if (place < 0)
        fragment_fail(reader, "there is no usable value for", key);
    return MAX(place, 0);
}

static uint32_t alignment_property(struct fragment_reader *reader, struct json_object *object,
                                   const char *key)
{
    uint64_t alignment = number_property(reader, object, key, 1);
    if (alignment && alignment <= ALIGNMENT_MAX && !(alignment & (alignment - 1)))
        return (uint32_t)alignment;
    fragment_fail(reader, "there is no usable value for", key);
    return 1;
}

/* Adds a set such as [[0, 3], [7, 7]] to the type's ranges. */
static void add_ranges(struct fragment_reader *reader, struct ctf_type *type,
                       struct ctf_range *ranges, struct json_object *set, struct ctf_range common)
{
    for (size_t i = 0; i < json_length(set); i++) {
        struct json_object *pair = json_object_array_get_idx(set, i);
        if (json_length(pair) != 2 ||
            !json_object_is_type(json_object_array_get_idx(pair, 0), json_type_int) ||
            !json_object_is_type(json_object_array_get_idx(pair, 1), json_type_int)) {
            fragment_fail(reader, "a range is not two integers, in", common.name ?: "a selector");
            return;
        }
        common.low = json_number(json_object_array_get_idx(pair, 0));
        common.high = json_number(json_object_array_get_idx(pair, 1));
        ranges[type->range_count++] = common;
    }
    type->ranges = ranges;
}

static void take_named_ranges(struct fragment_reader *reader, struct ctf_type *type,
                              struct json_object *sets)
{
    struct json_object_iterator first = json_object_iter_begin(sets), at;
    struct json_object_iterator end = json_object_iter_end(sets);
    size_t count = 0;
    for (at = first; !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
        count += json_length(json_object_iter_peek_value(&at));
    struct ctf_range *ranges = fragment_allocate(reader, count, sizeof *ranges);
    for (at = first; ranges && !json_object_iter_equal(&at, &end); json_object_iter_next(&at))
        add_ranges(reader, type, ranges, json_object_iter_peek_value(&at),
                   (struct ctf_range){fragment_copy(reader, json_object_iter_peek_name(&at))});
}

static void take_bits(struct fragment_reader *reader, struct json_object *class,
                      struct ctf_type *type)
{
    uint64_t size = json_number(required_property(reader, class, "length", json_type_int));
    if (!size)
        fragment_fail(reader, "there is no usable value for", "length");
    else if (size > 64 || (type->kind == CTF_FLOAT && size != 32 && size != 64))
        fragment_refuse(reader, type->kind == CTF_FLOAT ? "a float of" : "a number of",
                        json_object_get_string(json_object_object_get(class, "length")));
    type->size = (uint32_t)size;
    type->alignment = alignment_property(reader, class, "alignment");
    int is_big =
        choice_property(reader, class, "byte-order", WORDS("little-endian", "big-endian"), -1);
    type->order = is_big ? ORDER_BIG : ORDER_LITTLE;
    type->is_reversed = choice_property(reader, class, "bit-order",
                                        WORDS("first-to-last", "last-to-first"), is_big) != is_big;
}

static void take_integer(struct fragment_reader *reader, struct json_object *class,
                         struct ctf_type *type)
{
    static const char *const roles[CTF_ROLE_COUNT] = {
        [CTF_ROLE_MAGIC] = "packet-magic-number",
        [CTF_ROLE_STREAM_ID] = "data-stream-class-id",
        [CTF_ROLE_INSTANCE] = "data-stream-id",
        [CTF_ROLE_TIME] = "default-clock-timestamp",
        [CTF_ROLE_END_TIME] = "packet-end-default-clock-timestamp",
        [CTF_ROLE_CONTENT_SIZE] = "packet-content-length",
        [CTF_ROLE_PACKET_SIZE] = "packet-total-length",
        [CTF_ROLE_SEQUENCE] = "packet-sequence-number",
        [CTF_ROLE_DISCARDED] = "discarded-event-record-counter-snapshot",
        [CTF_ROLE_EVENT_ID] = "event-record-class-id",
    };
    if (type->is_variable) {
        type->size = 64;
        type->alignment = 8;
    } else {
        take_bits(reader, class, type);
    }
    uint64_t base = number_property(reader, class, "preferred-display-base", 10);
    type->display = base == 16 || base == 2 ? DISPLAY_HEX
                    : base == 8             ? DISPLAY_OCTAL
                                            : DISPLAY_PLAIN;
    struct json_object *given = property(reader, class, "roles", json_type_array);
    for (size_t i = 0; i < json_length(given); i++) {
        const char *name = json_object_get_string(json_object_array_get_idx(given, i));
        for (unsigned role = 0; name && role < CTF_ROLE_COUNT; role++)
            type->roles |= strcmp(name, roles[role]) == 0 ? 1U << role : 0;
    }
    struct json_object *mappings = property(reader, class, "mappings", json_type_object);
    if (mappings)
        take_named_ranges(reader, type, mappings);
    type->kind = type->range_count ? CTF_ENUM : CTF_INTEGER;
}

static void take_bit_map(struct fragment_reader *reader, struct json_object *class,
                         struct ctf_type *type)
{
    take_bits(reader, class, type);
    struct json_object *flags = required_property(reader, class, "flags", json_type_object);
    if (flags)
        take_named_ranges(reader, type, flags);
}

/* A null in a path goes back out of the name before it, or else out of a struct. */
static void take_location(struct fragment_reader *reader, struct json_object *class,
                          const char *key, struct ctf_type *type)
{
    struct json_object *given = required_property(reader, class, key, json_type_object);
    struct json_object *path = required_property(reader, given, "path", json_type_array);
    struct ctf_location *location = fragment_allocate(reader, 1, sizeof *location);
    const char **names = fragment_allocate(reader, json_length(path), sizeof *names);
    if (reader->has_failed)
        return;
    location->origin =
        choice_property(reader, given, "origin",
                        WORDS("packet-header", "packet-context", "event-record-header",
                              "event-record-common-context", "event-record-specific-context",
                              "event-record-payload"),
                        SCOPE_COUNT);
    for (size_t i = 0; i < json_length(path); i++) {
        const char *name = json_object_get_string(json_object_array_get_idx(path, i));
        if (name)
            names[location->count++] = fragment_copy(reader, name);
        else if (location->count)
            location->count--;
        else
            location->steps_out++;
    }
    if (!location->count)
        fragment_fail(reader, "no field is named in", key);
    location->names = names;
    type->location = location;
}

static void take_length(struct fragment_reader *reader, struct json_object *class,
                        struct ctf_type *type)
{
    if (type->is_variable)
        take_location(reader, class, "length-field-location", type);
    else
        type->length = json_number(required_property(reader, class, "length", json_type_int));
}

static void take_encoding(struct fragment_reader *reader, struct json_object *class,
                          struct ctf_type *type)
{
    int encoding =
        choice_property(reader, class, "encoding",
                        WORDS("utf-8", "utf-16be", "utf-16le", "utf-32be", "utf-32le"), 0);
    type->size = !encoding ? 8 : encoding <= 2 ? 16 : 32;
    type->order = encoding % 2 ? ORDER_BIG : ORDER_LITTLE;
    type->alignment = 8;
}

static void take_text(struct fragment_reader *reader, struct json_object *class,
                      struct ctf_type *type)
{
    take_encoding(reader, class, type);
    take_length(reader, class, type);
}

static void take_blob(struct fragment_reader *reader, struct json_object *class,
                      struct ctf_type *type)
{
    type->alignment = 8;
    take_length(reader, class, type);
}

static const struct ctf_type *required_class(struct fragment_reader *reader,
                                             struct json_object *object, const char *key)
{
    return field_class_property(reader, object, key)
               ?: fragment_fail(reader, "an object lacks", key);
}

static void take_array(struct fragment_reader *reader, struct json_object *class,
                       struct ctf_type *type)
{
    take_length(reader, class, type);
    type->alignment = alignment_property(reader, class, "minimum-alignment");
    if ((type->element = required_class(reader, class, "element-field-class")))
        type->alignment = MAX(type->alignment, type->element->alignment);
}

static void take_members(struct fragment_reader *reader, struct json_object *list,
                         struct ctf_type *type)
{
    struct ctf_member *members = fragment_allocate(reader, json_length(list), sizeof *members);
    for (size_t i = 0; !reader->has_failed && i < json_length(list); i++) {
        struct json_object *member = json_object_array_get_idx(list, i);
        char number[32];
        snprintf(number, sizeof number, "option_%zu", i);
        members[type->count++] = (struct ctf_member){text_property(reader, member, "name")
                                                         ?: fragment_copy(reader, number),
                                                     required_class(reader, member, "field-class")};
    }
    type->members = members;
}

static void take_struct(struct fragment_reader *reader, struct json_object *class,
                        struct ctf_type *type)
{
    type->alignment = alignment_property(reader, class, "minimum-alignment");
    take_members(reader, property(reader, class, "member-classes", json_type_array), type);
    for (uint32_t i = 0; !reader->has_failed && i < type->count; i++)
        type->alignment = MAX(type->alignment, type->members[i].type->alignment);
}

static void take_variant(struct fragment_reader *reader, struct json_object *class,
                         struct ctf_type *type)
{
    static const char key[] = "selector-field-ranges";
    struct json_object *options = required_property(reader, class, "options", json_type_array);
    take_location(reader, class, "selector-field-location", type);
    take_members(reader, options, type);
    size_t count = 0;
    for (uint32_t i = 0; i < type->count; i++)
        count += json_length(
            required_property(reader, json_object_array_get_idx(options, i), key, json_type_array));
    struct ctf_range *ranges = fragment_allocate(reader, count, sizeof *ranges);
    for (uint32_t i = 0; !reader->has_failed && i < type->count; i++)
        add_ranges(reader, type, ranges,
                   json_object_object_get(json_object_array_get_idx(options, i), key),
                   (struct ctf_range){.option = i});
}

/* Without ranges, its selector is a boolean. */
static void take_optional(struct fragment_reader *reader, struct json_object *class,
                          struct ctf_type *type)
{
    static const struct ctf_range is_true = {NULL, 1, UINT64_MAX};
    take_location(reader, class, "selector-field-location", type);
    type->element = required_class(reader, class, "field-class");
    struct json_object *set = property(reader, class, "selector-field-ranges", json_type_array);
    struct ctf_range *ranges = fragment_allocate(reader, json_length(set), sizeof *ranges);
    if (!set) {
        type->ranges = &is_true;
        type->range_count = 1;
    } else if (ranges) {
        add_ranges(reader, type, ranges, set, (struct ctf_range){0});
    }
}

static const struct ctf_type *take_class(struct fragment_reader *reader, struct json_object *class)
{
    static const struct {
        const char *name;
        void (*take)(struct fragment_reader *reader, struct json_object *class,
                     struct ctf_type *type);
        struct ctf_type start;
    } kinds[] = {
        {"fixed-length-bit-array", take_bits, {CTF_INTEGER, .display = DISPLAY_HEX}},
        {"fixed-length-bit-map", take_bit_map, {CTF_BIT_MAP}},
        {"fixed-length-boolean", take_bits, {CTF_BOOL}},
        {"fixed-length-unsigned-integer", take_integer},
        {"fixed-length-signed-integer", take_integer, {.is_signed = true}},
        {"variable-length-unsigned-integer", take_integer, {.is_variable = true}},
        {"variable-length-signed-integer", take_integer, {.is_signed = true, .is_variable = true}},
        {"fixed-length-floating-point-number", take_bits, {CTF_FLOAT}},
        {"null-terminated-string", take_encoding, {CTF_STRING}},
        {"static-length-string", take_text, {CTF_TEXT}},
        {"dynamic-length-string", take_text, {CTF_TEXT, .is_variable = true}},
        {"static-length-blob", take_blob, {CTF_BLOB}},
        {"dynamic-length-blob", take_blob, {CTF_BLOB, .is_variable = true}},
        {"structure", take_struct, {CTF_STRUCT}},
        {"static-length-array", take_array, {CTF_ARRAY}},
        {"dynamic-length-array", take_array, {CTF_ARRAY, .is_variable = true}},
        {"optional", take_optional, {CTF_OPTIONAL, 1}},
        {"variant", take_variant, {CTF_VARIANT, 1}},
    };
    const char *name =
        json_object_get_string(required_property(reader, class, "type", json_type_string));
    for (size_t i = 0; name && i < COUNT_OF(kinds); i++) {
        struct ctf_type *type =
            strcmp(name, kinds[i].name) == 0 ? fragment_allocate(reader, 1, sizeof *type) : NULL;
        if (!type)
            continue;
        *type = kinds[i].start;
        kinds[i].take(reader, class, type);
        return reader->has_failed ? NULL : type;
    }
    return fragment_fail(reader, "no kind of field class is called", name ?: "");
}

const struct ctf_type *field_class_property(struct fragment_reader *reader,
                                            struct json_object *object, const char *key)
{
    struct json_object *class = json_object_object_get(object, key);
    if (!class || reader->has_failed)
        return NULL;
    if (!json_object_is_type(class, json_type_string))
        return take_class(reader, class);
    const char *name = json_object_get_string(class);
    return json_object_get_userdata(json_object_object_get(reader->aliases, name))
               ?: fragment_fail(reader, "no earlier field class alias is called", name);
}
