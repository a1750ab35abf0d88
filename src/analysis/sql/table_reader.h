/* Gives SQLite the rows of a table one at a time, in whichever way suits the query. */
#pragma once

#include "analysis/sql/database.h"
#include "analysis/sql/grouping.h"
#include "analysis/sql/lookup.h"
#include "input/fiber.h"

/* A plan, and what has been learnt by following it. A subquery gets a new reader each time. */
struct reading_plan {
    struct plan plan;
    bool has_run;
    struct limit first_limits[LIMITS_MAX];
    uint32_t varying;      /* a bit for each limit that has had another value since */
    struct lookup *lookup; /* from the second run on */
};

void reading_plan_destroy(struct reading_plan *plan);

/* Starts with only `database` set, and must not move. */
struct table_reader {
    struct database *database;
    const struct value *row; /* NULL at the end */
    int64_t number;          /* of the row; it means something only with `numbers_rows` */

    const struct plan *plan;
    struct limit limits[LIMITS_MAX];
    struct error *(*advance)(struct table_reader *reader);
    struct table_scan scan;
    uint32_t scan_limits; /* a bit for each limit that the scan applies */
    struct error *(*take)(struct table_reader *reader, const struct value *row);
    struct error *scan_error;
    char wall_time[64];
    struct fiber *fiber;
    struct grouping *grouping;
    struct lookup *lookup; /* the plan's */
    size_t next_stack;
    const struct named_stack *stack;
    uint32_t depth;
    struct value frame[FRAME_COLUMN_COUNT];
};

/* Goes to the first row. There is a value for each of the plan's limits. */
struct error *table_reader_start(struct table_reader *reader, struct reading_plan *plan,
                                 sqlite3_value **values);
void table_reader_deinit(struct table_reader *reader);

/* The stack is NULL if the trace has none with this id. */
struct error *database_find_stack(struct database *database, int64_t id,
                                  const struct named_stack **stack);
