#include "output/top/snapshot.h"

#include <math.h>

#define HISTORY_BYTES_MAX ((size_t)32 << 20)

void snapshot_destroy(struct top_snapshot *snapshot)
{
    for (int table = 0; table < TOP_TABLE_COUNT; table++)
        free(snapshot->tables[table].rows.items);
    arena_deinit(&snapshot->arena);
    free(snapshot);
}

struct top_row *snapshot_add_row(struct top_snapshot *snapshot, enum top_table table,
                                 const char *name, const char *note)
{
    struct top_row row = {arena_copy_text(&snapshot->arena, name),
                          note ? arena_copy_text(&snapshot->arena, note) : NULL};
    for (int i = 0; i < ROW_VALUES_MAX; i++)
        row.values[i] = NAN;
    struct top_rows *rows = &snapshot->tables[table];
    if (row.name && ARRAY_PUSH(&rows->rows, row))
        return &rows->rows.items[rows->rows.count - 1];
    snapshot->failed = true;
    return NULL;
}

struct row_order {
    int column;
    int direction;
};

/* What is not known comes last either way. */
static int compare_values(double left, double right, int direction)
{
    if (isnan(left) || isnan(right))
        return !!isnan(left) - !!isnan(right);
    return direction * ((left < right) - (left > right));
}

static int compare_rows(const void *left_pointer, const void *right_pointer, void *context)
{
    const struct top_row *left = left_pointer, *right = right_pointer;
    const struct row_order *order = context;
    for (int i = 0; order->column != SORT_BY_NAME && i < ROW_VALUES_MAX; i++) {
        int column = (order->column + ROW_VALUES_MAX - i) % ROW_VALUES_MAX;
        int result = compare_values(left->values[column], right->values[column], order->direction);
        if (result)
            return result;
    }
    if (left->rank != right->rank)
        return left->rank < right->rank ? -order->direction : order->direction;
    return order->direction * strverscmp(left->name, right->name);
}

void snapshot_sort(struct top_snapshot *snapshot, enum top_table table, int column,
                   bool is_reversed)
{
    struct top_rows *rows = &snapshot->tables[table];
    if (rows->rows.count)
        qsort_r(rows->rows.items, rows->rows.count, sizeof(struct top_row), compare_rows,
                &(struct row_order){column, is_reversed ? -1 : 1});
}

static size_t footprint(const struct top_snapshot *snapshot)
{
    size_t bytes = sizeof *snapshot + snapshot->arena.total;
    for (int table = 0; table < TOP_TABLE_COUNT; table++)
        bytes += snapshot->tables[table].rows.capacity * sizeof(struct top_row);
    return bytes;
}

bool periods_add(struct top_history *history, struct top_snapshot *snapshot)
{
    if (!ARRAY_PUSH(&history->kept, snapshot)) {
        snapshot_destroy(snapshot);
        return false;
    }
    history->bytes += footprint(snapshot);
    struct top_snapshot **kept = history->kept.items;
    size_t dropped = 0;
    for (; history->bytes > HISTORY_BYTES_MAX && kept[dropped] != snapshot; dropped++) {
        history->bytes -= footprint(kept[dropped]);
        snapshot_destroy(kept[dropped]);
    }
    history->forgotten += dropped;
    history->kept.count -= dropped;
    memmove(kept, kept + dropped, history->kept.count * sizeof(void *));
    return true;
}

void periods_deinit(struct top_history *history)
{
    for (size_t i = 0; i < history->kept.count; i++)
        snapshot_destroy(history->kept.items[i]);
    free(history->kept.items);
}
