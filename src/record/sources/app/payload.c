#include "record/sources/app/payload.h"

#include "base/cursor.h"
#include "record/sources/app/lttng_layout.h"

/* Of all the arrays of one event. The rest are marked as truncated. */
#define ELEMENTS_MAX (1U << 18)

/* Sizes are padded to whole words, as `left` is. */
static const uint8_t *take(struct cursor *cursor, uint64_t size)
{
    return size <= cursor->left ? cursor_take(cursor, app_padded(size)).next : NULL;
}

static struct value element_value(uint8_t type, const uint8_t *data, size_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, data, size);
    unsigned spare = 64 - 8 * (unsigned)size;
    if (type >= WEFT_TRACE_I8 && type <= WEFT_TRACE_I64)
        return value_signed((int64_t)(bits << spare) >> spare);
    if (type != WEFT_TRACE_F32)
        return value_unsigned(type == WEFT_TRACE_BOOL ? bits != 0 : bits);
    float single;
    memcpy(&single, data, sizeof(single));
    return value_float(single);
}

static struct value array_value(struct payload_decoder *payload, uint8_t type, const uint8_t *data,
                                size_t size)
{
    /* At its full size once, so that the arrays before this one do not move. */
    if (!ARRAY_RESERVE(&payload->elements, ELEMENTS_MAX))
        return value_missing(VALUE_UNREADABLE);
    size_t step = app_element_size(type);
    size_t count = MIN(size / step, ELEMENTS_MAX - payload->elements.count);
    struct value *items = payload->elements.items + payload->elements.count;
    for (size_t i = 0; i < count; i++)
        items[i] = element_value(type - WEFT_TRACE_ARRAY, data + i * step, step);
    payload->elements.count += count;
    struct value value = value_items(items, count);
    value.state = count < size / step ? VALUE_TRUNCATED : VALUE_PRESENT;
    return value;
}

bool payload_decode(struct payload_decoder *payload, const struct app_type *type, bool has_stack,
                    struct value *values)
{
    struct cursor cursor = {payload->bytes.data, payload->bytes.size};
    payload->elements.count = 0;
    for (size_t i = 0; i < type->sent_count; i++) {
        uint8_t sent = type->sent_types[i];
        uint64_t word;
        const uint8_t *data = take(&cursor, sizeof(word));
        if (!data)
            return false;
        memcpy(&word, data, sizeof(word));
        if (!app_type_has_data(sent))
            values[i] = value_unsigned(sent == WEFT_TRACE_BOOL ? word != 0 : word);
        else if (word == APP_NULL)
            values[i] = value_missing(VALUE_NULL);
        else if (!(data = take(&cursor, word)))
            return false;
        else if (app_type_is_array(sent))
            values[i] = array_value(payload, sent, data, word);
        else
            values[i] = value_bytes(data, word);
    }
    if (!has_stack)
        return true;
    const uint8_t *registers = take(&cursor, sizeof(payload->stack));
    if (!registers)
        return false;
    memcpy(&payload->stack, registers, sizeof(payload->stack));
    payload->stack_memory = take(&cursor, payload->stack.size);
    return payload->stack_memory != NULL;
}

struct value *payload_unpack(struct payload_decoder *payload, const struct app_type *type,
                             const struct value *sent)
{
    bool is_words = !app_type_has_data(type->sent_types[0]);
    if (!ARRAY_RESERVE(&payload->elements, ELEMENTS_MAX) ||
        (!is_words && type->sent_types[0] != WEFT_TRACE_BYTES))
        return NULL;
    struct cursor packed =
        is_words ? cursor_over(payload->bytes.data, type->sent_count * sizeof(uint64_t))
                 : cursor_over(sent->data, sent->length);
    bool is_whole = lttng_layout_decode(type->layout, type->type.field_count, &packed,
                                        payload->elements.items, ELEMENTS_MAX);
    return is_whole && (is_words || !packed.left) ? payload->elements.items : NULL;
}

void payload_deinit(struct payload_decoder *payload)
{
    buffer_deinit(&payload->bytes);
    free(payload->elements.items);
}
