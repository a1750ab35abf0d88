/*
 * Each fact of a replay is added to two sums: that of the period in hand, and that of the whole
 * trace. Nothing is formatted here. measure.c turns the sums into rows, once for each period.
 */
#include "output/top/monitor.h"

#include <xxhash.h>

#include "base/escape.h"

/* A view that runs for days must not grow with every name and address that it meets. */
#define ITEMS_MAX 50000
#define NAME_LENGTH_MAX 400

void monitor_deinit(struct top_monitor *monitor)
{
    replay_deinit(&monitor->replay);
    periods_deinit(&monitor->history);
    for (int table = 0; table < TOP_TABLE_COUNT; table++)
        map_deinit(&monitor->items[table]);
    for (int span = 0; span < SPAN_COUNT; span++)
        request_totals_deinit(&monitor->requests[span]);
    map_deinit_and_free(&monitor->cpus);
    counters_deinit(monitor);
    for (size_t i = 0; i < monitor->threads.count; i++)
        free(monitor->threads.items[i]);
    free(monitor->threads.items);
    arena_deinit(&monitor->arena);
    buffer_deinit(&monitor->text);
}

static struct top_item *create_item(struct top_monitor *monitor, struct map *items, uint64_t key,
                                    struct value name, const char *note)
{
    AUTO_BUFFER struct buffer safe = {0};
    escape_terminal(&safe, name.data, MIN(name.length, (uint32_t)NAME_LENGTH_MAX));
    size_t note_start = safe.size + 1;
    buffer_append(&safe, "", 1);
    escape_terminal(&safe, note, strnlen(note, NAME_LENGTH_MAX));
    struct top_item *item = arena_allocate(&monitor->arena, sizeof *item);
    if (safe.failed || !item || !(item->name = arena_copy(&monitor->arena, safe.data, safe.size)))
        return NULL;
    item->note = item->name + note_start;
    return map_put(items, key, item) ? item : NULL;
}

struct top_item *monitor_find_item(struct top_monitor *monitor, enum top_table table,
                                   struct value name, const char *note)
{
    struct map *items = &monitor->items[table];
    uint64_t key = XXH3_64bits_withSeed(name.data, name.length, XXH3_64bits(note, strlen(note)));
    struct top_item *item = map_get(items, key);
    if (!item && items->count >= ITEMS_MAX)
        return map_get(items, 0) ?: create_item(monitor, items, 0, value_text("(others)"), "");
    return item ? item : create_item(monitor, items, key, name, note);
}

struct top_cpu *monitor_find_cpu(struct top_monitor *monitor, const struct host *host,
                                 int32_t number)
{
    struct top_cpu *cpu = map_get_or_allocate(&monitor->cpus, (uint32_t)number, sizeof *cpu);
    if (replay_require(&monitor->replay, cpu)) {
        cpu->number = host_local_cpu(host, number);
        cpu->host = host;
    }
    return cpu;
}

static void begin_thread(void *context, struct replay_thread *thread)
{
    struct top_monitor *monitor = context;
    AUTO_FREE struct top_thread *added = calloc(1, sizeof *added);
    if (thread->task.tid > 0 &&
        replay_require(&monitor->replay, added && ARRAY_PUSH(&monitor->threads, added))) {
        added->living = thread;
        thread->data = TAKE(added);
    }
}

static void end_thread(void *context, struct replay_thread *thread)
{
    (void)context;
    struct top_thread *ended = thread->data;
    if (ended)
        *ended = (struct top_thread){NULL, thread->task, thread->totals, ended->at_period};
}

static void add_state(void *monitor, const struct state_interval *interval)
{
    const struct replay_thread *thread = interval->thread;
    struct top_cpu *cpu = interval->state == THREAD_RUNNING && thread->cpu >= 0
                              ? monitor_find_cpu(monitor, thread->task.host, thread->cpu)
                              : NULL;
    if (cpu)
        cpu->ended_runs += interval->end - interval->start;
}

/* A call or a span counts in the period in which it ends. */
static void count_ending(const struct replay_type *type, const struct replay_thread *thread,
                         bool is_counted, const uint64_t *duration, bool has_failed)
{
    struct top_item *item = *(struct top_item **)type->data;
    for (struct top_sums *sums = item->sums; sums < item->sums + SPAN_COUNT; sums++) {
        sums->count += is_counted;
        sums->errors += has_failed;
        if (!duration)
            continue;
        sums->timed++;
        sums->time += *duration;
        if (*duration >= sums->longest) {
            sums->longest = *duration;
            sums->slowest = thread ? thread->task : (struct task){0};
        }
    }
}

static void add_call(void *monitor, const struct system_call *call)
{
    ((struct top_monitor *)monitor)->has_calls = true;
    count_ending(call->type, call->thread, call->extent != EXTENT_NO_START,
                 call->extent == EXTENT_WHOLE ? &(uint64_t){call->end - call->start} : NULL,
                 call_has_failed(call));
}

static void add_span(void *monitor, const struct replay_span *span)
{
    (void)monitor;
    count_ending(span->type, span->thread, true,
                 span->extent == EXTENT_WHOLE ? &(uint64_t){span->end - span->start} : NULL, false);
}

static void add_request(void *context, const struct replay_request *request)
{
    struct top_monitor *monitor = context;
    for (int span = 0; span < SPAN_COUNT; span++)
        replay_require(&monitor->replay, request_totals_add(&monitor->requests[span], request));
}

static void add_request_summary(void *context, const struct request_summary *summary)
{
    struct top_monitor *monitor = context;
    for (int span = 0; span < SPAN_COUNT; span++)
        replay_require(&monitor->replay,
                       request_totals_add_summary(&monitor->requests[span], summary));
}

static struct top_item *find_function(struct top_monitor *monitor, const struct frame *frame)
{
    const char *module = frame->module->path ? basename(frame->module->path) : "";
    /* By address, the time of a stripped binary would be spread over thousands of rows. */
    const char *name = frame->function;
    monitor->text.size = 0;
    if (!name)
        buffer_printf(&monitor->text, "[unnamed in %s]", *module ? module : "unknown code");
    else if (frame_is_doubtful(frame))
        buffer_printf(&monitor->text, "~%s", name);
    return monitor_find_item(
        monitor, TOP_FUNCTIONS,
        value_text(name && !monitor->text.size ? name : buffer_text(&monitor->text)), module);
}

static void add_sample(void *context, const struct replay_step *sample)
{
    struct top_monitor *monitor = context;
    const struct event *event = sample->event;
    monitor->samples[SPAN_PERIOD]++;
    uint64_t serial = ++monitor->samples[SPAN_ALL];
    uint32_t count = event->stack ? event->stack->count : 0;
    for (uint32_t i = 0; i < MAX(count, 1U); i++) {
        struct top_item *item =
            count ? find_function(monitor, &event->stack->frames[i])
                  : monitor_find_item(monitor, TOP_FUNCTIONS, value_text("[no stack]"), "");
        if (!replay_require(&monitor->replay, item))
            return;
        for (int span = 0; span < SPAN_COUNT; span++) {
            item->sums[span].count += i == 0;
            item->sums[span].within += item->last_sample != serial;
        }
        item->last_sample = serial;
    }
}

static void add_gap(void *context, const struct replay_gap *gap)
{
    struct top_monitor *monitor = context;
    struct value reason =
        gap->loss.reason.length ? gap->loss.reason : value_text("no reason given");
    struct top_item *item = gap->event ? monitor_find_item(monitor, TOP_LOSSES, reason, "") : NULL;
    replay_require(&monitor->replay, item || !gap->event);
    for (int span = 0; item && span < SPAN_COUNT; span++) {
        item->sums[span].count += gap->loss.count;
        item->sums[span].uncounted += !gap->loss.is_counted;
        losses_add(&monitor->lost[span], gap->loss);
    }
}

static void add_reading(void *context, const struct counter_reading *reading)
{
    struct top_monitor *monitor = context;
    replay_require(&monitor->replay, counters_add(monitor, reading));
}

static void study(void *context, struct replay_type *type)
{
    struct top_monitor *monitor = context;
    struct top_item **item = type->data;
    if (!role_is_call(type->meaning.role) && type->meaning.role != ROLE_SPAN_END)
        return;
    *item = monitor_find_item(monitor, TOP_CALLS, type->meaning.name, "");
    replay_require(&monitor->replay, *item);
}

void monitor_init(struct top_monitor *monitor, const struct input_summary *summary,
                  struct filter *filter)
{
    monitor->summary = summary;
    monitor->period_start = monitor->latest = summary->start;
    monitor->replay = (struct replay){{.type = study,
                                       .thread_begin = begin_thread,
                                       .thread_end = end_thread,
                                       .state = add_state,
                                       .call = add_call,
                                       .span = add_span,
                                       .request = add_request,
                                       .request_summary = add_request_summary,
                                       .sample = add_sample,
                                       .reading = add_reading,
                                       .gap = add_gap},
                                      monitor,
                                      .type_size = sizeof(struct top_item *),
                                      filter};
    replay_start(&monitor->replay, summary);
}

struct error *monitor_add(struct top_monitor *monitor, const struct event *event)
{
    if (!monitor_advance(monitor, event->ts))
        return error_no_memory();
    monitor->events[SPAN_PERIOD]++;
    monitor->events[SPAN_ALL]++;
    TRY(replay_add(&monitor->replay, event));
    const struct replay_thread *thread = monitor->replay.step.thread;
    if (monitor->replay.step.type->meaning.role == ROLE_EXIT && thread && thread->process &&
        !thread->process->living_threads)
        counters_end_process(monitor, thread->task.pid);
    return NULL;
}
