/* How each of a snapshot's tables is drawn. */
#pragma once

#include "output/top/canvas.h"
#include "output/top/snapshot.h"

struct table_state {
    int column; /* sorted by; or SORT_BY_NAME */
    bool is_reversed;
    int first_row;
    int page; /* the rows that fitted when it was last drawn */
};

struct table_state table_first_state(enum top_table table);

/* The column `step` places along from the present one, among those that have values. */
int table_next_column(const struct top_snapshot *snapshot, enum top_table table, int column,
                      int step);

/* A line of headings, and as many rows as fit. */
void table_draw(struct canvas *canvas, struct screen_area area, struct top_snapshot *snapshot,
                enum top_table table, struct table_state *state, bool has_focus);
