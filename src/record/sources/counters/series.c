/*
 * The kernel advances some totals of time in steps: a CPU's by 10 ms. Read every 10 ms, such a
 * total jumps by none, one or two steps, which says nothing of the rate and may exceed the time
 * that has passed. So its period lasts until it spans several steps, and an amount that does not
 * fit in its period is carried into the next.
 */
#include "record/sources/counters/series.h"

#include "base/clock.h"

/* How long an exited process is remembered, for the readings that are on their way. */
#define AFTERLIFE (2 * SECOND)
/* Ten, less some slack for a reading that comes early. */
#define STEPS_IN_PERIOD 9.5

/* One counter on one CPU or in one process. */
struct series {
    uint64_t ts;     /* of the last reading; 0 before the first */
    double value;    /* as far as it has been told */
    bool has_moved;  /* since the first reading */
    bool is_stale;   /* the first reading may have been old when it was taken */
    bool shows_zero; /* the next time: once after activity, so that a plot comes down */
};

struct counted_process {
    struct task task;
    uint64_t start; /* 0 if its totals were not zero then */
    uint64_t end;   /* 0 while it runs */
};

static const struct field fields[] = {
    {"name", KIND_STRING},
    {"value", KIND_FLOAT},
    {"period", KIND_UNSIGNED, DISPLAY_DURATION}, /* of a delta only */
};

struct counter_type {
    struct event_type type;
    struct attribute attributes[2];
};

static const struct event_type *create_type(struct arena *arena, const struct counter *counter)
{
    struct counter_type *made = arena_allocate(arena, sizeof *made);
    if (!made)
        return NULL;
    bool is_delta = counter->kind == COUNTER_DELTA;
    made->attributes[0] = (struct attribute){"kind", is_delta ? "delta" : "absolute"};
    made->attributes[1] = (struct attribute){"unit", counter->unit};
    made->type = (struct event_type){"counter", is_delta ? 3 : 2, fields, counter->unit ? 2 : 1,
                                     made->attributes};
    return &made->type;
}

static bool are_alike(const struct counter *left, const struct counter *right)
{
    return left->kind == right->kind &&
           strcmp(left->unit ? left->unit : "", right->unit ? right->unit : "") == 0;
}

struct error *series_table_init(struct series_table *table, struct session *session,
                                const struct counter_catalog *catalog)
{
    *table = (struct series_table){session, catalog};
    table->types = calloc(catalog->counters.count + 1, sizeof(void *));
    if (!table->types)
        return error_no_memory();
    for (size_t i = 0; i < catalog->counters.count; i++) {
        const struct counter *counter = catalog->counters.items[i];
        if (!counter_is_wanted(counter))
            continue;
        const struct event_type **type = &table->types[counter->id];
        for (size_t earlier = 0; earlier < i && !*type; earlier++)
            if (are_alike(catalog->counters.items[earlier], counter))
                *type = table->types[catalog->counters.items[earlier]->id];
        if (!*type && !(*type = create_type(&table->arena, counter)))
            return error_no_memory();
    }
    return NULL;
}

void series_table_deinit(struct series_table *table)
{
    map_deinit_and_free(&table->series);
    map_deinit_and_free(&table->processes);
    arena_deinit(&table->arena);
    free(table->types);
}

static uint64_t series_key(const struct counter *counter, int32_t cpu, int32_t pid)
{
    return (uint64_t)counter->id << 32 | (uint32_t)(pid ? pid : ~cpu);
}

/* The counters of processes are next to each other in the catalog, and end with the faults. */
static void forget_process(struct series_table *table, int32_t pid)
{
    struct counter *const *counters = table->catalog->counters.items;
    for (size_t i = table->catalog->major_faults->id; i && counters[i - 1]->scope == SCOPE_PROCESS;)
        free(map_remove(&table->series, series_key(counters[--i], CPU_UNKNOWN, pid)));
    free(map_remove(&table->processes, (uint64_t)pid));
}

static void forget_old_processes(struct series_table *table, uint64_t now)
{
    ARRAY(int32_t) old = {0};
    MAP_FOR_EACH (entry, &table->processes) {
        const struct counted_process *process = entry->value;
        if (process->end && process->end + AFTERLIFE < now && !ARRAY_PUSH(&old, process->task.pid))
            break;
    }
    for (size_t i = 0; i < old.count; i++)
        forget_process(table, old.items[i]);
    free(old.items);
    table->next_sweep = now + AFTERLIFE;
}

void series_begin_process(struct series_table *table, const struct task *task, uint64_t ts,
                          bool starts_at_zero)
{
    if (ts >= table->next_sweep)
        forget_old_processes(table, ts);
    forget_process(table, task->pid);
    struct counted_process *process =
        map_get_or_allocate(&table->processes, (uint64_t)task->pid, sizeof *process);
    if (process)
        *process = (struct counted_process){*task, starts_at_zero ? ts : 0};
    else
        session_fail(table->session, error_no_memory());
}

void series_end_process(struct series_table *table, int32_t pid, uint64_t ts)
{
    struct counted_process *process = map_get(&table->processes, (uint64_t)pid);
    if (!process)
        return;
    process->task = *session_task(table->session, pid, pid);
    process->end = ts;
}

bool series_knows_process(const struct series_table *table, int32_t pid)
{
    const struct counted_process *process = map_get(&table->processes, (uint64_t)pid);
    return process && !process->end;
}

static void emit(struct series_table *table, const struct reading *reading,
                 const struct counted_process *process, double value, uint64_t period)
{
    struct value values[] = {
        value_text(reading->counter->name),
        value_float(value),
        value_unsigned(period),
    };
    struct task forgotten = {reading->pid, reading->pid};
    struct event event = {reading->ts, table->types[reading->counter->id], values};
    event.cpu = reading->cpu;
    if (process && !process->end)
        event.task = session_task(table->session, reading->pid, reading->pid);
    else if (reading->pid)
        event.task = process ? &process->task : &forgotten;
    session_emit(table->session, &event);
}

/* Whether the reading is too soon to tell anything, so that the period goes on. */
static bool is_premature(const struct series *series, const struct reading *reading)
{
    const struct counter *counter = reading->counter;
    if (!series->ts || reading->is_last)
        return false;
    if (counter->never_rests)
        return reading->value == series->value;
    return counter->step &&
           (double)(reading->ts - series->ts) < STEPS_IN_PERIOD * (double)counter->step;
}

/* The part of the time `spent` that fits in the period. A CPU's counters share theirs. */
static double fit_in_period(struct series_table *table, const struct reading *reading, double spent,
                            uint64_t period)
{
    if (reading->counter->scope != SCOPE_CPU)
        return MIN(spent, (double)period);
    if (table->cpu_time.ts != reading->ts || table->cpu_time.cpu != reading->cpu)
        table->cpu_time = (__typeof__(table->cpu_time)){reading->ts, reading->cpu};
    spent = MIN(spent, MAX((double)period - table->cpu_time.taken, 0));
    table->cpu_time.taken += spent;
    return spent;
}

static void advance(struct series_table *table, const struct reading *reading,
                    const struct counted_process *process)
{
    const struct counter *counter = reading->counter;
    struct series *series = map_get_or_allocate(
        &table->series, series_key(counter, reading->cpu, reading->pid), sizeof *series);
    if (!series) {
        session_fail(table->session, error_no_memory());
        return;
    }
    if (!series->ts) {
        series->shows_zero = counter->is_named; /* so that it appears at all */
        if (counter->kind == COUNTER_DELTA && counter->scope == SCOPE_PROCESS && process)
            series->ts = process->start;
    }
    if (is_premature(series, reading)) {
        series->is_stale = counter->never_rests && !series->has_moved;
        return;
    }
    series->has_moved |= series->ts != 0;
    /* Its first change then holds an amount from before the recording, so it begins afresh. */
    if (series->is_stale && reading->value != series->value)
        *series = (struct series){.has_moved = true};
    double change = reading->value - series->value, carried = 0;
    uint64_t period = reading->ts - MIN(series->ts, reading->ts);
    if (counter->step && reading->is_last) {
        /* With no next period, this one reaches back as far as it must to hold the amount. */
        period = MAX(period, (uint64_t)MAX(change, 0));
    } else if (counter->step && series->ts && change > 0) {
        carried = change - fit_in_period(table, reading, change, period);
        change -= carried;
    }
    if (counter->kind == COUNTER_ABSOLUTE) {
        if (!series->ts || change != 0)
            emit(table, reading, process, reading->value, 0);
    } else if (series->ts && (change > 0 || (change == 0 && series->shows_zero))) {
        /* A total that fell was reset or has wrapped, and the amount in that period is unknown. */
        emit(table, reading, process, change, period);
        series->shows_zero = change > 0;
    }
    series->ts = reading->ts;
    series->value = reading->value - carried;
}

void series_add(struct series_table *table, const struct reading *reading)
{
    const struct counted_process *process =
        reading->pid ? map_get(&table->processes, (uint64_t)reading->pid) : NULL;
    if (reading->counter->scope != SCOPE_PROCESS || (process && !process->end))
        advance(table, reading, process);
}

void series_add_final(struct series_table *table, const struct reading *reading)
{
    struct counted_process *process = map_get(&table->processes, (uint64_t)reading->pid);
    if (!process || !counter_is_wanted(reading->counter))
        return;
    if (!process->end)
        series_end_process(table, reading->pid, reading->ts);
    advance(table, reading, process);
}
