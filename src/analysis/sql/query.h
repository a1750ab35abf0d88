/* One SQL query over the tables of a trace. See docs/sql.md. */
#pragma once

#include "analysis/sql/scan.h"

struct query;

/* A value of a result. Its kind is KIND_SIGNED, KIND_FLOAT, KIND_STRING or KIND_BYTES. */
struct query_cell {
    enum field_kind kind;
    struct value value; /* which does not exist for NULL */
};

/*
 * A mistake in the text, or anything but one statement that only reads, is ERROR_USAGE. The trace
 * is not read yet. The source must outlive the query, and be described before its first row.
 */
struct error *query_create(struct table_source *source, const char *text, size_t size,
                           struct query **result);
void query_destroy(struct query *query);
DEFINE_CLEANUP(struct query, query_destroy)

size_t query_column_count(const struct query *query);
const char *query_column_name(const struct query *query, size_t column);

/* The row is NULL at the end, and lasts until the next. */
struct error *query_next(struct query *query, const struct query_cell **row);

bool query_has_read(const struct query *query, enum table_id table);
