/* The result of a query as text. Traced text drives neither a terminal nor a spreadsheet. */
#pragma once

#include "analysis/sql/query.h"

enum result_format {
    RESULT_TABLE,
    RESULT_JSON,
    RESULT_CSV,
};

/* Runs the query to its end. `write` takes the output a part at a time. */
struct error *result_write(struct query *query, enum result_format format,
                           struct error *(*write)(const void *data, size_t size));

/* The tables with their columns, and the functions. */
void result_put_tables(struct buffer *out, enum result_format format);
