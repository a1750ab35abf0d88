#include "output/view/collector.h"

#include "analysis/profile/coverage.h"
#include <xxhash.h>

#include "base/escape.h"
#include "model/fields.h"
#include "output/events/text_values.h"

enum {
    VALUE_TEXT_MAX = 400,
    DETAIL_MAX = 2000,
};

static void cut_value(struct buffer *out, size_t start)
{
    if (out->size - start <= VALUE_TEXT_MAX)
        return;
    out->size = start + VALUE_TEXT_MAX;
    while ((out->data[out->size] & 0xc0) == 0x80) /* not inside a character */
        out->size--;
    PUT_LITERAL(out, "…");
}

void collector_put_fields(struct buffer *out, const struct view_type *type,
                          const struct event *event)
{
    for (uint32_t i = 0; type->keys && i < event->type->field_count; i++) {
        const struct field *field = &event->type->fields[i];
        if (!text_shows(field, &event->values[i]))
            continue;
        if (out->size > DETAIL_MAX) {
            PUT_LITERAL(out, "\n…\tmore fields: see weft print");
            return;
        }
        put_char(out, '\n');
        /* A key ends in "=". */
        put_piece(out, (struct piece){type->keys[i].text.data, type->keys[i].text.size - 1});
        put_char(out, '\t');
        size_t start = out->size;
        text_put_value(out, event, field, &type->keys[i], &event->values[i]);
        cut_value(out, start);
    }
}

void collector_describe(struct collector *collector, struct item *item, const struct event *event)
{
    if (item && event && event->stack)
        item->stack = stack_tree_add(&collector->stacks, event->stack);
    chart_set_detail(&collector->chart, item, &collector->text);
    collector->text.size = 0;
}

struct track *collector_track(struct collector *collector, enum track_kind kind, int32_t pid,
                              int32_t id)
{
    struct chart *chart = &collector->chart;
    struct buffer *name = &collector->text;
    uint64_t seed = ((uint64_t)(uint32_t)pid << 32 | (uint32_t)id) * TRACK_OTHERS + kind;
    uint64_t key = XXH64(buffer_text(name), name->size, seed);
    struct track *track = map_get(&collector->tracks, key);
    if (!track && chart_has_room_for_track(chart)) {
        track = chart_add_track(chart, kind, pid, id, chart_name(chart, name));
        const struct view_thread *leader = map_get(&collector->threads_by_id, (uint32_t)pid);
        if (track && leader && kind == TRACK_COUNTER)
            track->leader = leader->track;
        chart->failed |= track && !map_put(&collector->tracks, key, track);
    }
    name->size = 0;
    return track;
}

struct track *collector_cpu_track(struct collector *collector, const struct host *host, int32_t cpu)
{
    if (host)
        escape_terminal_text(&collector->text, host->name);
    return collector_track(collector, TRACK_CPU, -1, cpu);
}

struct track *collector_own_track(struct collector *collector, const struct event *event)
{
    if (event->task && event->task->tid > 0) {
        const struct view_thread *thread = activity_find(collector, event->task);
        return thread ? thread->track : NULL;
    }
    return event->cpu == CPU_UNKNOWN ? collector_track(collector, TRACK_MACHINE, -1, -1)
                                     : collector_cpu_track(collector, event->host, event->cpu);
}

static void add_loss(struct collector *collector, struct view_type *type, const struct event *event)
{
    uint64_t until = event->ts + event_integer(event, "duration", 0);
    if (chart_wants(&collector->chart, event->ts, until))
        losses_add(&collector->lost, loss_of(event));
    /* A loss that names its thread is of that thread's own ring, which has no scheduler events. */
    if (!event->task)
        thread_times_lose(&collector->times, event->ts, until);
    collector->chart.failed |= !calls_observe(&collector->calls, &type->call, event);
    struct track *track = event->task ? collector_own_track(collector, event)
                                      : collector_track(collector, TRACK_MACHINE, -1, -1);
    struct item *item =
        chart_add(&collector->chart, track, LANE_LOSSES, type->name, event->ts, until);
    collector_put_fields(&collector->text, type, event);
    collector_describe(collector, item, event);
}

static struct error *add_gap(void *context)
{
    struct collector *collector = context;
    calls_forget(&collector->calls);
    thread_times_lose(&collector->times, collector->latest, collector->latest);
    collector->has_gap = true;
    return NULL;
}

/* The damage reaches from the last event before it to the first one after. */
static void close_gap(struct collector *collector, uint64_t until)
{
    struct track *track = collector_track(collector, TRACK_MACHINE, -1, -1);
    PUT_LITERAL(&collector->text, "damaged\nreason\tthis part of the file could not be read");
    uint32_t name = chart_name(&collector->chart, &collector->text);
    chart_add(&collector->chart, track, LANE_LOSSES, name, collector->latest, until);
    collector->has_gap = false;
}

static struct view_type *describe(struct collector *collector, const struct event_type *type)
{
    struct view_type *described =
        map_get_or_allocate(&collector->types, (uintptr_t)type, sizeof *described);
    if (!described)
        return NULL;
    described->call = call_type_describe(type);
    described->thread = thread_event_type_describe(type);
    described->keys = field_keys_create(&collector->arena, &collector->text, type->fields,
                                        type->field_count, text_write_key);
    collector->text.size = 0;
    if (described->call.role == CALL_LOSS) {
        PUT_LITERAL(&collector->text, "lost events");
        described->name = chart_name(&collector->chart, &collector->text);
        described->handle = add_loss;
    } else if (!activity_choose(collector, described, type)) {
        annotations_choose(collector, described, type);
    }
    return described;
}

static struct error *check_memory(const struct collector *collector)
{
    bool failed = collector->chart.failed || collector->times.failed || collector->text.failed ||
                  stack_tree_failed(&collector->stacks);
    return failed ? error_no_memory() : NULL;
}

static struct error *add_event(void *context, const struct event *event)
{
    struct collector *collector = context;
    struct view_type *type = map_get(&collector->types, (uintptr_t)event->type);
    if (UNLIKELY(!type) && !(type = describe(collector, event->type)))
        return error_no_memory();
    if (UNLIKELY(collector->has_gap))
        close_gap(collector, event->ts);
    collector->events += chart_wants(&collector->chart, event->ts, event->ts);
    collector->latest = event->ts;
    if (type->handle)
        type->handle(collector, type, event);
    return check_memory(collector);
}

static struct error *finish(void *context)
{
    struct collector *collector = context;
    uint64_t end = MAX(collector->latest, collector->summary->end);
    if (collector->has_gap)
        close_gap(collector, end);
    collector->latest = end;
    activity_finish(collector);
    annotations_finish(collector);
    return check_memory(collector);
}

struct error *collector_attach(struct collector *collector, struct input *input)
{
    collector->summary = input_summary(input);
    /* Threads that sleep all through a recording make no switch. */
    const struct input_summary *summary = collector->summary;
    collector->has_switches =
        attribute_find(summary->attributes, summary->attribute_count, "sources") &&
        switch_coverage_of(summary) != SWITCHES_NONE;
    collector->latest = collector->chart.origin;
    activity_init(collector);
    return input_add_hooks(
        input,
        &(struct hooks){.context = collector, .event = add_event, .gap = add_gap, .end = finish});
}

void collector_deinit(struct collector *collector)
{
    activity_deinit(collector);
    annotations_deinit(collector);
    chart_deinit(&collector->chart);
    stack_tree_deinit(&collector->stacks);
    map_deinit_and_free(&collector->types);
    map_deinit(&collector->tracks);
    arena_deinit(&collector->arena);
    buffer_deinit(&collector->text);
}
