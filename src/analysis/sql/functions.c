/* The functions that Weft adds to SQL. Each gives NULL for NULL, as SQLite's own do. */
#include <math.h>

#include "analysis/sql/table_reader.h"
#include "base/put.h"
#include "base/units.h"

static void fail(sqlite3_context *context, struct error *error)
{
    sqlite3_result_error_code(context, database_status(sqlite3_user_data(context), error));
}

static bool is_null(sqlite3_value *value)
{
    return sqlite3_value_type(value) == SQLITE_NULL;
}

static const char *text_of(sqlite3_value *value)
{
    return (const char *)sqlite3_value_text(value) ?: "";
}

static bool is_number(sqlite3_context *context, const char *function, sqlite3_value *value)
{
    int type = sqlite3_value_numeric_type(value);
    if (type == SQLITE_TEXT || type == SQLITE_BLOB)
        fail(context, error_usage("%s() takes a number, not '%.40s'", function, text_of(value)));
    return type == SQLITE_INTEGER || type == SQLITE_FLOAT;
}

static void give_amount(sqlite3_context *context, sqlite3_value *value,
                        struct short_text (*format)(uint64_t amount))
{
    double amount = round(sqlite3_value_double(value));
    char text[sizeof(struct short_text) + 1];
    snprintf(text, sizeof text, "%s%s", amount < 0 ? "-" : "",
             format(fabs(amount) < 0x1p64 ? (uint64_t)fabs(amount) : 0).text);
    if (fabs(amount) < 0x1p64)
        sqlite3_result_text(context, text, -1, SQLITE_TRANSIENT);
}

static void duration(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    if (is_number(context, "duration", values[0]))
        give_amount(context, values[0], format_duration);
}

static void size(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    if (is_number(context, "size", values[0]))
        give_amount(context, values[0], format_size);
}

static void give_time(sqlite3_context *context, sqlite3_value *value, uint64_t origin)
{
    uint64_t time;
    if (is_null(value))
        return;
    struct error *error = parse_duration(text_of(value), &time);
    if (error)
        fail(context, error);
    else
        sqlite3_result_int64(context, (int64_t)(origin + MIN(time, INT64_MAX - origin)));
}

static void nanoseconds(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    give_time(context, values[0], 0);
}

static void moment(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    const struct database *database = sqlite3_user_data(context);
    give_time(context, values[0], database->source->start);
}

/*
 * A probe's fields have names such as $retval and at.y, which ->> would take as paths. That
 * operator also rounds an integer from 2^63 on, such as a kernel's address, so its digits are given
 * as text.
 */
static void field(sqlite3_context *context, int count, sqlite3_value **values)
{
    static const char query[] =
        "SELECT iif(typeof(value) = 'real' AND ?1 -> path NOT GLOB '*[^0-9]*' AND value > 9e18,"
        "           ?1 -> path, value)"
        "FROM (SELECT path, ?1 ->> path AS value FROM (SELECT '$.\"' || ?2 || '\"' AS path))";
    (void)count;
    struct database *database = sqlite3_user_data(context);
    if (is_null(values[0]) || is_null(values[1]))
        return;
    if (!database->field_query)
        sqlite3_prepare_v2(database->connection, query, -1, &database->field_query, NULL);
    sqlite3_stmt *statement = database->field_query;
    if (statement && sqlite3_bind_value(statement, 1, values[0]) == SQLITE_OK &&
        sqlite3_bind_value(statement, 2, values[1]) == SQLITE_OK &&
        sqlite3_step(statement) == SQLITE_ROW)
        sqlite3_result_value(context, sqlite3_column_value(statement, 0));
    else
        fail(context, error_usage("field() takes a column such as fields, and a name: %s",
                                  sqlite3_errmsg(database->connection)));
    sqlite3_reset(statement);
}

static const struct kept_stack *find_stack(sqlite3_context *context, sqlite3_value *id)
{
    const struct named_stack *stack = NULL;
    if (is_null(id))
        return NULL;
    struct error *error =
        database_find_stack(sqlite3_user_data(context), sqlite3_value_int64(id), &stack);
    if (error || !stack)
        fail(context, error
                          ?: error_usage("'%.40s' is not one of this trace's stacks\n"
                                         "give the column that is called stack",
                                         text_of(id)));
    return stack ? stack->kept : NULL;
}

static const struct frame *frame_at(sqlite3_context *context, const struct kept_stack *stack,
                                    uint32_t depth)
{
    const struct database *database = sqlite3_user_data(context);
    return &database->source->stacks.table.frames.items[stack->frames[depth]];
}

static void stack_text(sqlite3_context *context, int count, sqlite3_value **values)
{
    const struct kept_stack *stack = find_stack(context, values[0]);
    int64_t most = count > 1 ? sqlite3_value_int64(values[1]) : INT64_MAX;
    AUTO_BUFFER struct buffer text = {0};
    for (uint32_t depth = 0; stack && depth < MIN(stack->count, most); depth++) {
        const struct frame *frame = frame_at(context, stack, depth);
        buffer_append_text(&text, depth ? " < " : "");
        if (frame->function)
            buffer_append_text(&text, frame->function);
        else
            frame_put_name(&text, frame);
    }
    if (text.failed)
        sqlite3_result_error_nomem(context);
    else if (text.size)
        sqlite3_result_text(context, (char *)text.data, (int)text.size, SQLITE_TRANSIENT);
}

static void stack_has(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    const struct kept_stack *stack = find_stack(context, values[0]);
    if (!stack || is_null(values[1]))
        return;
    bool has = false;
    for (uint32_t depth = 0; !has && depth < stack->count; depth++) {
        const char *function = frame_at(context, stack, depth)->function;
        has = function && sqlite3_strglob(text_of(values[1]), function) == 0;
    }
    sqlite3_result_int(context, has);
}

/* How often each value came. Durations repeat, so this is far smaller than a list of them. */
struct percentile {
    struct map integers, reals; /* a count in the place of each pointer */
    uint64_t count;
    double percent;
};

struct counted_value {
    long double value; /* which holds every integer */
    uint64_t count;
    bool is_integer;
};

static void add_to_percentile(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    struct percentile *state = sqlite3_aggregate_context(context, sizeof *state);
    int percent_type = sqlite3_value_numeric_type(values[1]);
    double percent = sqlite3_value_double(values[1]);
    if (!state) {
        sqlite3_result_error_nomem(context);
    } else if (percent_type > SQLITE_FLOAT || percent < 0 || percent > 100 ||
               (state->count && percent != state->percent)) {
        fail(context, error_usage("percentile() takes one percentage from 0 to 100, not '%.40s'\n"
                                  "for example: percentile(dur, 99)",
                                  text_of(values[1])));
    } else if (is_number(context, "percentile", values[0])) {
        bool is_integer = sqlite3_value_type(values[0]) == SQLITE_INTEGER;
        struct map *counts = is_integer ? &state->integers : &state->reals;
        uint64_t key = is_integer ? (uint64_t)sqlite3_value_int64(values[0])
                                  : value_float(sqlite3_value_double(values[0])).u;
        state->percent = percent;

        if (map_put(counts, key, (void *)((uintptr_t)map_get(counts, key) + 1)))
            state->count++;
        else
            sqlite3_result_error_nomem(context);
    }
}

static int compare_counted(const void *left, const void *right)
{
    const struct counted_value *first = left, *second = right;
    return (first->value > second->value) - (first->value < second->value);
}

/* By nearest rank, so it is a value that occurred. */
static void give_percentile(sqlite3_context *context, const struct percentile *state)
{
    AUTO_FREE struct counted_value *all =
        calloc(state->integers.count + state->reals.count + 1, sizeof *all);
    if (!all) {
        sqlite3_result_error_nomem(context);
        return;
    }
    size_t count = 0;
    MAP_FOR_EACH (entry, &state->integers)
        all[count++] = (struct counted_value){(int64_t)entry->key, (uintptr_t)entry->value, true};
    MAP_FOR_EACH (entry, &state->reals)
        all[count++] =
            (struct counted_value){value_unsigned(entry->key).f, (uintptr_t)entry->value};
    qsort(all, count, sizeof *all, compare_counted);
    /* In whole numbers, since 99.9% of 1,000 must not come to a little over 999. */
    const uint64_t whole = 100000000000;
    unsigned __int128 parts = (unsigned __int128)llround(state->percent * 1e9) * state->count;
    uint64_t rank = (uint64_t)((parts + whole - 1) / whole);
    const struct counted_value *found = all;
    for (uint64_t seen = found->count; seen < rank; seen += found->count)
        found++;
    if (found->is_integer)
        sqlite3_result_int64(context, (int64_t)found->value);
    else
        sqlite3_result_double(context, (double)found->value);
}

static void finish_percentile(sqlite3_context *context)
{
    struct percentile *state = sqlite3_aggregate_context(context, 0);
    if (!state)
        return;
    if (state->count)
        give_percentile(context, state);
    map_deinit(&state->integers);
    map_deinit(&state->reals);
}

int functions_add(struct database *database)
{
    static const struct {
        const char *name;
        int arguments;
        void (*call)(sqlite3_context *context, int count, sqlite3_value **values);
    } functions[] = {
        {"duration", 1, duration},     {"size", 1, size},           {"nanoseconds", 1, nanoseconds},
        {"moment", 1, moment},         {"field", 2, field},         {"stack_text", 1, stack_text},
        {"stack_text", 2, stack_text}, {"stack_has", 2, stack_has},
    };
    int flags = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    int status = sqlite3_create_function(database->connection, "percentile", 2, flags, database,
                                         NULL, add_to_percentile, finish_percentile);
    for (size_t i = 0; i < COUNT_OF(functions) && status == SQLITE_OK; i++)
        status =
            sqlite3_create_function(database->connection, functions[i].name, functions[i].arguments,
                                    flags, database, functions[i].call, NULL, NULL);
    return status;
}

void functions_deinit(struct database *database)
{
    sqlite3_finalize(TAKE(database->field_query));
}
