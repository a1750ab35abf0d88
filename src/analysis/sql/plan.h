/* How SQLite has chosen to read one table of a query. */
#pragma once

#include "analysis/sql/limit.h"

struct order_term {
    int column;
    bool is_descending;
};

struct plan {
    enum table_id table_id;
    const struct trace_table *table;
    column_set columns; /* that the query uses */
    struct limit_shape limits[LIMITS_MAX];
    size_t limit_count;
    struct order_term order[COLUMNS_MAX]; /* in which rows must come, for a GROUP BY */
    size_t order_count;
};

static inline bool plan_has_text(const struct plan *plan, int column)
{
    return is_text_in_sql(plan->table->columns[column].type);
}

/* Fills in the plan, and SQLite's side of it but for `idxNum`. */
void plan_choose(struct plan *plan, enum table_id table, sqlite3_index_info *info, bool may_group);

/* "ts INTEGER, time TEXT, ..." */
void put_column_declarations(struct buffer *out, const struct trace_table *table);
