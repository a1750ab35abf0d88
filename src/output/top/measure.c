/* Turns a monitor's sums into snapshots, and begins each new period. */
#include <math.h>

#include "base/clock.h"
#include "base/escape.h"
#include "output/events/amounts.h"
#include "output/events/text_values.h"
#include "output/top/monitor.h"

/* Beyond this many threads that have ended, the less busy half is left out of the totals. */
#define ENDED_THREADS_MAX 4096

struct measure {
    struct monitor *monitor;
    struct snapshot *snapshot;
    enum span span;
    uint64_t start, end;
};

/* Of the stretch, or of as much of it as a merged trace covers. */
static double length_for(const struct measure *measure, const struct host *host)
{
    uint64_t start = host ? MAX(measure->start, host->start) : measure->start;
    uint64_t end = host ? MIN(measure->end, host->end) : measure->end;
    return end > start ? (double)(end - start) : 0;
}

/* Counters come in steps, so that a share can seem to pass 1. */
static double share(const struct measure *measure, const struct host *host, uint64_t time)
{
    double length = length_for(measure, host);
    return length ? MIN((double)time / length, 1.0) : 0;
}

static const char *describe_task(struct monitor *monitor, const struct task *task)
{
    monitor->text.size = 0;
    text_put_task(&monitor->text, task);
    return buffer_text(&monitor->text);
}

static bool has_cpu_counters(const struct monitor *monitor, const struct host *host)
{
    MAP_FOR_EACH (entry, &monitor->cpus) {
        const struct cpu *cpu = entry->value;
        if (cpu->has_counters && cpu->host == host)
            return true;
    }
    return false;
}

static void measure_cpu(const struct measure *measure, struct cpu *cpu)
{
    struct monitor *monitor = measure->monitor;
    cpu_count_until(cpu, measure->end);
    if (!length_for(measure, cpu->host))
        return;
    monitor->text.size = 0;
    if (cpu->host)
        escape_terminal_text(&monitor->text, cpu->host->name);
    buffer_printf(&monitor->text, "%scpu%d", cpu->host ? ":" : "", cpu->number);
    struct row *row =
        snapshot_add_row(measure->snapshot, TOP_CPUS, buffer_text(&monitor->text), NULL);
    const struct cpu_times *times = &cpu->times[measure->span];
    if (row && monitor->has_switches)
        row->values[CPU_TRACED] = share(measure, cpu->host, times->traced);
    /* A CPU that is wholly idle has no readings, as zeroes are left out. */
    if (row && (cpu->has_counters || has_cpu_counters(monitor, cpu->host))) {
        row->values[CPU_BUSY] = share(measure, cpu->host, times->user + times->system);
        row->values[CPU_USER] = share(measure, cpu->host, times->user);
        row->values[CPU_SYSTEM] = share(measure, cpu->host, times->system);
    }
}

static bool has_ended(const struct monitor *monitor, const struct thread *thread)
{
    return thread->has_exited ||
           map_get(&monitor->threads.living, (uint32_t)thread->task.tid) != thread;
}

static uint64_t time_until(const struct monitor *monitor, const struct thread *thread,
                           enum thread_state state, uint64_t end)
{
    if (thread->task.host)
        end = MIN(end, thread->task.host->end);
    bool goes_on = thread->state == state && end > thread->since && !has_ended(monitor, thread);
    return thread->times[state] + (goes_on ? end - thread->since : 0);
}

static void measure_thread(const struct measure *measure, const struct thread *thread)
{
    static const struct thread_extra nothing;
    struct monitor *monitor = measure->monitor;
    const struct thread_extra *extra = map_get(&monitor->extras, (uintptr_t)thread) ?: &nothing;
    const struct thread_extra *before = measure->span == SPAN_PERIOD ? extra : &nothing;
    uint64_t times[THREAD_STATE_COUNT], any_time = 0;
    for (int state = 0; state < THREAD_STATE_COUNT; state++) {
        uint64_t time = time_until(monitor, thread, state, measure->end);
        any_time += times[state] = time - MIN(time, before->times[state]);
    }
    struct row *row = any_time || measure->span == SPAN_ALL
                          ? snapshot_add_row(measure->snapshot, TOP_THREADS,
                                             describe_task(monitor, &thread->task), NULL)
                          : NULL;
    if (!row)
        return;
    if (monitor->has_switches) {
        row->values[RUNNING_SHARE] = share(measure, thread->task.host, times[THREAD_RUNNING]);
        row->values[RUNNABLE_SHARE] = share(measure, thread->task.host, times[THREAD_RUNNABLE]);
        if (share(measure, thread->task.host, times[THREAD_UNKNOWN]) >= 0.001)
            row->values[UNKNOWN_SHARE] = share(measure, thread->task.host, times[THREAD_UNKNOWN]);
        row->values[SWITCHES_MADE] = (double)(thread->switches - before->switches);
    }
    if (monitor->has_calls)
        row->values[CALLS_MADE] = (double)extra->calls[measure->span];
    if (monitor->samples[SPAN_ALL])
        row->values[SAMPLES_TAKEN] = (double)(thread->samples - before->samples);
}

static void measure_function(const struct measure *measure, const struct item *item)
{
    const struct sums *sums = &item->sums[measure->span];
    double samples = (double)measure->monitor->samples[measure->span];
    struct row *row =
        sums->within ? snapshot_add_row(measure->snapshot, TOP_FUNCTIONS, item->name, item->note)
                     : NULL;
    if (row) {
        row->values[FUNCTION_SELF] = (double)sums->count / samples;
        row->values[FUNCTION_TOTAL] = (double)sums->within / samples;
        row->values[FUNCTION_SAMPLES] = (double)sums->count;
    }
}

static void measure_call(const struct measure *measure, const struct item *item)
{
    const struct sums *sums = &item->sums[measure->span];
    const char *thread = sums->slowest.tid ? describe_task(measure->monitor, &sums->slowest) : NULL;
    struct row *row =
        sums->count ? snapshot_add_row(measure->snapshot, TOP_CALLS, item->name, thread) : NULL;
    if (!row)
        return;
    row->values[CALL_COUNT] = (double)sums->count;
    row->values[CALL_ERRORS] = (double)sums->errors;
    if (sums->timed) {
        row->values[CALL_LONGEST] = (double)sums->longest;
        row->values[CALL_MEAN] = (double)sums->time / (double)sums->timed;
        row->values[CALL_TIME] = (double)sums->time;
    }
}

static void measure_counter(const struct measure *measure, const struct item *item)
{
    double length = length_for(measure, item->host);
    if (!length)
        return;
    const struct sums *sums = &item->sums[measure->span];
    struct row *row =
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

static void measure_loss(const struct measure *measure, const struct item *item)
{
    uint64_t count = item->sums[measure->span].count;
    struct row *row =
        count ? snapshot_add_row(measure->snapshot, TOP_LOSSES, item->name, NULL) : NULL;
    if (row)
        row->values[LOSS_COUNT] = (double)count;
}

static struct snapshot *take_snapshot(struct monitor *monitor, enum span span, uint64_t end)
{
    static void (*const measure_item[])(const struct measure *, const struct item *) = {
        [TOP_FUNCTIONS] = measure_function,
        [TOP_CALLS] = measure_call,
        [TOP_COUNTERS] = measure_counter,
        [TOP_LOSSES] = measure_loss,
    };
    CLEANUP(snapshot_destroy_scoped) struct snapshot *snapshot = calloc(1, sizeof *snapshot);
    if (!snapshot)
        return NULL;
    uint64_t origin = monitor->summary->start;
    uint64_t start = span == SPAN_ALL ? origin : monitor->period_start;
    *snapshot =
        (struct snapshot){start - origin, end - origin, monitor->events[span], monitor->lost[span]};
    struct measure measure = {monitor, snapshot, span, start, end};
    MAP_FOR_EACH (entry, &monitor->cpus)
        measure_cpu(&measure, entry->value);
    for (size_t i = 0; i < monitor->threads.all.count; i++)
        if (monitor->threads.all.items[i]->task.tid > 0)
            measure_thread(&measure, monitor->threads.all.items[i]);
    for (int table = TOP_FUNCTIONS; table < TOP_TABLE_COUNT; table++)
        MAP_FOR_EACH (entry, &monitor->items[table])
            measure_item[table](&measure, entry->value);
    return snapshot->failed || monitor->text.failed ? NULL : TAKE(snapshot);
}

struct snapshot *monitor_totals(struct monitor *monitor)
{
    return take_snapshot(monitor, SPAN_ALL, monitor->latest);
}

/* The living first, and then the busiest. */
static int compare_threads(const void *left_pointer, const void *right_pointer, void *monitor)
{
    const struct thread *left = *(struct thread *const *)left_pointer;
    const struct thread *right = *(struct thread *const *)right_pointer;
    if (has_ended(monitor, left) != has_ended(monitor, right))
        return has_ended(monitor, left) ? 1 : -1;
    return (left->times[THREAD_RUNNING] < right->times[THREAD_RUNNING]) -
           (left->times[THREAD_RUNNING] > right->times[THREAD_RUNNING]);
}

static void forget_ended_threads(struct monitor *monitor, size_t ended)
{
    struct thread_times *threads = &monitor->threads;
    qsort_r(threads->all.items, threads->all.count, sizeof(void *), compare_threads, monitor);
    for (; ended > ENDED_THREADS_MAX / 2; ended--) {
        struct thread *thread = threads->all.items[--threads->all.count];
        if (map_get(&threads->living, (uint32_t)thread->task.tid) == thread)
            map_remove(&threads->living, (uint32_t)thread->task.tid);
        free(map_remove(&monitor->extras, (uintptr_t)thread));
        free(thread);
    }
}

static bool restart_threads(struct monitor *monitor, uint64_t time)
{
    size_t ended = 0;
    for (size_t i = 0; i < monitor->threads.all.count; i++) {
        const struct thread *thread = monitor->threads.all.items[i];
        struct thread_extra *extra =
            map_get_or_allocate(&monitor->extras, (uintptr_t)thread, sizeof *extra);
        if (!extra)
            return false;
        for (int state = 0; state < THREAD_STATE_COUNT; state++)
            extra->times[state] = time_until(monitor, thread, state, time);
        extra->switches = thread->switches;
        extra->samples = thread->samples;
        extra->calls[SPAN_PERIOD] = 0;
        ended += has_ended(monitor, thread);
    }
    if (ended > ENDED_THREADS_MAX)
        forget_ended_threads(monitor, ended);
    return true;
}

/* A level holds until it is read again. */
static struct sums first_sums(const struct item *item)
{
    if (!item->owners)
        return (struct sums){0};
    return (struct sums){1, .amount = item->level / (item->is_averaged ? (double)item->owners : 1)};
}

static bool close_period(struct monitor *monitor, uint64_t end)
{
    struct snapshot *snapshot =
        monitor->keeps_history ? take_snapshot(monitor, SPAN_PERIOD, end) : NULL;
    if (monitor->keeps_history && !(snapshot && periods_add(&monitor->history, snapshot)))
        return false;
    monitor->period_start = end;
    monitor->events[SPAN_PERIOD] = monitor->samples[SPAN_PERIOD] = 0;
    monitor->lost[SPAN_PERIOD] = (struct losses){0};
    MAP_FOR_EACH (entry, &monitor->cpus)
        ((struct cpu *)entry->value)->times[SPAN_PERIOD] = (struct cpu_times){0};
    for (int table = 0; table < TOP_TABLE_COUNT; table++)
        MAP_FOR_EACH (entry, &monitor->items[table])
            ((struct item *)entry->value)->sums[SPAN_PERIOD] = first_sums(entry->value);
    return restart_threads(monitor, end);
}

bool monitor_advance(struct monitor *monitor, uint64_t time)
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

bool monitor_finish(struct monitor *monitor)
{
    return monitor_advance(monitor, monitor->summary->end) &&
           (monitor->latest == monitor->period_start || close_period(monitor, monitor->latest));
}
