/*
 * One replay fills the chart. This file finds the track for a fact and describes its event; the
 * collect_*.c files say what each kind of fact looks like.
 */
#include "output/view/collector.h"

#include <xxhash.h>

#include "base/escape.h"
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

void collector_put_fields(struct buffer *out, const struct replay_type *known,
                          const struct event *event)
{
    const struct view_type *type = known->data;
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

void collector_describe(struct collector *collector, struct chart_item *item,
                        const struct event *event)
{
    if (item && event && event->stack)
        item->stack = stack_tree_add(&collector->stacks, event->stack);
    chart_set_detail(&collector->chart, item, &collector->text);
    collector->text.size = 0;
}

struct chart_track *collector_track(struct collector *collector, enum track_kind kind, int32_t pid,
                                    int32_t id)
{
    struct chart *chart = &collector->chart;
    struct buffer *name = &collector->text;
    uint64_t seed = ((uint64_t)(uint32_t)pid << 32 | (uint32_t)id) * TRACK_KIND_COUNT + kind;
    uint64_t key = XXH64(buffer_text(name), name->size, seed);
    struct chart_track *track = map_get(&collector->tracks, key);
    if (!track && chart_has_room_for_track(chart)) {
        track = chart_add_track(chart, kind, pid, id, chart_name(chart, name));
        const struct replay_thread *leader = replay_find_thread(&collector->replay, NULL, pid);
        if (track && leader && (kind == TRACK_COUNTER || kind == TRACK_REQUESTS))
            track->leader = leader->data;
        chart->failed |= track && !map_put(&collector->tracks, key, track);
    }
    name->size = 0;
    return track;
}

struct chart_track *collector_cpu_track(struct collector *collector, const struct host *host,
                                        int32_t cpu)
{
    if (host)
        escape_terminal_text(&collector->text, host->name);
    return collector_track(collector, TRACK_CPU, -1, cpu);
}

struct chart_track *collector_thread_track(struct collector *collector,
                                           struct replay_thread *thread)
{
    if (!thread || thread->task.tid <= 0)
        return NULL;
    if (UNLIKELY(!thread->data))
        thread->data =
            chart_add_track(&collector->chart, TRACK_THREAD, thread->task.pid, thread->task.tid, 0);
    return thread->data;
}

struct chart_track *collector_own_track(struct collector *collector)
{
    const struct replay_step *step = &collector->replay.step;
    const struct event *event = step->event;
    if (event->task && event->task->tid > 0)
        return collector_thread_track(collector, step->thread);
    return event->cpu == CPU_UNKNOWN ? collector_track(collector, TRACK_MACHINE, -1, -1)
                                     : collector_cpu_track(collector, event->host, event->cpu);
}

static void add_gap(void *context, const struct replay_gap *gap)
{
    struct collector *collector = context;
    struct buffer *text = &collector->text;
    const struct event *event = gap->event;
    if (event && chart_wants(&collector->chart, gap->loss.from, gap->loss.until))
        losses_add(&collector->lost, gap->loss);
    struct chart_track *track = event && event->task
                                    ? collector_own_track(collector)
                                    : collector_track(collector, TRACK_MACHINE, -1, -1);
    if (event)
        buffer_append_text(text,
                           strcmp(event->type->name, EVENT_LOST) ? "probe gap" : "lost events");
    else
        buffer_printf(text, "damaged\nreason\t%s", gap->loss.reason.data);
    struct chart_item *item =
        chart_add(&collector->chart, track, LANE_LOSSES, chart_name(&collector->chart, text),
                  gap->loss.from, gap->loss.until);
    if (event)
        collector_put_fields(text, collector->replay.step.type, event);
    collector_describe(collector, item, event);
}

static void study(void *context, struct replay_type *type)
{
    struct collector *collector = context;
    ((struct view_type *)type->data)->keys =
        field_keys_create(&collector->arena, &collector->text, type->type->fields,
                          type->type->field_count, text_write_key);
    collector->text.size = 0;
    annotations_study(collector, type);
}

static struct error *check_memory(const struct collector *collector)
{
    bool failed =
        collector->chart.failed || collector->text.failed || stack_tree_failed(&collector->stacks);
    return failed ? error_no_memory() : NULL;
}

static struct error *add_event(void *context, const struct replay_step *step)
{
    struct collector *collector = context;
    collector->events += chart_wants(&collector->chart, step->event->ts, step->event->ts);
    if (((const struct view_type *)step->type->data)->is_marker &&
        (step->is_chosen || role_is_of_life_cycle(step->type->meaning.role)))
        annotations_add_marker(collector, step);
    return check_memory(collector);
}

/* Without the scheduler's events, all of every thread's time would be drawn as unknown. */
static struct error *finish(void *context)
{
    struct collector *collector = context;
    for (size_t i = 0; !collector->replay.has_switches && i < collector->chart.tracks.count; i++)
        collector->chart.tracks.items[i]->lanes[LANE_STATES].items.count = 0;
    return check_memory(collector);
}

struct error *collector_attach(struct collector *collector, struct input *input,
                               struct filter *filter)
{
    collector->summary = input_summary(input);
    collector->replay =
        (struct replay){{.type = study, .gap = add_gap, .event = add_event, .end = finish},
                        collector,
                        .type_size = sizeof(struct view_type),
                        filter,
                        .stacks = &collector->stacks.table,
                        .now = collector->chart.origin};
    activity_init(collector);
    annotations_init(collector);
    requests_init(collector);
    return replay_attach(&collector->replay, input);
}

void collector_deinit(struct collector *collector)
{
    replay_deinit(&collector->replay);
    chart_deinit(&collector->chart);
    stack_tree_deinit(&collector->stacks);
    map_deinit_and_free(&collector->call_names);
    map_deinit_and_free(&collector->request_names);
    map_deinit_and_free(&collector->totals);
    map_deinit(&collector->tracks);
    arena_deinit(&collector->arena);
    buffer_deinit(&collector->text);
}
