#include "analysis/sql/limit.h"

#include <strings.h>

/* Within this, a double converts to an integer and back without overflow. */
#define REAL_BOUND 0x1p62

bool limit_shape_of(const struct trace_table *table, sqlite3_index_info *info, int index,
                    struct limit_shape *shape)
{
    const struct sqlite3_index_constraint *constraint = &info->aConstraint[index];
    int column = constraint->iColumn;
    if (!constraint->usable || column < 0 || table->columns[column].type == TYPE_REAL)
        return false;
    *shape = (struct limit_shape){column, .is_text = is_text_in_sql(table->columns[column].type)};
    switch (constraint->op) {
    case SQLITE_INDEX_CONSTRAINT_EQ:
        shape->kind = LIMIT_AMONG;
        shape->is_list = sqlite3_vtab_in(info, index, -1);
        return strcasecmp(sqlite3_vtab_collation(info, index), "BINARY") == 0;
    case SQLITE_INDEX_CONSTRAINT_GT:
    case SQLITE_INDEX_CONSTRAINT_GE:
        shape->kind = LIMIT_AT_LEAST;
        return !shape->is_text;
    case SQLITE_INDEX_CONSTRAINT_LT:
    case SQLITE_INDEX_CONSTRAINT_LE:
        shape->kind = LIMIT_AT_MOST;
        return !shape->is_text;
    case SQLITE_INDEX_CONSTRAINT_GLOB:
    case SQLITE_INDEX_CONSTRAINT_LIKE:
        shape->kind = constraint->op == SQLITE_INDEX_CONSTRAINT_GLOB ? LIMIT_GLOB : LIMIT_LIKE;
        return column && column == table->name_column;
    default:
        return false;
    }
}

/* Nothing equals NULL. How text compares with another type depends on where that comes from. */
static bool add_text(struct limit *limit, sqlite3_value *value)
{
    int type = sqlite3_value_type(value);
    limit->applies &= type == SQLITE_TEXT || type == SQLITE_NULL;
    if (type != SQLITE_TEXT)
        return true;
    const unsigned char *text = sqlite3_value_text(value);
    size_t size = (size_t)sqlite3_value_bytes(value);
    const char *copy = text ? arena_copy(&limit->arena, text, size) : NULL;
    return copy && ARRAY_PUSH(&limit->values, value_bytes(copy, size));
}

/* A fraction is cut off. As every bound is inclusive, that excludes no integer. */
static bool add_number(struct limit *limit, sqlite3_value *value)
{
    sqlite3_value *copy =
        sqlite3_value_type(value) == SQLITE_TEXT ? sqlite3_value_dup(value) : NULL;
    int type = copy ? sqlite3_value_numeric_type(copy) : sqlite3_value_type(value);
    double real = type == SQLITE_FLOAT ? sqlite3_value_double(copy ?: value) : 0;
    bool is_number =
        type == SQLITE_INTEGER || (type == SQLITE_FLOAT && real > -REAL_BOUND && real < REAL_BOUND);
    int64_t number = is_number ? sqlite3_value_int64(copy ?: value) : 0;
    sqlite3_value_free(copy);
    limit->applies &= is_number || type == SQLITE_NULL;
    return !is_number || ARRAY_PUSH(&limit->values, value_signed(number));
}

static int compare_values(const void *left, const void *right, void *is_text)
{
    return cells_compare(*(bool *)is_text, left, right);
}

bool limit_set(struct limit *limit, struct limit_shape shape, sqlite3_value *value)
{
    bool (*add)(struct limit *, sqlite3_value *) = shape.is_text ? add_text : add_number;
    limit->shape = shape;
    limit->applies = true;
    limit->values.count = 0;
    arena_reset(&limit->arena);
    if (!shape.is_list)
        return add(limit, value);
    sqlite3_value *item;
    int status = sqlite3_vtab_in_first(value, &item);
    for (; status == SQLITE_OK; status = sqlite3_vtab_in_next(value, &item))
        if (!add(limit, item))
            return false;
    if (limit->values.count)
        qsort_r(limit->values.items, limit->values.count, sizeof(struct value), compare_values,
                &shape.is_text);
    return status == SQLITE_DONE;
}

void limit_deinit(struct limit *limit)
{
    free(limit->values.items);
    arena_deinit(&limit->arena);
    *limit = (struct limit){0};
}

bool limits_are_equal(const struct limit *left, const struct limit *right)
{
    bool are_equal = left->applies == right->applies && left->values.count == right->values.count;
    for (size_t i = 0; are_equal && i < left->values.count; i++)
        are_equal =
            !cells_compare(left->shape.is_text, &left->values.items[i], &right->values.items[i]);
    return are_equal;
}

bool limit_admits(const struct limit *limit, const struct value *cell)
{
    const struct value *values = limit->values.items;
    size_t count = limit->values.count;
    if (!limit->applies)
        return true;
    if (!count || !value_exists(cell))
        return false;
    if (limit->shape.kind == LIMIT_AT_LEAST)
        return cell->i >= values->i;
    if (limit->shape.kind == LIMIT_AT_MOST)
        return cell->i <= values->i;
    if (limit->shape.kind != LIMIT_AMONG)
        return true;
    bool is_text = limit->shape.is_text;
    size_t place = COUNT_WHILE(count - 1, i, cells_compare(is_text, &values[i], cell) < 0);
    return !cells_compare(is_text, &values[place], cell);
}

bool limit_admits_name(const struct limit *limit, const char *name)
{
    struct value cell = value_text(name);
    if (!limit->applies || !limit->values.count || limit->shape.kind == LIMIT_AMONG)
        return limit_admits(limit, &cell);
    const char *pattern = limit->values.items->data;
    return !(limit->shape.kind == LIMIT_GLOB ? sqlite3_strglob(pattern, name)
                                             : sqlite3_strlike(pattern, name, 0));
}

void limit_narrow(const struct limit *limit, uint64_t *from, uint64_t *to)
{
    if (!limit->applies || !limit->values.count)
        return;
    uint64_t least = (uint64_t)MAX(limit->values.items[0].i, 0);
    uint64_t most = (uint64_t)MAX(limit->values.items[limit->values.count - 1].i, 0);
    if (limit->shape.kind != LIMIT_AT_MOST)
        *from = MAX(*from, least);
    if (limit->shape.kind != LIMIT_AT_LEAST)
        *to = MIN(*to, most);
}
