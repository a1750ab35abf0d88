/*
 * The inner table of a join is read once for each outer row, and SQLite makes no index for a
 * virtual table. So its rows are copied once into a temporary database, with an index on what
 * varies.
 */
#pragma once

#include "analysis/sql/plan.h"

struct lookup;

/* `varying` has a bit for each of the plan's limits to search by. The plan must outlive it. */
struct error *lookup_create(const struct plan *plan, uint32_t varying, struct lookup **result);
void lookup_destroy(struct lookup *lookup);
DEFINE_CLEANUP(struct lookup, lookup_destroy)

struct error *lookup_add(struct lookup *lookup, const struct value *row, int64_t number);
struct error *lookup_finish(struct lookup *lookup);

/* Starts on the rows that the limits admit, and perhaps on others. The limits must last. */
struct error *lookup_search(struct lookup *lookup, const struct limit *limits);

/* The row is NULL at the end, and lasts until the next. */
struct error *lookup_next(struct lookup *lookup, const struct value **row, int64_t *number);
