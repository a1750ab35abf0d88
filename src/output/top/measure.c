/* Turns a monitor's sums into snapshots, and begins each new period. */
#include <math.h>

#include "base/clock.h"
#include "base/escape.h"
#include "output/events/amounts.h"
#include "output/events/text_values.h"
#include "output/top/monitor.h"

/* Beyond this many threads that have ended, the less busy half is left out of the totals. */
#define ENDED_THREADS_MAX 4096

struct snapshot_maker {
    struct top_monitor *monitor;
    struct top_snapshot *snapshot;
    enum top_span span;
    uint64_t start, end;
};

/* Of the stretch, or of as much of it as a merged trace covers. */
static double length_for(const struct snapshot_maker *measure, const struct host *host)
{
    uint64_t start = host ? MAX(measure->start, host->start) : measure->start;
    uint64_t end = host ? MIN(measure->end, host->end) : measure->end;
    return end > start ? (double)(end - start) : 0;
}

/* Counters come in steps, so that a share can seem to pass 1. */
static double share(const struct snapshot_maker *measure, const struct host *host, uint64_t time)
{
    double length = length_for(measure, host);
    return length ? MIN((double)time / length, 1.0) : 0;
}

static const char *describe_task(struct top_monitor *monitor, const struct task *task)
{
    monitor->text.size = 0;
    text_put_task(&monitor->text, task);
    return buffer_text(&monitor->text);
}

static bool has_cpu_counters(const struct top_monitor *monitor, const struct host *host)
{
    MAP_FOR_EACH (entry, &monitor->cpus) {
        const struct top_cpu *cpu = entry->value;
        if (cpu->has_counters && cpu->host == host)
            return true;
    }
    return false;
}

static void measure_cpu(const struct snapshot_maker *measure, struct top_cpu *cpu)
{
    struct top_monitor *monitor = measure->monitor;
    if (!length_for(measure, cpu->host))
        return;
    monitor->text.size = 0;
    if (cpu->host)
        escape_terminal_text(&monitor->text, cpu->host->name);
    buffer_printf(&monitor->text, "%scpu%d", cpu->host ? ":" : "", cpu->number);
    struct top_row *row =
        snapshot_add_row(measure->snapshot, TOP_CPUS, buffer_text(&monitor->text), NULL);
    const struct cpu_times *times = &cpu->times[measure->span];
    if (row && monitor->replay.has_switches)
        row->values[CPU_TRACED] =
            share(measure, cpu->host,
                  cpu->traced -
                      (measure->span == SPAN_PERIOD ? MIN(cpu->traced, cpu->traced_at_period) : 0));
    /* A CPU that is wholly idle has no readings, as zeroes are left out. */
    if (row && (cpu->has_counters || has_cpu_counters(monitor, cpu->host))) {
        row->values[CPU_BUSY] = share(measure, cpu->host, times->user + times->system);
        row->values[CPU_USER] = share(measure, cpu->host, times->user);
        row->values[CPU_SYSTEM] = share(measure, cpu->host, times->system);
    }
}

static void count_cpus_until(struct top_monitor *monitor, uint64_t end)
{
    MAP_FOR_EACH (entry, &monitor->cpus) {
        struct top_cpu *cpu = entry->value;
        cpu->traced = cpu->ended_runs;
    }
    for (size_t i = 0; i < monitor->threads.count; i++) {
        const struct replay_thread *thread = monitor->threads.items[i]->living;
        struct top_cpu *cpu = thread && thread->state == THREAD_RUNNING && thread->cpu >= 0
                                  ? monitor_find_cpu(monitor, thread->task.host, thread->cpu)
                                  : NULL;
        if (cpu)
            cpu->traced += replay_time_until(thread, THREAD_RUNNING, end) -
                           thread->totals.times[THREAD_RUNNING];
    }
}

static struct thread_totals totals_until(const struct top_thread *thread, uint64_t end)
{
    struct thread_totals totals = thread->living ? thread->living->totals : thread->totals;
    for (int state = 0; thread->living && state < THREAD_STATE_COUNT; state++)
        totals.times[state] = replay_time_until(thread->living, state, end);
    return totals;
}

static void measure_thread(const struct snapshot_maker *measure, const struct top_thread *thread)
{
    static const struct thread_totals nothing;
    struct top_monitor *monitor = measure->monitor;
    const struct task *task = thread->living ? &thread->living->task : &thread->task;
    const struct thread_totals *before =
        measure->span == SPAN_PERIOD ? &thread->at_period : &nothing;
    struct thread_totals totals = totals_until(thread, measure->end);
    uint64_t times[THREAD_STATE_COUNT], any_time = 0;
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        any_time += times[state] =
            totals.times[state] - MIN(totals.times[state], before->times[state]);
    struct top_row *row =
        any_time || measure->span == SPAN_ALL
            ? snapshot_add_row(measure->snapshot, TOP_THREADS, describe_task(monitor, task), NULL)
            : NULL;
    if (!row)
        return;
    if (monitor->replay.has_switches) {
        row->values[RUNNING_SHARE] = share(measure, task->host, times[THREAD_RUNNING]);
        row->values[RUNNABLE_SHARE] = share(measure, task->host, times[THREAD_RUNNABLE]);
        if (share(measure, task->host, times[THREAD_UNKNOWN]) >= 0.001)
            row->values[UNKNOWN_SHARE] = share(measure, task->host, times[THREAD_UNKNOWN]);
        row->values[SWITCHES_MADE] = (double)(totals.switches - before->switches);
    }
    if (monitor->has_calls)
        row->values[CALLS_MADE] = (double)(totals.calls - before->calls);
    if (monitor->samples[SPAN_ALL])
        row->values[SAMPLES_TAKEN] = (double)(totals.samples - before->samples);
}

static void measure_requests(const struct snapshot_maker *measure, const struct request_row *sums)
{
    struct buffer *text = &measure->monitor->text;
    text->size = 0;
    escape_terminal(text, sums->name.data, sums->name.length);
    size_t note = text->size + 1;
    buffer_append(text, "", 1);
    buffer_printf(text, "%-6s ", request_role_verb(sums->role));
    if (sums->host) {
        escape_terminal_text(text, sums->host->name);
        buffer_append_text(text, ":");
    }
    escape_terminal_text(text, sums->program);
    const char *name = buffer_text(text);
    struct top_row *row =
        text->failed ? NULL : snapshot_add_row(measure->snapshot, TOP_REQUESTS, name, name + note);
    if (!row)
        return;
    row->rank = sums->role;
    row->values[REQUESTS_ANSWERED] = (double)sums->durations.count;
    row->values[REQUESTS_FAILED] = (double)sums->errors;
    if (sums->unanswered)
        row->values[REQUESTS_UNANSWERED] = (double)sums->unanswered;
    if (sums->durations.count) {
        row->values[REQUESTS_P50] = (double)distribution_percentile(&sums->durations, 50);
        row->values[REQUESTS_P99] = (double)distribution_percentile(&sums->durations, 99);
        row->values[REQUESTS_LONGEST] = (double)sums->durations.longest;
    }
}

static void measure_function(const struct snapshot_maker *measure, const struct top_item *item)
{
    const struct top_sums *sums = &item->sums[measure->span];
    double samples = (double)measure->monitor->samples[measure->span];
    struct top_row *row =
        sums->within ? snapshot_add_row(measure->snapshot, TOP_FUNCTIONS, item->name, item->note)
                     : NULL;
    if (row) {
        row->values[FUNCTION_SELF] = (double)sums->count / samples;
        row->values[FUNCTION_TOTAL] = (double)sums->within / samples;
        row->values[FUNCTION_SAMPLES] = (double)sums->count;
    }
}

static void measure_call(const struct snapshot_maker *measure, const struct top_item *item)
{
    const struct top_sums *sums = &item->sums[measure->span];
    const char *thread = sums->slowest.tid ? describe_task(measure->monitor, &sums->slowest) : NULL;
    struct top_row *row = sums->count || sums->errors
                              ? snapshot_add_row(measure->snapshot, TOP_CALLS, item->name, thread)
                              : NULL;
    if (!row)
        return;
    row->values[CALL_COUNT] = (double)MAX(sums->count, sums->errors);
    row->values[CALL_ERRORS] = (double)sums->errors;
    if (sums->timed) {
        row->values[CALL_LONGEST] = (double)sums->longest;
        row->values[CALL_MEAN] = (double)sums->time / (double)sums->timed;
        row->values[CALL_TIME] = (double)sums->time;
    }
}

static void measure_counter(const struct snapshot_maker *measure, const struct top_item *item)
{
    double length = length_for(measure, item->host);
    if (!length)
        return;
    const struct top_sums *sums = &item->sums[measure->span];
    struct top_row *row =
        sums->count || item->is_delta
            ? snapshot_add_row(measure->snapshot, TOP_COUNTERS, item->name, item->note)
            : NULL;
    if (!row)
        return;
    row->rank = text_counter_rank(item->name);
    if (item->is_delta) {
        row->values[COUNTER_RATE] = sums->amount * (double)SECOND / length;
        row->values[COUNTER_SUM] = sums->amount;
    } else {
        if (item->owners)
            row->values[COUNTER_LEVEL] =
                item->level / (item->is_averaged ? (double)item->owners : 1);
        row->values[COUNTER_PEAK] = sums->amount;
    }
}

static void measure_loss(const struct snapshot_maker *measure, const struct top_item *item)
{
    const struct top_sums *sums = &item->sums[measure->span];
    struct top_row *row = sums->count || sums->uncounted
                              ? snapshot_add_row(measure->snapshot, TOP_LOSSES, item->name, NULL)
                              : NULL;
    if (row && sums->count)
        row->values[LOSS_COUNT] = (double)sums->count;
    if (row && sums->uncounted)
        row->values[LOSS_GAPS] = (double)sums->uncounted;
}

static struct top_snapshot *take_snapshot(struct top_monitor *monitor, enum top_span span,
                                          uint64_t end)
{
    static void (*const measure_item[])(const struct snapshot_maker *, const struct top_item *) = {
        [TOP_FUNCTIONS] = measure_function,
        [TOP_CALLS] = measure_call,
        [TOP_COUNTERS] = measure_counter,
        [TOP_LOSSES] = measure_loss,
    };
    CLEANUP(snapshot_destroy_scoped) struct top_snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return NULL;
    uint64_t origin = monitor->summary->start;
    uint64_t start = span == SPAN_ALL ? origin : monitor->period_start;
    *snapshot = (struct top_snapshot){start - origin, end - origin, monitor->events[span],
                                      monitor->lost[span]};
    struct snapshot_maker measure = {monitor, snapshot, span, start, end};
    count_cpus_until(monitor, end);
    MAP_FOR_EACH (entry, &monitor->cpus)
        measure_cpu(&measure, entry->value);
    for (size_t i = 0; i < monitor->threads.count; i++)
        measure_thread(&measure, monitor->threads.items[i]);
    for (size_t i = 0; i < monitor->requests[span].rows.count; i++)
        measure_requests(&measure, monitor->requests[span].rows.items[i]);
    for (int table = TOP_FUNCTIONS; table < TOP_TABLE_COUNT; table++)
        MAP_FOR_EACH (entry, &monitor->items[table])
            measure_item[table](&measure, entry->value);
    return snapshot->failed || monitor->text.failed ? NULL : TAKE(snapshot);
}

struct top_snapshot *monitor_totals(struct top_monitor *monitor)
{
    return take_snapshot(monitor, SPAN_ALL, monitor->latest);
}

/* The living first, and then the busiest. */
static int compare_threads(const void *left_pointer, const void *right_pointer)
{
    const struct top_thread *left = *(struct top_thread *const *)left_pointer;
    const struct top_thread *right = *(struct top_thread *const *)right_pointer;
    if (!left->living != !right->living)
        return left->living ? -1 : 1;
    return (left->totals.times[THREAD_RUNNING] < right->totals.times[THREAD_RUNNING]) -
           (left->totals.times[THREAD_RUNNING] > right->totals.times[THREAD_RUNNING]);
}

static void restart_threads(struct top_monitor *monitor, uint64_t time)
{
    size_t ended = 0;
    for (size_t i = 0; i < monitor->threads.count; i++) {
        struct top_thread *thread = monitor->threads.items[i];
        thread->at_period = totals_until(thread, time);
        ended += !thread->living;
    }
    if (ended <= ENDED_THREADS_MAX)
        return;
    qsort(monitor->threads.items, monitor->threads.count, sizeof(void *), compare_threads);
    for (; ended > ENDED_THREADS_MAX / 2; ended--)
        free(monitor->threads.items[--monitor->threads.count]);
}

/* A level holds until it is read again. */
static struct top_sums first_sums(const struct top_item *item)
{
    if (!item->owners)
        return (struct top_sums){0};
    return (struct top_sums){1, .amount =
                                    item->level / (item->is_averaged ? (double)item->owners : 1)};
}

static bool close_period(struct top_monitor *monitor, uint64_t end)
{
    struct top_snapshot *snapshot =
        monitor->keeps_history ? take_snapshot(monitor, SPAN_PERIOD, end) : NULL;
    if (monitor->keeps_history && !(snapshot && periods_add(&monitor->history, snapshot)))
        return false;
    monitor->period_start = end;
    monitor->events[SPAN_PERIOD] = monitor->samples[SPAN_PERIOD] = 0;
    monitor->lost[SPAN_PERIOD] = (struct losses){0};
    count_cpus_until(monitor, end);
    MAP_FOR_EACH (entry, &monitor->cpus) {
        struct top_cpu *cpu = entry->value;
        cpu->times[SPAN_PERIOD] = (struct cpu_times){0};
        cpu->traced_at_period = cpu->traced;
    }
    for (int table = 0; table < TOP_TABLE_COUNT; table++)
        MAP_FOR_EACH (entry, &monitor->items[table])
            ((struct top_item *)entry->value)->sums[SPAN_PERIOD] = first_sums(entry->value);
    request_totals_deinit(&monitor->requests[SPAN_PERIOD]);
    restart_threads(monitor, end);
    return true;
}

bool monitor_advance(struct top_monitor *monitor, uint64_t time)
{
    monitor->latest = MAX(monitor->latest, time);
    if (LIKELY(monitor->latest - monitor->period_start < monitor->period))
        return true;
    if (!close_period(monitor, monitor->period_start + monitor->period))
        return false;
    /* A long silence makes one period. */
    uint64_t silence =
        (monitor->latest - monitor->period_start) / monitor->period * monitor->period;
    return !silence || close_period(monitor, monitor->period_start + silence);
}

struct error *monitor_finish(struct top_monitor *monitor)
{
    if (!monitor_advance(monitor, monitor->summary->end))
        return error_no_memory();
    TRY(replay_finish(&monitor->replay));
    return monitor->latest == monitor->period_start || close_period(monitor, monitor->latest)
               ? NULL
               : error_no_memory();
}
