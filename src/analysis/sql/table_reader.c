/*
 * SQLite pulls rows, while a scan pushes them. There are four ways to join the two:
 *
 * - Usually the scan runs on a fiber, and pauses at each row. No row is kept.
 * - For a GROUP BY, the scan runs to its end into a grouping, from which the rows are then read.
 * - When SQLite starts a plan a second time, the table is on the inside of a join. The scan then
 *   runs into a lookup, with the limits that have not changed, and later starts search that. Should
 *   another limit change, the lookup is made again. So the number of scans is bounded by the number
 *   of limits, however many outer rows there are.
 * - `frames` is read from the stacks that scans have met.
 */
#include "analysis/sql/table_reader.h"

#include <time.h>

#include "base/clock.h"

void reading_plan_destroy(struct reading_plan *plan)
{
    for (size_t i = 0; i < LIMITS_MAX; i++)
        limit_deinit(&plan->first_limits[i]);
    lookup_destroy_scoped(&plan->lookup);
    free(plan);
}

static struct value format_wall_time(struct table_reader *reader, uint64_t nanoseconds)
{
    struct tm parts;
    char *text = reader->wall_time;
    gmtime_r(&(time_t){(time_t)(nanoseconds / SECOND)}, &parts);
    size_t length = strftime(text, sizeof reader->wall_time, "%F %T", &parts);
    snprintf(text + length, sizeof reader->wall_time - length, ".%06u",
             (unsigned)(nanoseconds % SECOND / MICROSECOND));
    return value_text(text);
}

static void receive_row(void *context, enum table_id table, struct value *row)
{
    struct table_reader *reader = context;
    const struct plan *plan = reader->plan;
    if (table != plan->table_id)
        return;
    reader->number++;
    if (plan->columns & COLUMN_BIT(COLUMN_TIME) && value_exists(&row[COLUMN_TIME]))
        row[COLUMN_TIME] = format_wall_time(reader, row[COLUMN_TIME].u);
    for (size_t i = 0; i < plan->limit_count; i++)
        if (reader->scan_limits >> i & 1 &&
            !limit_admits(&reader->limits[i], &row[plan->limits[i].column]))
            return;
    struct error *error = reader->take(reader, row);
    if (UNLIKELY(error))
        table_scan_end(&reader->scan, error);
}

static bool wants_name(void *context, const char *name)
{
    const struct table_reader *reader = context;
    const struct plan *plan = reader->plan;
    for (size_t i = 0; i < plan->limit_count; i++)
        if (reader->scan_limits >> i & 1 && plan->limits[i].column == plan->table->name_column &&
            !limit_admits_name(&reader->limits[i], name))
            return false;
    return true;
}

static void run_scan(void *context)
{
    struct table_reader *reader = context;
    const struct plan *plan = reader->plan;
    struct table_scan *scan = &reader->scan;
    *scan = (struct table_scan){.source = reader->database->source,
                                .tables = 1U << plan->table_id,
                                .columns = plan->columns,
                                .to = TIME_NEVER,
                                .receive = receive_row,
                                .context = reader};
    if (reader->database->numbers_rows) {
        scan->columns = ALL_COLUMNS;
    } else {
        scan->wants_name = plan->table->name_column ? wants_name : NULL;
        for (size_t i = 0; i < plan->limit_count; i++)
            if (reader->scan_limits >> i & 1 && plan->limits[i].column == COLUMN_TS)
                limit_narrow(&reader->limits[i], &scan->from, &scan->to);
    }
    reader->number = 0;
    reader->scan_error = table_scan_run(scan);
    reader->row = NULL;
}

static struct error *pause_at_row(struct table_reader *reader, const struct value *row)
{
    reader->row = row;
    fiber_pause(reader->fiber);
    return NULL;
}

static struct error *advance_scan(struct table_reader *reader)
{
    fiber_resume(reader->fiber);
    return TAKE(reader->scan_error);
}

static struct error *add_to_grouping(struct table_reader *reader, const struct value *row)
{
    return grouping_add(reader->grouping, row);
}

static struct error *advance_grouping(struct table_reader *reader)
{
    return grouping_next(reader->grouping, &reader->row);
}

static struct error *start_first_run(struct table_reader *reader)
{
    bool is_grouped = reader->plan->order_count;
    reader->scan_limits = UINT32_MAX;
    reader->take = is_grouped ? add_to_grouping : pause_at_row;
    reader->advance = is_grouped ? advance_grouping : advance_scan;
    if (!is_grouped)
        return fiber_create(run_scan, reader, &reader->fiber);
    if (!(reader->grouping = grouping_create(reader->plan)))
        return error_no_memory();
    run_scan(reader);
    return TAKE(reader->scan_error);
}

static struct error *add_to_lookup(struct table_reader *reader, const struct value *row)
{
    return lookup_add(reader->lookup, row, reader->number);
}

static struct error *advance_lookup(struct table_reader *reader)
{
    return lookup_next(reader->lookup, &reader->row, &reader->number);
}

static struct error *start_later_run(struct table_reader *reader, struct reading_plan *plan)
{
    uint32_t varying = plan->varying;
    for (size_t i = 0; i < plan->plan.limit_count; i++)
        if (!limits_are_equal(&reader->limits[i], &plan->first_limits[i]))
            varying |= 1U << i;
    if (!plan->lookup || varying != plan->varying) {
        if (plan->lookup)
            lookup_destroy(TAKE(plan->lookup));
        plan->varying = varying;
        TRY(lookup_create(&plan->plan, varying, &plan->lookup));
        reader->lookup = plan->lookup;
        reader->scan_limits = ~varying;
        reader->take = add_to_lookup;
        run_scan(reader);
        TRY(TAKE(reader->scan_error));
        TRY(lookup_finish(plan->lookup));
    }
    reader->lookup = plan->lookup;
    reader->advance = advance_lookup;
    return lookup_search(plan->lookup, reader->limits);
}

static void ignore_row(void *context, enum table_id table, struct value *row)
{
    (void)context, (void)table, (void)row;
}

/* Samples and waits may be derived from another tool's records, and are then not among the events.
 */
static struct error *load_all_stacks(struct database *database)
{
    struct table_scan scan = {
        database->source, .tables = 1U << TABLE_EVENTS | 1U << TABLE_SAMPLES | 1U << TABLE_WAITS,
        .to = TIME_NEVER, .receive = ignore_row};
    if (database->has_all_stacks)
        return NULL;
    database->has_all_stacks = true;
    for (int id = 0; id < TABLE_COUNT; id++)
        for (size_t i = 0; scan.tables >> id & 1 && i < trace_tables[id]->column_count; i++)
            scan.columns |= trace_tables[id]->columns[i].type == TYPE_STACK ? COLUMN_BIT(i) : 0;
    return table_scan_run(&scan);
}

struct error *database_find_stack(struct database *database, int64_t id,
                                  const struct named_stack **stack)
{
    if (!stack_ids_find(&database->source->stacks, id))
        TRY(load_all_stacks(database));
    *stack = stack_ids_find(&database->source->stacks, id);
    return NULL;
}

static struct error *advance_frames(struct table_reader *reader)
{
    const struct stack_ids *ids = &reader->database->source->stacks;
    const struct limit *chosen = &reader->limits[0];
    bool is_chosen = reader->plan->limit_count && chosen->applies;
    reader->row = NULL;
    for (reader->depth++; !reader->stack || reader->depth >= reader->stack->kept->count;) {
        size_t next = reader->next_stack++;
        if (next >= (is_chosen ? chosen->values.count : ids->all.count))
            return NULL;
        reader->depth = 0;
        reader->stack = is_chosen ? NULL : ids->all.items[next];
        const struct value *wanted = chosen->values.items;
        if (is_chosen && !(next && wanted[next].i == wanted[next - 1].i))
            TRY(database_find_stack(reader->database, wanted[next].i, &reader->stack));
    }
    frame_row(&ids->table, reader->stack, reader->depth, reader->frame);
    reader->row = reader->frame;
    reader->number = reader->stack->id ^ reader->depth;
    return NULL;
}

static struct error *start_frames(struct table_reader *reader)
{
    reader->advance = advance_frames;
    reader->next_stack = 0;
    reader->stack = NULL;
    bool is_chosen = reader->plan->limit_count && reader->limits[0].applies;
    return is_chosen ? NULL : load_all_stacks(reader->database);
}

/* A scan that is paused must run to its end, to let go of what it holds. */
static void end_run(struct table_reader *reader)
{
    if (reader->fiber && reader->row) {
        table_scan_end(&reader->scan, NULL);
        error_destroy(advance_scan(reader));
    }
    if (reader->fiber)
        fiber_destroy(TAKE(reader->fiber));
    if (reader->grouping)
        grouping_destroy(TAKE(reader->grouping));
    reader->row = NULL;
}

struct error *table_reader_start(struct table_reader *reader, struct reading_plan *plan,
                                 sqlite3_value **values)
{
    end_run(reader);
    reader->plan = &plan->plan;
    reader->database->tables_read |= 1U << plan->plan.table_id;
    for (size_t i = 0; i < plan->plan.limit_count; i++)
        if (!limit_set(&reader->limits[i], plan->plan.limits[i], values[i]) ||
            (!plan->has_run && !limit_set(&plan->first_limits[i], plan->plan.limits[i], values[i])))
            return error_no_memory();
    bool has_run = plan->has_run;
    plan->has_run = true;
    if (plan->plan.table_id == TABLE_FRAMES)
        TRY(start_frames(reader));
    else
        TRY(has_run ? start_later_run(reader, plan) : start_first_run(reader));
    return reader->advance(reader);
}

void table_reader_deinit(struct table_reader *reader)
{
    end_run(reader);
    for (size_t i = 0; i < LIMITS_MAX; i++)
        limit_deinit(&reader->limits[i]);
}
