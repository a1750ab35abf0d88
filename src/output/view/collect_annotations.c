/* Spans, channels, flows and counters; any other event is a marker. */
#include <math.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"
#include "model/fields.h"
#include "output/view/collector.h"

enum {
    OPEN_SPANS_MAX = 1 << 16, /* further begins are shown as markers */
};

static int32_t pid_of(const struct event *event)
{
    return event->task ? event->task->pid : -1;
}

static void put_string(struct buffer *out, const struct event *event, int field)
{
    const struct value *value = value_at(event, field);
    if (value)
        escape_terminal(out, value->data, MIN(value->length, 200));
}

static void put_name(struct collector *collector, uint32_t name)
{
    size_t size = 0;
    const void *text = name ? interner_key(&collector->chart.names, name, &size) : "";
    buffer_append(&collector->text, text, size);
}

/* An event's own text is its label. */
static void put_detail(struct buffer *out, const struct view_type *type, const struct event *event)
{
    put_string(out, event, type->text);
    collector_put_fields(out, type, event);
}

static void add_instant(struct collector *collector, const struct view_type *type,
                        const struct event *event, enum lane_kind lane)
{
    struct item *item = chart_add(&collector->chart, collector_own_track(collector, event), lane,
                                  type->name, event->ts, event->ts);
    if (item && type->thread.change == CHANGE_NONE)
        put_detail(&collector->text, type, event);
    else if (item)
        collector_put_fields(&collector->text, type, event);
    collector_describe(collector, item, event);
}

void annotations_add_mark(struct collector *collector, struct view_type *type,
                          const struct event *event)
{
    add_instant(collector, type, event, LANE_MARKS);
}

static void add_flow(struct collector *collector, struct view_type *type, const struct event *event)
{
    add_instant(collector, type, event, LANE_FLOWS);
}

/* A channel and a kind of job have tracks of their own, as they may change threads. */
static struct track *span_track(struct collector *collector, const struct view_type *type,
                                const struct event *event)
{
    if (type->is_channel) {
        put_string(&collector->text, event, type->more);
        PUT_LITERAL(&collector->text, " / ");
        put_string(&collector->text, event, type->id);
        return collector_track(collector, TRACK_CHANNEL, pid_of(event), -1);
    }
    if (type->id < 0)
        return collector_own_track(collector, event);
    escape_terminal(&collector->text, event->type->name, type->span_name_length);
    return collector_track(collector, TRACK_JOBS, pid_of(event), -1);
}

/* An end's duration leads back to the very time of its begin. */
static uint64_t span_key(const struct view_type *type, const struct event *event,
                         const struct track *track, uint64_t start)
{
    const struct value *id = type->is_channel ? NULL : value_at(event, type->id);
    uint64_t parts[] = {start, track ? track->number : 0, id ? id->u : 0};
    return XXH64(parts, sizeof parts, type->span_hash);
}

static void add_begin(struct collector *collector, struct view_type *type,
                      const struct event *event)
{
    struct track *track = span_track(collector, type, event);
    uint64_t key = span_key(type, event, track, event->ts);
    if (collector->open_spans.count >= OPEN_SPANS_MAX || map_get(&collector->open_spans, key)) {
        annotations_add_mark(collector, type, event);
        return;
    }
    struct open_span *span = collector->free_spans;
    if (span)
        collector->free_spans = span->next_free;
    else
        span = arena_allocate(&collector->arena, sizeof *span);
    if (!span || !map_put(&collector->open_spans, key, span)) {
        if (span)
            buffer_deinit(&span->detail);
        collector->chart.failed = true;
        return;
    }
    *span = (struct open_span){NULL, track, event->ts, type->name, .detail = span->detail};
    span->stack = event->stack ? stack_tree_add(&collector->stacks, event->stack) : 0;
    span->detail.size = 0;
    put_detail(&span->detail, type, event);
    collector->chart.failed |= span->detail.failed;
}

static void take_begin(struct collector *collector, struct item *item, const struct open_span *span)
{
    item->stack = span->stack;
    buffer_append(&collector->text, span->detail.data, span->detail.size);
}

static void add_end(struct collector *collector, struct view_type *type, const struct event *event)
{
    const struct value *duration = value_at(event, type->value);
    if (!duration) {
        annotations_add_mark(collector, type, event);
        return;
    }
    struct track *track = span_track(collector, type, event);
    uint64_t start = event->ts - duration->u;
    struct open_span *span =
        map_remove(&collector->open_spans, span_key(type, event, track, start));
    struct item *item =
        chart_add(&collector->chart, track, LANE_SPANS, type->name, start, event->ts);
    if (item && span)
        take_begin(collector, item, span);
    if (item)
        collector_put_fields(&collector->text, type, event);
    collector_describe(collector, item, event);
    if (span) {
        span->next_free = collector->free_spans;
        collector->free_spans = span;
    }
}

static void add_level(struct collector *collector, struct view_type *type,
                      const struct event *event)
{
    const struct value *value = value_at(event, type->value);
    const struct value *period = value_at(event, type->more);
    if (!value || (period && !period->u))
        return;
    uint8_t kind = event->type->fields[type->value].kind;
    double level = kind == KIND_FLOAT      ? value->f
                   : kind == KIND_UNSIGNED ? (double)value->u
                                           : (double)value->i;
    if (!isfinite(level))
        return;
    bool is_own = type->text < 0; /* a program's counter is named by its type, and has no CPU */
    put_string(&collector->text, event, type->text);
    put_name(collector, type->name);
    struct track *track =
        collector_track(collector, TRACK_COUNTER, pid_of(event), is_own ? -1 : event->cpu);
    if (period) {
        level *= (double)SECOND / (double)period->u;
    } else if (type->is_delta && track) {
        double *total = map_get_or_allocate(&collector->totals, track->number, sizeof *total);
        collector->chart.failed |= !total;
        level = total ? *total += level : 0;
    }
    chart_add_level(&collector->chart, track, event->ts - (period ? period->u : 0), event->ts,
                    level);
}

static void put_attribute(struct buffer *out, const struct event_type *type, const char *key)
{
    const char *value = type_attribute(type, key);
    if (value) {
        buffer_printf(out, "\n%s\t", key);
        escape_terminal_text(out, value);
    }
}

static void choose_counter(struct buffer *name, struct view_type *described,
                           const struct event_type *type, bool is_own)
{
    const char *kind = type_attribute(type, "kind");
    int value = event_type_field(type, "value");
    described->handle = add_level;
    described->is_delta = kind && strcmp(kind, "delta") == 0;
    described->value =
        value >= 0 && type->fields[value].kind == KIND_FLOAT ? value : integer_field(type, "value");
    described->text = is_own ? -1 : string_field(type, "name");
    described->more = is_own ? -1 : integer_field(type, "period");
    if (is_own)
        escape_terminal_text(name, type->name);
    put_attribute(name, type, "unit");
    if (described->is_delta)
        buffer_printf(name, "\nshows\t%s", described->more >= 0 ? "rate" : "total");
}

static void choose_span(struct view_type *described, const struct event_type *type, bool is_begin)
{
    const char *suffix = strrchr(type->name, ':');
    bool has_suffix =
        suffix &&
        (is_begin || (starts_with(type->name, "probe:") && strcmp(suffix, ":return") == 0));
    size_t length = has_suffix ? (size_t)(suffix - type->name) : strlen(type->name);
    described->handle = is_begin ? add_begin : add_end;
    described->span_name_length = length;
    described->span_hash = XXH64(type->name, length, 0);
    described->more = string_field(type, "group");
    described->is_channel = described->more >= 0 && string_field(type, "channel") >= 0;
    described->id =
        described->is_channel ? string_field(type, "channel") : integer_field(type, "span_id");
}

/* They would bury the markers, and say nothing about where the time went. */
static bool is_bookkeeping(const char *name)
{
    return starts_with(name, "statedump:") || strcmp(name, "sched_migrate_task") == 0 ||
           strcmp(name, "sched_wakeup_new") == 0 || strcmp(name, "cpu_info") == 0;
}

void annotations_choose(struct collector *collector, struct view_type *described,
                        const struct event_type *type)
{
    const char *annotation = type_attribute(type, "annotation");
    annotation = annotation ? annotation : "";
    struct buffer *name = &collector->text;
    described->value = integer_field(type, "dur");
    described->text = string_field(type, "text");
    if (!*annotation && is_bookkeeping(type->name))
        return;
    if (strcmp(annotation, "counter") == 0 || strcmp(type->name, "counter") == 0) {
        choose_counter(name, described, type, *annotation);
        described->name = chart_name(&collector->chart, name);
        return;
    }
    bool is_return = starts_with(type->name, "probe:") && described->value >= 0;
    if (strcmp(annotation, "begin") == 0 || strcmp(annotation, "end") == 0 || is_return)
        choose_span(described, type, strcmp(annotation, "begin") == 0);
    else
        described->handle = strcmp(annotation, "flow") == 0 ? add_flow : annotations_add_mark;
    escape_terminal(name, type->name, is_return ? described->span_name_length : strlen(type->name));
    put_attribute(name, type, "level");
    put_attribute(name, type, "file");
    put_attribute(name, type, "line");
    described->name = chart_name(&collector->chart, name);
}

/* Whether the end was lost or had yet to come is not known, so such a span is given no length. */
void annotations_finish(struct collector *collector)
{
    MAP_FOR_EACH (entry, &collector->open_spans) {
        const struct open_span *span = entry->value;
        struct item *item = chart_add(&collector->chart, span->track, LANE_MARKS, span->name,
                                      span->start, span->start);
        if (item) {
            take_begin(collector, item, span);
            PUT_LITERAL(&collector->text, "\nunfinished\tthe trace has no end for this span");
        }
        collector_describe(collector, item, NULL);
    }
}

void annotations_deinit(struct collector *collector)
{
    MAP_FOR_EACH (entry, &collector->open_spans)
        buffer_deinit(&((struct open_span *)entry->value)->detail);
    for (struct open_span *span = collector->free_spans; span; span = span->next_free)
        buffer_deinit(&span->detail);
    map_deinit(&collector->open_spans);
    map_deinit_and_free(&collector->totals);
}
