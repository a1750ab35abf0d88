/*
 * Puts rows in the order of a GROUP BY. SQLite would sort every row, which takes several times as
 * long as reading the trace. But a trace has many rows in few groups, so this finds each row's
 * group by a hash, and sorts only the groups.
 */
#pragma once

#include "analysis/sql/plan.h"

struct grouping;

/* The plan must outlive it. NULL without memory. */
struct grouping *grouping_create(const struct plan *plan);
void grouping_destroy(struct grouping *grouping);
DEFINE_CLEANUP(struct grouping, grouping_destroy)

struct error *grouping_add(struct grouping *grouping, const struct value *row);

/* After the last row has been added. The row is NULL at the end, and lasts until the next. */
struct error *grouping_next(struct grouping *grouping, const struct value **row);
