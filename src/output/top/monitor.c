#include "output/top/monitor.h"

#include <xxhash.h>

#include "analysis/flame/stack_profile.h"
#include "base/escape.h"
#include "model/call_errors.h"
#include "model/fields.h"

/* A view that runs for days must not grow with every name and address that it meets. */
#define ITEMS_MAX 50000
#define NAME_LENGTH_MAX 400

struct monitor_type;
typedef bool handler(struct monitor *monitor, const struct monitor_type *type,
                     const struct event *event);

struct monitor_type {
    handler *handle; /* or NULL */
    struct call_type call;
    struct thread_event_type thread;
    struct item *item;
    int name, value; /* indexes of fields, or -1 */
};

void monitor_init(struct monitor *monitor, const struct input_summary *summary)
{
    const char *sources = attribute_find(summary->attributes, summary->attribute_count, "sources");
    monitor->summary = summary;
    monitor->period_start = monitor->latest = summary->start;
    monitor->has_switches = sources && strstr(sources, "sched");
}

void monitor_deinit(struct monitor *monitor)
{
    periods_deinit(&monitor->history);
    for (int table = 0; table < TOP_TABLE_COUNT; table++)
        map_deinit(&monitor->items[table]);
    map_deinit_and_free(&monitor->cpus);
    map_deinit_and_free(&monitor->extras);
    map_deinit_and_free(&monitor->types);
    counters_deinit(monitor);
    thread_times_deinit(&monitor->threads);
    calls_deinit(&monitor->calls);
    arena_deinit(&monitor->arena);
    buffer_deinit(&monitor->text);
}

static struct item *create_item(struct monitor *monitor, struct map *items, uint64_t key,
                                struct value name, const char *note)
{
    AUTO_BUFFER struct buffer safe = {0};
    escape_terminal(&safe, name.data, MIN(name.length, (uint32_t)NAME_LENGTH_MAX));
    size_t note_start = safe.size + 1;
    buffer_append(&safe, "", 1);
    escape_terminal(&safe, note, strnlen(note, NAME_LENGTH_MAX));
    struct item *item = arena_allocate(&monitor->arena, sizeof *item);
    if (safe.failed || !item || !(item->name = arena_copy(&monitor->arena, safe.data, safe.size)))
        return NULL;
    item->note = item->name + note_start;
    return map_put(items, key, item) ? item : NULL;
}

struct item *monitor_find_item(struct monitor *monitor, enum top_table table, struct value name,
                               const char *note)
{
    struct map *items = &monitor->items[table];
    uint64_t key = XXH3_64bits_withSeed(name.data, name.length, XXH3_64bits(note, strlen(note)));
    struct item *item = map_get(items, key);
    if (!item && items->count >= ITEMS_MAX)
        return map_get(items, 0) ?: create_item(monitor, items, 0, value_text("(others)"), "");
    return item ? item : create_item(monitor, items, key, name, note);
}

struct cpu *monitor_find_cpu(struct monitor *monitor, const struct event *event)
{
    struct cpu *cpu = map_get_or_allocate(&monitor->cpus, (uint32_t)event->cpu, sizeof *cpu);
    if (cpu) {
        cpu->number = host_local_cpu(event->host, event->cpu);
        cpu->host = event->host;
    }
    return cpu;
}

void cpu_count_until(struct cpu *cpu, uint64_t time)
{
    if (cpu->host)
        time = MIN(time, cpu->host->end);
    for (int span = 0; cpu->runs_traced && time > cpu->since && span < SPAN_COUNT; span++)
        cpu->times[span].traced += time - cpu->since;
    cpu->since = MAX(cpu->since, time);
}

static bool set_cpu(struct monitor *monitor, const struct event *event, bool runs_traced)
{
    if (event->cpu < 0)
        return true;
    struct cpu *cpu = monitor_find_cpu(monitor, event);
    if (cpu && cpu->runs_traced != runs_traced) {
        cpu_count_until(cpu, event->ts);
        cpu->runs_traced = runs_traced && event->ts >= monitor->threads.trusted_from;
    }
    return cpu != NULL;
}

static struct thread *see_running(struct monitor *monitor, const struct event *event)
{
    return set_cpu(monitor, event, event->task->tid > 0)
               ? thread_times_saw_running(&monitor->threads, event)
               : NULL;
}

static void lose_track(struct monitor *monitor, uint64_t from, uint64_t until)
{
    thread_times_lose(&monitor->threads, from, until);
    MAP_FOR_EACH (entry, &monitor->cpus) {
        cpu_count_until(entry->value, from);
        ((struct cpu *)entry->value)->runs_traced = false;
    }
}

static bool add_entry(struct monitor *monitor, const struct monitor_type *type,
                      const struct event *event)
{
    monitor->has_calls = true;
    if (!event->task)
        return true;
    struct thread *thread = see_running(monitor, event);
    struct thread_extra *extra =
        thread ? map_get_or_allocate(&monitor->extras, (uintptr_t)thread, sizeof *extra) : NULL;
    for (int span = 0; extra && span < SPAN_COUNT; span++)
        extra->calls[span]++;
    return extra && calls_enter(&monitor->calls, &type->call, event);
}

/* A call counts in the period in which it ends. */
static void count_call(struct item *item, const struct event *event, const uint64_t *duration,
                       bool has_failed)
{
    for (struct sums *sums = item->sums; sums < item->sums + SPAN_COUNT; sums++) {
        sums->count++;
        sums->errors += has_failed;
        if (!duration)
            continue;
        sums->timed++;
        sums->time += *duration;
        if (*duration >= sums->longest) {
            sums->longest = *duration;
            sums->slowest = event->task ? *event->task : (struct task){0};
        }
    }
}

static bool add_exit(struct monitor *monitor, const struct monitor_type *type,
                     const struct event *event)
{
    const struct call *call = event->task ? calls_exit(&monitor->calls, &type->call, event) : NULL;
    const struct value *result = value_at(event, type->call.field);
    count_call(type->item, event, call ? &(uint64_t){event->ts - call->ts} : NULL,
               result && call_failed(result->i));
    return true;
}

static bool add_span(struct monitor *monitor, const struct monitor_type *type,
                     const struct event *event)
{
    (void)monitor;
    const struct value *duration = value_at(event, type->value);
    count_call(type->item, event, duration ? &duration->u : NULL, false);
    return true;
}

static bool add_scheduling(struct monitor *monitor, const struct monitor_type *type,
                           const struct event *event)
{
    thread_times_add(&monitor->threads, &type->thread, event);
    if (type->thread.change == CHANGE_EXIT && event->task && event->task->pid == event->task->tid)
        counters_end_process(monitor, event->task->pid);
    bool has_memory = true;
    if (type->thread.change == CHANGE_SWITCH) {
        const struct value *next = value_at(event, type->thread.tid);
        monitor->has_switches = true;
        has_memory = set_cpu(monitor, event,
                             next && next->i > 0 && map_get(&monitor->threads.living, next->u));
    } else if (type->thread.change == CHANGE_EXEC) {
        has_memory = set_cpu(monitor, event, true);
    }
    return has_memory && !monitor->threads.failed &&
           (type->call.role == CALL_UNRELATED ||
            calls_observe(&monitor->calls, &type->call, event));
}

static struct item *find_function(struct monitor *monitor, const struct frame *frame)
{
    const char *module = frame->module->path ? basename(frame->module->path) : "";
    /* By address, the time of a stripped binary would be spread over thousands of rows. */
    const char *name = frame->function;
    monitor->text.size = 0;
    if (!name)
        buffer_printf(&monitor->text, "[unnamed in %s]", *module ? module : "unknown code");
    return monitor_find_item(monitor, TOP_FUNCTIONS,
                             value_text(name ?: buffer_text(&monitor->text)), module);
}

static bool add_sample(struct monitor *monitor, const struct monitor_type *type,
                       const struct event *event)
{
    (void)type;
    struct thread *thread = event->task ? see_running(monitor, event) : NULL;
    if (event->task && !thread)
        return false;
    if (thread)
        thread->samples++;
    monitor->samples[SPAN_PERIOD]++;
    uint64_t serial = ++monitor->samples[SPAN_ALL];
    uint32_t count = event->stack ? event->stack->count : 0;
    for (uint32_t i = 0; i < MAX(count, 1U); i++) {
        struct item *item =
            count ? find_function(monitor, &event->stack->frames[i])
                  : monitor_find_item(monitor, TOP_FUNCTIONS, value_text("[no stack]"), "");
        if (!item)
            return false;
        for (int span = 0; span < SPAN_COUNT; span++) {
            item->sums[span].count += i == 0;
            item->sums[span].within += item->last_sample != serial;
        }
        item->last_sample = serial;
    }
    return true;
}

static bool add_loss(struct monitor *monitor, const struct monitor_type *type,
                     const struct event *event)
{
    const struct value *reason = value_at(event, type->name);
    struct item *item = monitor_find_item(monitor, TOP_LOSSES,
                                          reason ? *reason : value_text("no reason given"), "");
    uint64_t count = event_integer(event, "count", 0);
    for (int span = 0; item && span < SPAN_COUNT; span++) {
        item->sums[span].count += count;
        losses_add(&monitor->lost[span], loss_of(event));
    }
    /* A loss that names its thread is of that thread's own ring, which has no scheduler events. */
    if (!event->task)
        lose_track(monitor, event->ts, event->ts + event_integer(event, "duration", 0));
    return item && calls_observe(&monitor->calls, &type->call, event);
}

static bool add_reading(struct monitor *monitor, const struct monitor_type *type,
                        const struct event *event)
{
    return counters_add(monitor, event, type->name, type->value);
}

static bool describe(struct monitor *monitor, struct monitor_type *described,
                     const struct event_type *type)
{
    described->call = call_type_describe(type);
    described->thread = thread_event_type_describe(type);
    const char *annotation = type_attribute(type, "annotation") ?: "";
    bool is_span = strcmp(annotation, "end") == 0;
    if (is_span || described->call.role == CALL_EXIT) {
        described->handle = is_span ? add_span : add_exit;
        described->value = integer_field(type, "dur");
        described->item = monitor_find_item(
            monitor, TOP_CALLS, value_text(is_span ? type->name : described->call.name), "");
        return described->item != NULL;
    }
    if (described->call.role == CALL_ENTRY) {
        described->handle = add_entry;
    } else if (described->thread.change != CHANGE_NONE) {
        described->handle = add_scheduling;
    } else if (described->call.role == CALL_LOSS) {
        described->handle = add_loss;
        described->name = string_field(type, "reason");
    } else if (strcmp(type->name, "counter") == 0 || strcmp(annotation, "counter") == 0) {
        described->handle = add_reading;
        described->name = *annotation ? -1 : string_field(type, "name");
        described->value = event_type_field(type, "value");
    } else if (strcmp(type->name, EVENT_SAMPLE) == 0) {
        described->handle = add_sample;
    }
    return true;
}

bool monitor_add(struct monitor *monitor, const struct event *event)
{
    struct monitor_type *type = map_get(&monitor->types, (uintptr_t)event->type);
    if (UNLIKELY(!type)) {
        type = map_get_or_allocate(&monitor->types, (uintptr_t)event->type, sizeof *type);
        if (!type || !describe(monitor, type, event->type))
            return false;
    }
    if (!monitor_advance(monitor, event->ts))
        return false;
    monitor->events[SPAN_PERIOD]++;
    monitor->events[SPAN_ALL]++;
    return !type->handle || type->handle(monitor, type, event);
}

void monitor_add_gap(struct monitor *monitor)
{
    calls_forget(&monitor->calls);
    lose_track(monitor, monitor->latest, monitor->latest);
}
