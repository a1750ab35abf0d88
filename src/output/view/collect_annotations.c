/* Spans, channels, flows and counters; any other event is a marker. */
#include "base/clock.h"
#include "base/escape.h"
#include "base/text.h"
#include "model/fields.h"
#include "output/view/collector.h"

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

static uint32_t name_of(const struct replay_type *type)
{
    return ((const struct view_type *)type->data)->name;
}

/* An event's own text is its label. */
static void put_detail(struct buffer *out, const struct replay_step *step)
{
    put_string(out, step->event, ((const struct view_type *)step->type->data)->label);
    collector_put_fields(out, step->type, step->event);
}

/* Of the threads that exit, only a process's first gets a marker. */
void annotations_add_marker(struct collector *collector, const struct replay_step *step)
{
    const struct event *event = step->event;
    enum event_role role = step->type->meaning.role;
    struct chart_track *track = collector_own_track(collector);
    if (role == ROLE_EXIT && track && track->kind == TRACK_THREAD)
        track->ended = chart_time(&collector->chart, event->ts);
    if (role == ROLE_EXIT && !(event->task && event->task->tid == event->task->pid))
        return;
    struct chart_item *item =
        chart_add(&collector->chart, track, role == ROLE_FLOW ? LANE_FLOWS : LANE_MARKS,
                  name_of(step->type), event->ts, event->ts);
    if (item)
        put_detail(&collector->text, step);
    collector_describe(collector, item, event);
}

/* A channel and a kind of job have tracks of their own, as they may change threads. */
static struct chart_track *span_track(struct collector *collector)
{
    const struct event *event = collector->replay.step.event;
    const struct event_meaning *meaning = &collector->replay.step.type->meaning;
    if (meaning->channel >= 0) {
        put_string(&collector->text, event, meaning->group);
        PUT_LITERAL(&collector->text, " / ");
        put_string(&collector->text, event, meaning->channel);
        return collector_track(collector, TRACK_CHANNEL, pid_of(event), -1);
    }
    if (meaning->span_id < 0)
        return collector_own_track(collector);
    escape_terminal(&collector->text, meaning->name.data, meaning->name.length);
    return collector_track(collector, TRACK_JOBS, pid_of(event), -1);
}

static void begin_span(void *context, const struct replay_step *begin, struct memo *memo)
{
    struct collector *collector = context;
    const struct chart_track *track = span_track(collector);
    memo->number = track ? track->number : 0;
    put_detail(&memo->text, begin);
    collector->chart.failed |= memo->text.failed;
}

/* Whether a missing end was lost or had yet to come is not known, so such a span has no length. */
static void add_span(void *context, const struct replay_span *span)
{
    struct collector *collector = context;
    struct chart *chart = &collector->chart;
    if (span->extent == EXTENT_NO_START)
        return annotations_add_marker(collector, &collector->replay.step);
    struct chart_track *track = span->event          ? span_track(collector)
                                : span->memo->number ? chart->tracks.items[span->memo->number - 1]
                                                     : NULL;
    struct chart_item *item = chart_add(chart, track, span->event ? LANE_SPANS : LANE_MARKS,
                                        name_of(span->type), span->start, span->end);
    if (!item)
        return;
    item->stack = stack_tree_leaf(&collector->stacks, span->stack);
    if (span->memo)
        buffer_append(&collector->text, span->memo->text.data, span->memo->text.size);
    if (span->event)
        collector_put_fields(&collector->text, span->type, span->event);
    else
        PUT_LITERAL(&collector->text, "\nunfinished\tthe trace has no end for this span");
    collector_describe(collector, item, span->event);
}

static void add_reading(void *context, const struct counter_reading *reading)
{
    struct collector *collector = context;
    const struct event *event = reading->event;
    const struct event_meaning *meaning = &reading->type->meaning;
    if (value_at(event, meaning->duration) && !reading->period)
        return;
    size_t size = 0;
    uint32_t name = name_of(reading->type);
    const void *facts = name ? interner_key(&collector->chart.names, name, &size) : "";
    put_string(&collector->text, event, meaning->text);
    buffer_append(&collector->text, facts, size);
    bool is_own = meaning->text < 0; /* a program's counter has no CPU */
    struct chart_track *track =
        collector_track(collector, TRACK_COUNTER, pid_of(event), is_own ? -1 : event->cpu);
    double level = reading->amount;
    if (reading->period) {
        level *= (double)SECOND / (double)reading->period;
    } else if (meaning->is_delta && track) {
        double *total = map_get_or_allocate(&collector->totals, track->number, sizeof *total);
        collector->chart.failed |= !total;
        level = total ? *total += level : 0;
    }
    chart_add_level(&collector->chart, track, event->ts - reading->period, event->ts, level);
}

static void put_attribute(struct buffer *out, const struct event_type *type, const char *key)
{
    const char *value = type_attribute(type, key);
    if (value) {
        buffer_printf(out, "\n%s\t", key);
        escape_terminal_text(out, value);
    }
}

/* They would bury the markers, and say nothing about where the time went. */
static bool is_bookkeeping(const char *name)
{
    return starts_with(name, "statedump:") || strcmp(name, "cpu_info") == 0;
}

void annotations_study(struct collector *collector, struct replay_type *known)
{
    const struct event_type *type = known->type;
    const struct event_meaning *meaning = &known->meaning;
    enum event_role role = meaning->role;
    struct view_type *studied = known->data;
    struct buffer *name = &collector->text;
    studied->label = string_field(type, "text");
    studied->is_marker = (role == ROLE_OTHER && !is_bookkeeping(type->name)) ||
                         role_is_of_application(role) || role == ROLE_RETRANSMISSION ||
                         role == ROLE_EXEC || role == ROLE_EXIT;
    if (role == ROLE_COUNTER) {
        escape_terminal_text(name, meaning->text < 0 ? type->name : "");
        put_attribute(name, type, "unit");
        if (meaning->is_delta)
            buffer_printf(name, "\nshows\t%s", meaning->duration >= 0 ? "rate" : "total");
    } else if (studied->is_marker || role == ROLE_SPAN_BEGIN || role == ROLE_SPAN_END) {
        escape_terminal(name, type->name,
                        role == ROLE_SPAN_END ? meaning->name.length : strlen(type->name));
        put_attribute(name, type, "level");
        put_attribute(name, type, "file");
        put_attribute(name, type, "line");
    } else {
        return;
    }
    studied->name = chart_name(&collector->chart, name);
}

void annotations_init(struct collector *collector)
{
    collector->replay.hooks.span_begin = begin_span;
    collector->replay.hooks.span = add_span;
    collector->replay.hooks.reading = add_reading;
}
