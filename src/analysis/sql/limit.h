/*
 * A condition of a query that SQLite has handed down, such as `pid = 7`. SQLite tests every row
 * again, so a limit may admit too much, but never too little.
 */
#pragma once

#include <sqlite3.h>

#include "analysis/sql/tables.h"

enum limit_kind {
    LIMIT_AMONG,
    LIMIT_AT_LEAST, /* these two are for integers */
    LIMIT_AT_MOST,
    LIMIT_GLOB, /* and these for the names of types */
    LIMIT_LIKE,
};

enum {
    LIMITS_MAX = 12,
};

/* What the query says, before there is a value to compare with. */
struct limit_shape {
    int column;
    enum limit_kind kind;
    bool is_text;
    bool is_list; /* all the values of an IN come at once */
};

/* Zero admits all. */
struct limit {
    struct limit_shape shape;
    bool applies;               /* its value is of a type for which it can tell */
    ARRAY(struct value) values; /* sorted; with none, it admits nothing */
    struct arena arena;
};

/* To SQLite, the wall clock is text. */
static inline bool is_text_in_sql(enum column_type type)
{
    return type == TYPE_TEXT || type == TYPE_JSON || type == TYPE_WALL_TIME;
}

/* False if SQLite's constraint of this index cannot be a limit. */
bool limit_shape_of(const struct trace_table *table, sqlite3_index_info *info, int index,
                    struct limit_shape *shape);

/* Replaces what it held. False without memory. */
bool limit_set(struct limit *limit, struct limit_shape shape, sqlite3_value *value);
void limit_deinit(struct limit *limit);

bool limits_are_equal(const struct limit *left, const struct limit *right);
bool limit_admits(const struct limit *limit, const struct value *cell);
bool limit_admits_name(const struct limit *limit, const char *name);

/* Narrows a range to the integers that the limit admits. */
void limit_narrow(const struct limit *limit, uint64_t *from, uint64_t *to);
