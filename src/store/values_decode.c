#include "store/values_decode.h"

enum {
    BLOCK_ROWS = 32,
};

/* The values of one field: every `stride`th of an array that holds its siblings too. */
struct slice {
    struct value *first;
    size_t count;
    size_t stride;
};

#define FOR_EACH_EXISTING(value, slice)                                                            \
    for (size_t row_ = 0; row_ < (slice).count; row_++)                                            \
        if ((value) = &(slice).first[row_ * (slice).stride], value_exists(value))

static struct value *unpack_rows(struct unpacker *unpacker, struct cursor *in,
                                 const struct field *fields, size_t field_count, uint64_t rows);

/* Gives each value its state and its number. Returns how many exist. */
static size_t unpack_numbers(struct unpacker *unpacker, struct cursor *in,
                             const struct field *field, struct slice slice)
{
    uint64_t *numbers = unpacker->numbers;
    bool has_numbers = field->kind != KIND_STRUCT;
    bool all_present = skip_zero_column(in, slice.count);
    if (all_present && has_numbers) {
        if (!unpack_column(unpacker, in, numbers, slice.count))
            return 0;
        for (size_t row = 0; row < slice.count; row++)
            slice.first[row * slice.stride] = value_unsigned(numbers[row]);
        return slice.count;
    }
    if (!all_present && !unpack_column(unpacker, in, numbers, slice.count))
        return 0;
    size_t existing = 0;
    for (size_t row = 0; row < slice.count; row++) {
        uint64_t state = all_present ? VALUE_PRESENT : numbers[row];
        if (state > VALUE_OPTIMISED_OUT)
            state = VALUE_UNKNOWN;
        slice.first[row * slice.stride] = (struct value){.state = (uint32_t)state};
        existing += state < VALUE_ABSENT;
    }
    if (has_numbers && unpack_column(unpacker, in, numbers, existing)) {
        struct value *value;
        FOR_EACH_EXISTING(value, slice)
        value->u = *numbers++;
    }
    return existing;
}

/* Takes the values' numbers as their lengths, and returns the sum. */
static uint64_t adopt_lengths(struct cursor *in, struct slice slice)
{
    uint64_t total = 0;
    struct value *value;
    FOR_EACH_EXISTING(value, slice)
    {
        if (UNLIKELY(value->u > UINT32_MAX))
            return cursor_fail(in);
        value->length = (uint32_t)value->u;
        total += value->length;
    }
    return total;
}

static void unpack_field(struct unpacker *unpacker, struct cursor *in, const struct field *field,
                         struct slice slice)
{
    size_t existing = unpack_numbers(unpacker, in, field, slice);
    struct value *value;
    if (in->failed)
        return;
    if (field->kind == KIND_STRING || field->kind == KIND_BYTES) {
        const char *data = (const char *)cursor_take(in, adopt_lengths(in, slice)).next;
        if (in->failed)
            return;
        FOR_EACH_EXISTING(value, slice)
        {
            value->data = data;
            data += value->length;
        }
    } else if (field->kind == KIND_STRUCT || field->kind == KIND_SEQUENCE) {
        bool is_struct = field->kind == KIND_STRUCT;
        uint64_t rows = is_struct ? existing : adopt_lengths(in, slice);
        const struct value *items = unpack_rows(unpacker, in, field->members, field->count, rows);
        if (!items)
            return;
        FOR_EACH_EXISTING(value, slice)
        {
            value->length = is_struct ? field->count : value->length;
            value->items = items;
            items += value->length;
        }
    }
}

/* Row after row, as events and structs hold their values; or NULL. */
static struct value *unpack_rows(struct unpacker *unpacker, struct cursor *in,
                                 const struct field *fields, size_t field_count, uint64_t rows)
{
    if (rows > COLUMN_LENGTH_MAX)
        cursor_fail(in);
    struct value *values = unpacker_allocate(unpacker, in, rows * field_count, sizeof *values);
    for (size_t i = 0; rows && i < field_count && !in->failed; i++)
        unpack_field(unpacker, in, &fields[i], (struct slice){values + i, rows, field_count});
    return in->failed ? NULL : values;
}

static bool is_plain_number(const struct field *field)
{
    return field->kind != KIND_STRING && field->kind != KIND_BYTES && field->kind != KIND_STRUCT &&
           field->kind != KIND_SEQUENCE;
}

bool row_reader_init(struct row_reader *reader, struct unpacker *unpacker, struct cursor *in,
                     const struct event_type *type, size_t count)
{
    size_t field_count = type->field_count, block_rows = MIN(count, (size_t)BLOCK_ROWS);
    *reader = (struct row_reader){.field_count = field_count, .count = count};
    if (count <= BLOCK_ROWS || !field_count) {
        reader->next = unpack_rows(unpacker, in, type->fields, field_count, count);
        return reader->next;
    }
    struct value *block = unpacker_allocate(unpacker, in, block_rows * field_count, sizeof *block);
    reader->columns = unpacker_allocate(unpacker, in, field_count, sizeof *reader->columns);
    reader->block = block;
    for (size_t i = 0; i < field_count && !in->failed; i++) {
        struct moving_column column = {i};
        uint64_t constant = 0;
        if (!is_plain_number(&type->fields[i]) || !skip_zero_column(in, count))
            column.values = unpack_rows(unpacker, in, &type->fields[i], 1, count);
        else if (!skip_constant_column(in, &constant))
            column.numbers = unpack_bounded(unpacker, in, count, UINT64_MAX);
        for (size_t row = 0; row < block_rows; row++)
            block[row * field_count + i] = value_unsigned(constant);
        if (column.values || column.numbers)
            reader->columns[reader->column_count++] = column;
    }
    return !in->failed;
}

void row_reader_refill(struct row_reader *reader)
{
    size_t rows = MIN(reader->count - reader->made, (size_t)BLOCK_ROWS);
    size_t stride = reader->field_count, made = reader->made;
    for (size_t i = 0; i < reader->column_count; i++) {
        struct moving_column column = reader->columns[i];
        struct value *values = reader->block + column.field;
        if (column.numbers)
            for (size_t row = 0; row < rows; row++)
                values[row * stride].u = column.numbers[made + row];
        else
            for (size_t row = 0; row < rows; row++)
                values[row * stride] = column.values[made + row];
    }
    reader->made += rows;
    reader->next = reader->block;
    reader->end = reader->block + rows * stride;
}
