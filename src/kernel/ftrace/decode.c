#include "kernel/ftrace/format.h"
#include "kernel/ftrace/render.h"

/* In all the sequences of one record. */
#define ELEMENTS_MAX 65536U

struct span {
    const uint8_t *data; /* NULL if it is not within the record */
    size_t size;
};

void ftrace_values_deinit(struct ftrace_values *values)
{
    free(values->elements.items);
    buffer_deinit(&values->text);
}

static struct span locate(struct ftrace_machine machine, const struct ftrace_place *place,
                          struct span record)
{
    size_t start = place->offset, size = place->size;
    if (place->storage == FTRACE_TRAILING)
        size = record.size - MIN(start, record.size);
    if (!record.data || start + size > record.size)
        return (struct span){0};
    if (place->storage == FTRACE_DYNAMIC || place->storage == FTRACE_RELATIVE) {
        uint64_t word = ftrace_read(machine, record.data + start, 4);
        start = (word & 0xffff) + (place->storage == FTRACE_RELATIVE ? start + 4 : 0);
        size = word >> 16;
    }
    return start + size > record.size ? (struct span){0} : (struct span){record.data + start, size};
}

static uint64_t read_integer(struct ftrace_machine machine, const struct ftrace_place *place,
                             const uint8_t *data)
{
    uint64_t number = ftrace_read(machine, data, place->element_size);
    return place->is_signed ? ftrace_sign_extend(number, place->element_size) : number;
}

/* Until `settle`, a value in one of the growing stores holds its position there. */
static struct value decode_sequence(struct ftrace_machine machine, const struct ftrace_place *place,
                                    struct span span, struct ftrace_values *values)
{
    size_t first = values->elements.count, whole = span.size / place->element_size;
    size_t count = MIN(whole, ELEMENTS_MAX - first);
    if (!ARRAY_RESERVE(&values->elements, first + count + 1))
        return value_missing(VALUE_UNKNOWN);
    for (size_t i = 0; i < count; i++)
        values->elements.items[first + i] =
            value_unsigned(read_integer(machine, place, span.data + i * place->element_size));
    values->elements.count += count;
    return (struct value){.u = first,
                          .length = (uint32_t)count,
                          .state = count < whole ? VALUE_TRUNCATED : VALUE_PRESENT};
}

static struct value decode_rendered(const struct ftrace_format *format,
                                    const struct ftrace_place *place, struct span span,
                                    struct buffer *text)
{
    const struct ftrace_names *names = format->names;
    size_t start = text->size;
    const char *name = NULL;
    if (place->rendering == FTRACE_SYMBOL || place->rendering == FTRACE_CONSTANT) {
        uint64_t address = ftrace_read(format->machine, span.data, span.size);
        if (!address && place->rendering == FTRACE_CONSTANT)
            return value_missing(VALUE_NULL);
        name = (place->rendering == FTRACE_SYMBOL ? names->symbol : names->constant)(names->context,
                                                                                     address);
    }
    /* The address is a field of its own. */
    if (!name && place->rendering == FTRACE_SYMBOL)
        return value_missing(VALUE_ABSENT);
    if (name)
        buffer_append_text(text, name);
    if (!(name || ftrace_render(text, format, place, span.data, span.size)) ||
        !buffer_room(text, 1) || text->failed)
        return value_missing(VALUE_UNKNOWN);
    return (struct value){.u = start, .length = (uint32_t)(text->size - start)};
}

static struct value decode_string(const struct ftrace_place *place, struct span span)
{
    size_t length = strnlen((const char *)span.data, span.size);
    if (place->rendering == FTRACE_LINE && length && span.data[length - 1] == '\n')
        length--;
    return value_bytes(span.data, length);
}

static void settle(const struct ftrace_format *format, struct ftrace_values *values)
{
    for (uint32_t i = 0; i < format->type.field_count; i++) {
        struct value *value = &values->fields[i];
        if (value_exists(value) && format->places[i].rendering > FTRACE_LINE)
            value->data = (const char *)values->text.data + value->u;
        else if (value_exists(value) && format->type.fields[i].kind == KIND_SEQUENCE)
            value->items = values->elements.items + value->u;
    }
}

const struct value *ftrace_decode(const struct ftrace_format *format, const void *record,
                                  size_t size, struct ftrace_values *values)
{
    bool unsettled = false;
    values->elements.count = values->text.size = 0;
    for (uint32_t i = 0; i < format->type.field_count; i++) {
        const struct ftrace_place *place = &format->places[i];
        enum field_kind kind = format->type.fields[i].kind;
        struct span span = locate(format->machine, place, (struct span){record, size});
        struct value *value = &values->fields[i];
        unsettled |= place->rendering > FTRACE_LINE || kind == KIND_SEQUENCE;
        if (!span.data)
            *value = value_missing(VALUE_UNREADABLE);
        else if (place->rendering > FTRACE_LINE)
            *value = decode_rendered(format, place, span, &values->text);
        else if (kind == KIND_STRING)
            *value = decode_string(place, span);
        else if (kind == KIND_BYTES)
            *value = value_bytes(span.data, span.size);
        else if (kind == KIND_SEQUENCE)
            *value = decode_sequence(format->machine, place, span, values);
        else
            *value = value_unsigned(read_integer(format->machine, place, span.data));
    }
    if (unsettled)
        settle(format, values);
    return values->fields;
}

int32_t ftrace_record_tid(const struct ftrace_format *format, const void *record, size_t size)
{
    const struct ftrace_place *place = &format->common_pid;
    if (!place->size || place->offset + place->size > size)
        return -1;
    return (int32_t)ftrace_read(format->machine, (const uint8_t *)record + place->offset,
                                place->size);
}
