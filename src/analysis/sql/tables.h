/*
 * The tables of a trace, defined once: `weft sql` and the Parquet export both read them from here.
 * A table is a list of columns, and replay hooks that make a row of each fact. See docs/sql.md.
 */
#pragma once

#include "replay/replay.h"

enum column_type {
    TYPE_INTEGER,
    TYPE_REAL,
    TYPE_TEXT, /* not always valid UTF-8 */
    TYPE_JSON,
    TYPE_BOOLEAN,
    TYPE_INSTANT,   /* nanoseconds on the trace's clock */
    TYPE_WALL_TIME, /* nanoseconds since 1970 */
    TYPE_STACK,     /* an id of stack_ids.h */
};

struct table_column {
    const char *name;
    enum column_type type;
};

/* Every table but `frames` starts with these. `processes` lacks the last two. */
enum {
    COLUMN_TS,
    COLUMN_TIME,
    COLUMN_HOST,
    COLUMN_TRACE,
    COLUMN_PID,
    COLUMN_TID,
    COLUMN_COMM,
    COLUMN_FIRST_OWN,
    COLUMNS_MAX = 20,
};

enum {
    FRAME_STACK,
    FRAME_DEPTH,
    FRAME_HOST,
    FRAME_FUNCTION,
    FRAME_FILE,
    FRAME_LINE,
    FRAME_MODULE,
    FRAME_ADDRESS,
    FRAME_LANGUAGE,
    FRAME_COMPLETE,
    FRAME_COLUMN_COUNT,
};

typedef uint32_t column_set;

#define COLUMN_BIT(column) ((column_set)1 << (column))
#define ALL_COLUMNS (COLUMN_BIT(COLUMNS_MAX) - 1)

/* Which events the rows of a stretch of time are made from. */
enum table_reach {
    REACH_ALL,
    REACH_ONWARD, /* those from its start on, since a row is written at its end */
    REACH_CALLS,  /* the same, until its calls have returned; and earlier threads and losses */
    REACH_WITHIN,
};

struct table_scan;

struct trace_table {
    const char *name;
    const char *row; /* what one stands for */
    const struct table_column *columns;
    size_t column_count;
    /* Sets the hooks that make its rows. */
    void (*subscribe)(struct table_scan *scan);
    enum table_reach reach;
    column_set from_the_past; /* columns that make its reach REACH_ALL */
    int name_column;          /* that has the name of the event's type or fact; 0 if none has */
    double usual_rows;        /* next to the other tables', for choosing the order of a join */
};

enum table_id {
    TABLE_EVENTS,
    TABLE_PROCESSES,
    TABLE_THREADS,
    TABLE_STATES,
    TABLE_CALLS,
    TABLE_SPANS,
    TABLE_REQUESTS,
    TABLE_SAMPLES,
    TABLE_WAITS,
    TABLE_FRAMES,
    TABLE_COUNTERS,
    TABLE_LOSSES,
    TABLE_COUNT,
};

extern const struct trace_table *const trace_tables[TABLE_COUNT];

/* A row is an array of cells, one for each column. A cell that does not exist is NULL in SQL. */
#define NO_CELL ((struct value){.state = VALUE_ABSENT})

/* In SQL's order: NULL first, and text by its bytes. Not for TYPE_REAL. */
int cells_compare(bool is_text, const struct value *left, const struct value *right);

struct named_stack;

/* A row of `frames`. It lasts as long as the stack does. */
void frame_row(const struct stack_table *table, const struct named_stack *stack, uint32_t depth,
               struct value *row);
