/* Turns LTTng's description of an event into a definition for Weft's catalog. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "libweft-lttng/bridge.h"

#define WORDS_MAX (APP_FIELDS_MAX - 1)
#define SIZE_VARIES (UINT64_C(1) << 40)

struct layout {
    FILE *out;
    bool has_labels;
    uint64_t size; /* of the payload; SIZE_VARIES or more if it has none */
};

static void put_labels(struct layout *layout, const struct ust_labels *labels)
{
    uint64_t next = 0;
    for (unsigned i = 0; layout->has_labels && i < labels->count; i++) {
        const struct ust_label *label = labels->items[i];
        uint64_t low = label->is_automatic ? next : label->low.value;
        uint64_t high = label->is_automatic ? next : label->high.value;
        fprintf(layout->out, "%c %" PRIu64 " %" PRIu64 " %s%c", SHAPE_LABEL, low, high, label->name,
                0);
        next = high + 1;
    }
}

static bool put_field(struct layout *layout, const struct ust_field *field)
{
    const struct ust_type *type = field->type;
    char shape = SHAPE_SINGLE, kind = PACKED_TEXT;
    unsigned length = 1, bits = 8, base = 10, is_swapped = 0, is_text = type->class == UST_STRING;
    if (type->class == UST_ARRAY) {
        shape = SHAPE_ARRAY;
        length = type->array.length;
        is_text = type->array.is_text;
        type = type->array.element;
    } else if (type->class == UST_SEQUENCE && !type->sequence.length_name) {
        shape = SHAPE_SEQUENCE;
        is_text = type->sequence.is_text;
        type = type->sequence.element;
    } else if (type->class == UST_ENUM) {
        type = type->enumeration.holder;
    }
    if (!is_text && type->class == UST_INTEGER) {
        kind = type->integer.is_signed ? PACKED_SIGNED : PACKED_UNSIGNED;
        bits = type->integer.bits;
        base = type->integer.base;
        is_swapped = type->integer.is_swapped;
    } else if (!is_text && type->class == UST_FLOAT) {
        kind = PACKED_FLOAT;
        bits = type->real.exponent_bits + type->real.mantissa_bits;
        is_swapped = type->real.is_swapped;
    } else if (!is_text) {
        return false;
    }
    fprintf(layout->out, "%c %c %u %u %u %u %s%c", shape, kind, bits / 8, base, is_swapped, length,
            field->name, 0);
    if (field->type->class == UST_ENUM)
        put_labels(layout, field->type->enumeration.labels);
    bool varies = shape == SHAPE_SEQUENCE || field->type->class == UST_STRING;
    layout->size += varies ? SIZE_VARIES : (uint64_t)length * (bits / 8);
    return bits <= 64;
}

/* The fields that travel have no names, and `rest` follows them. False if that is too long. */
static bool define(struct weft_trace_site *site, const char *provider, const char *name,
                   uint8_t level, size_t word_count, const char *rest, size_t rest_size)
{
    size_t count = word_count ? word_count : 1;
    size_t text_size = strlen(provider) + 1 + 1 + strlen(name) + 1 + 1 + count + rest_size;
    if (text_size > UINT16_MAX)
        return false;
    struct weft_trace_definition_ *head = calloc(1, sizeof(*head) + count + 1 + text_size);
    if (!head)
        return false;
    *head = (struct weft_trace_definition_){
        {WEFT_MAGIC_0_, WEFT_MAGIC_1_}, 0, (uint16_t)text_size, WEFT_TRACE_EVENT, level};
    char *out = memset(head + 1, word_count ? WEFT_TRACE_U64 : WEFT_TRACE_BYTES, count);
    out = stpcpy(out + count + 1, provider) + 1;
    *out++ = '0';
    memcpy(stpcpy(out, name) + 1 + 1 + count, rest, rest_size);
    *site = (struct weft_trace_site){.gate = head->magic, .definition = head};
    return true;
}

void describe_refusal(struct weft_trace_site *site, const char *provider, const char *name,
                      const char *reason)
{
    char rest[160] = LTTNG_REFUSAL;
    snprintf(rest + sizeof(LTTNG_REFUSAL), sizeof(rest) - sizeof(LTTNG_REFUSAL), "%s", reason);
    size_t size = sizeof(LTTNG_REFUSAL) + strlen(rest + sizeof(LTTNG_REFUSAL)) + 1;
    define(site, provider, name, UINT8_MAX, 0, rest, size);
}

/* Returns NULL, or what is in the way. */
static const char *try_to_describe(struct bridged_event *bridged, const struct ust_event *event,
                                   bool has_labels)
{
    char *text = NULL;
    size_t size = 0;
    struct layout layout = {open_memstream(&text, &size), has_labels};
    if (!layout.out)
        return "there was no memory";
    fwrite(LTTNG_LAYOUT, sizeof(LTTNG_LAYOUT), 1, layout.out);
    bool is_known = true;
    for (size_t i = 0; i < event->probe->field_count; i++)
        if (!event->probe->fields[i]->is_unwritten)
            is_known &= put_field(&layout, event->probe->fields[i]);
    bool is_whole = !ferror(layout.out);
    is_whole &= fclose(layout.out) == 0;

    size_t level = event->level && *event->level ? (size_t) * *event->level : LTTNG_LEVEL_DEFAULT;
    uint64_t words = layout.size ? app_padded(layout.size) / sizeof(uint64_t) : 1;
    bridged->word_count = words <= WORDS_MAX ? words : 0;
    bool is_defined =
        is_known && is_whole &&
        define(&bridged->site, event->provider->name, event->name,
               lttng_levels[level < LTTNG_LEVEL_COUNT ? level : LTTNG_LEVEL_COUNT - 1].number,
               bridged->word_count, text, size);
    free(text);
    return is_defined ? NULL
           : is_known ? "its description is too long"
                      : "it has a kind of field that Weft does not know";
}

bool describe_event(struct bridged_event *bridged, const struct ust_event *event)
{
    const char *obstacle = try_to_describe(bridged, event, true);
    /* Numbers without their labels are better than no event. */
    if (obstacle)
        obstacle = try_to_describe(bridged, event, false);
    if (obstacle)
        describe_refusal(&bridged->site, event->provider->name, event->name, obstacle);
    return !obstacle;
}
