/*
 * A chunk stores values by column, and an event wants them in a row. The rows of a whole chunk
 * would not fit in a processor's cache, so they are made a few at a time.
 */
#pragma once

#include "model/event.h"
#include "store/unpacker.h"

/* A field that is not the same in every row. It has one of the two arrays. */
struct moving_column {
    size_t field;
    const uint64_t *numbers;
    const struct value *values;
};

struct row_reader {
    struct value *next, *end; /* the rows that are made and not yet taken */
    size_t field_count;
    struct value *block;
    struct moving_column *columns;
    size_t column_count;
    size_t made, count; /* of rows */
};

/* Takes the columns of `count` rows from the cursor. False if they are malformed. */
bool row_reader_init(struct row_reader *reader, struct unpacker *unpacker, struct cursor *in,
                     const struct event_type *type, size_t count);

void row_reader_refill(struct row_reader *reader);

/* At most `count` times. The row holds until the next call. */
static inline const struct value *row_reader_next(struct row_reader *reader)
{
    if (UNLIKELY(reader->next == reader->end))
        row_reader_refill(reader);
    reader->next += reader->field_count;
    return reader->next - reader->field_count;
}
