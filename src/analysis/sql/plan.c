#include "analysis/sql/plan.h"

void put_column_declarations(struct buffer *out, const struct trace_table *table)
{
    for (size_t i = 0; i < table->column_count; i++) {
        enum column_type type = table->columns[i].type;
        buffer_printf(out, "%s\"%s\" %s", i ? ", " : "", table->columns[i].name,
                      is_text_in_sql(type) ? "TEXT"
                      : type == TYPE_REAL  ? "REAL"
                                           : "INTEGER");
    }
}

/* A guess at the share of rows that a limit leaves. */
static double share_of(const struct trace_table *table, struct limit_shape shape)
{
    enum column_type type = table->columns[shape.column].type;
    if (shape.kind != LIMIT_AMONG)
        return 0.25;
    return type == TYPE_INSTANT || type == TYPE_STACK                    ? 1e-5
           : shape.column == COLUMN_HOST || shape.column == COLUMN_TRACE ? 0.9
                                                                         : 0.02;
}

static void choose_order(struct plan *plan, sqlite3_index_info *info)
{
    if (sqlite3_vtab_distinct(info) != 1 || info->nOrderBy > COLUMNS_MAX)
        return;
    for (int i = 0; i < info->nOrderBy; i++) {
        int column = info->aOrderBy[i].iColumn;
        if (column < 0 || plan->table->columns[column].type == TYPE_REAL)
            return;
        plan->order[i] = (struct order_term){column, info->aOrderBy[i].desc};
    }
    plan->order_count = (size_t)info->nOrderBy;
    info->orderByConsumed = true;
}

/*
 * A limit with a constant saves rows, but the trace must still be read. One with a value from an
 * outer loop is answered from an index. The costs say so, which has SQLite hand down the conditions
 * of a join, and keeps it from reading the trace once for each side of an OR.
 */
void plan_choose(struct plan *plan, enum table_id table, sqlite3_index_info *info, bool may_group)
{
    *plan = (struct plan){table, trace_tables[table], (column_set)info->colUsed & ALL_COLUMNS};
    double rows = plan->table->usual_rows, cost = rows;
    for (int i = 0; i < info->nConstraint && plan->limit_count < LIMITS_MAX; i++) {
        struct limit_shape *shape = &plan->limits[plan->limit_count];
        if (!limit_shape_of(plan->table, info, i, shape) ||
            (table == TABLE_FRAMES && (shape->column != FRAME_STACK || shape->kind != LIMIT_AMONG)))
            continue;
        sqlite3_value *constant;
        bool is_constant =
            shape->is_list || sqlite3_vtab_rhs_value(info, i, &constant) == SQLITE_OK;
        rows *= share_of(plan->table, *shape);
        cost *= is_constant ? 0.9 : share_of(plan->table, *shape);
        info->aConstraintUsage[i].argvIndex = (int)++plan->limit_count;
        if (shape->is_list)
            sqlite3_vtab_in(info, i, true);
    }
    if (may_group && table != TABLE_FRAMES)
        choose_order(plan, info);
    info->estimatedRows = (sqlite3_int64)rows + 1;
    info->estimatedCost = cost + 10;
}
