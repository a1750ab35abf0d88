/* The tables with a row for an event: `events`, `samples`, `counters` and `losses`; and `frames`.
 */
#include "analysis/sql/rows.h"
#include "input/merge.h"

void scan_put_fields(struct table_scan *scan, struct buffer *out, const struct event *event)
{
    struct event local;
    out->size = 0;
    if (UNLIKELY(event->host)) {
        if (!replay_require(&scan->replay, ARRAY_RESERVE(&scan->values, event->type->field_count)))
            return;
        merged_restore_values(event, scan->values.items);
        local = *event;
        local.values = scan->values.items;
        event = &local;
    }
    scan->source->put_fields(scan->source->context, scan->pass, out, event);
    replay_require(&scan->replay, !out->failed);
}

enum {
    EVENTS_NAME = COLUMN_FIRST_OWN,
    EVENTS_CPU,
    EVENTS_FILE,
    EVENTS_STACK,
    EVENTS_FIELDS,
};

static const struct table_column event_columns[] = {
    THREAD_COLUMNS,
    [EVENTS_NAME] = {"name", TYPE_TEXT},
    [EVENTS_CPU] = {"cpu", TYPE_INTEGER},
    [EVENTS_FILE] = {"file", TYPE_TEXT},
    [EVENTS_STACK] = {"stack", TYPE_STACK},
    [EVENTS_FIELDS] = {"fields", TYPE_JSON},
};

static struct error *add_event(void *context, const struct event *event)
{
    struct table_scan *scan = context;
    if (!wants_time(scan, event->ts))
        return NULL;
    struct value row[COUNT_OF(event_columns)];
    put_head(scan, row, event->ts, event->host, event->task);
    row[EVENTS_NAME] = value_text(event->type->name);
    row[EVENTS_CPU] = cpu_cell(event->host, event->cpu);
    row[EVENTS_FILE] = file_cell(event);
    row[EVENTS_STACK] = stack_cell(scan, EVENTS_STACK, event);
    row[EVENTS_FIELDS] = fields_cell(scan, EVENTS_FIELDS, event);
    give_row(scan, TABLE_EVENTS, row);
    return NULL;
}

static void subscribe_events(struct table_scan *scan)
{
    scan->events = (struct receiver){add_event, scan};
}

const struct trace_table events_table = {
    "events",     "an event, as weft print shows it", COLUMNS(event_columns), subscribe_events,
    REACH_WITHIN, .name_column = EVENTS_NAME,         .usual_rows = 1e7,
};

enum {
    SAMPLES_CPU = COLUMN_FIRST_OWN,
    SAMPLES_PERIOD,
    SAMPLES_FUNCTION,
    SAMPLES_STACK,
};

static const struct table_column sample_columns[] = {
    THREAD_COLUMNS,
    [SAMPLES_CPU] = {"cpu", TYPE_INTEGER},
    [SAMPLES_PERIOD] = {"period", TYPE_INTEGER},
    [SAMPLES_FUNCTION] = {"function", TYPE_TEXT},
    [SAMPLES_STACK] = {"stack", TYPE_STACK},
};

static void add_sample(void *context, const struct replay_step *sample)
{
    struct table_scan *scan = context;
    const struct event *event = sample->event;
    if (!wants_time(scan, event->ts))
        return;
    const struct stack *stack = event->stack;
    struct value row[COUNT_OF(sample_columns)];
    put_head(scan, row, event->ts, event->host, event->task);
    row[SAMPLES_CPU] = cpu_cell(event->host, event->cpu);
    row[SAMPLES_PERIOD] = field_cell(event, sample->type->meaning.duration);
    row[SAMPLES_FUNCTION] = stack && stack->count ? text_cell(stack->frames->function) : NO_CELL;
    row[SAMPLES_STACK] = stack_cell(scan, SAMPLES_STACK, event);
    give_row(scan, TABLE_SAMPLES, row);
}

static void subscribe_samples(struct table_scan *scan)
{
    scan->replay.hooks.sample = add_sample;
}

const struct trace_table samples_table = {
    "samples",
    "a sample of a running thread",
    COLUMNS(sample_columns),
    subscribe_samples,
    REACH_WITHIN,
    .usual_rows = 1e5,
};

enum {
    COUNTERS_NAME = COLUMN_FIRST_OWN,
    COUNTERS_CPU,
    COUNTERS_VALUE,
    COUNTERS_UNIT,
    COUNTERS_DELTA,
    COUNTERS_PERIOD,
};

static const struct table_column counter_columns[] = {
    THREAD_COLUMNS,
    [COUNTERS_NAME] = {"name", TYPE_TEXT},
    [COUNTERS_CPU] = {"cpu", TYPE_INTEGER},
    [COUNTERS_VALUE] = {"value", TYPE_REAL},
    [COUNTERS_UNIT] = {"unit", TYPE_TEXT},
    [COUNTERS_DELTA] = {"delta", TYPE_BOOLEAN},
    [COUNTERS_PERIOD] = {"period", TYPE_INTEGER},
};

static void add_reading(void *context, const struct counter_reading *reading)
{
    struct table_scan *scan = context;
    const struct event *event = reading->event;
    const struct event_meaning *meaning = &reading->type->meaning;
    if (!wants_time(scan, event->ts))
        return;
    struct value row[COUNT_OF(counter_columns)];
    put_head(scan, row, event->ts, event->host, event->task);
    row[COUNTERS_NAME] = event->host && meaning->text >= 0
                             ? merged_restore_counter_name(event->host, reading->name)
                             : reading->name;
    row[COUNTERS_CPU] = cpu_cell(event->host, event->cpu);
    row[COUNTERS_VALUE] = value_float(reading->amount);
    row[COUNTERS_UNIT] = text_cell(meaning->unit);
    row[COUNTERS_DELTA] = value_unsigned(meaning->is_delta);
    row[COUNTERS_PERIOD] = number_if(reading->period, reading->period);
    give_row(scan, TABLE_COUNTERS, row);
}

static void subscribe_counters(struct table_scan *scan)
{
    scan->replay.hooks.reading = add_reading;
}

const struct trace_table counters_table = {
    "counters",   "a reading of a counter", COLUMNS(counter_columns), subscribe_counters,
    REACH_WITHIN, .usual_rows = 1e5,
};

enum {
    LOSSES_DUR = COLUMN_FIRST_OWN,
    LOSSES_SCOPE,
    LOSSES_COUNT,
    LOSSES_REASON,
};

static const struct table_column loss_columns[] = {
    THREAD_COLUMNS,
    [LOSSES_DUR] = {"dur", TYPE_INTEGER},
    [LOSSES_SCOPE] = {"scope", TYPE_TEXT},
    [LOSSES_COUNT] = {"count", TYPE_INTEGER},
    [LOSSES_REASON] = {"reason", TYPE_TEXT},
};

static void add_gap(void *context, const struct replay_gap *gap)
{
    struct table_scan *scan = context;
    const struct event *event = gap->event;
    const struct loss *loss = &gap->loss;
    struct value row[COUNT_OF(loss_columns)];
    put_head(scan, row, loss->from, event ? event->host : NULL, event ? event->task : NULL);
    if (!event && scan->replay.summary->host_count)
        row[COLUMN_HOST] = row[COLUMN_TRACE] = NO_CELL;
    row[LOSSES_DUR] = value_unsigned(MIN(loss->until - loss->from, (uint64_t)INT64_MAX));
    row[LOSSES_SCOPE] = text_cell(field_label(&lost_type.fields[LOST_SCOPE], loss->scope));
    row[LOSSES_COUNT] = number_if(loss->is_counted, MIN(loss->count, (uint64_t)INT64_MAX));
    row[LOSSES_REASON] = bytes_cell(loss->reason.data, loss->reason.length);
    give_row(scan, TABLE_LOSSES, row);
}

/* Damage starts at the last event before it, and a replay that follows states sees every event. */
static void subscribe_losses(struct table_scan *scan)
{
    scan->replay.hooks.gap = add_gap;
    scan->replay.needs |= REPLAY_STATES;
}

const struct trace_table losses_table = {
    "losses",
    "a time in which events are missing",
    COLUMNS(loss_columns),
    subscribe_losses,
    .usual_rows = 100,
};

static const struct table_column frame_columns[FRAME_COLUMN_COUNT] = {
    [FRAME_STACK] = {"stack", TYPE_STACK},      [FRAME_DEPTH] = {"depth", TYPE_INTEGER},
    [FRAME_HOST] = {"host", TYPE_TEXT},         [FRAME_FUNCTION] = {"function", TYPE_TEXT},
    [FRAME_FILE] = {"file", TYPE_TEXT},         [FRAME_LINE] = {"line", TYPE_INTEGER},
    [FRAME_MODULE] = {"module", TYPE_TEXT},     [FRAME_ADDRESS] = {"address", TYPE_INTEGER},
    [FRAME_LANGUAGE] = {"language", TYPE_TEXT}, [FRAME_COMPLETE] = {"complete", TYPE_BOOLEAN},
};

void frame_row(const struct stack_table *table, const struct named_stack *stack, uint32_t depth,
               struct value *row)
{
    const struct frame *frame = &table->frames.items[stack->kept->frames[depth]];
    row[FRAME_STACK] = value_signed(stack->id);
    row[FRAME_DEPTH] = value_unsigned(depth);
    row[FRAME_HOST] = text_cell(stack->host);
    row[FRAME_FUNCTION] = text_cell(frame->function);
    row[FRAME_FILE] = text_cell(frame->file);
    row[FRAME_LINE] = number_if(frame->line, frame->line);
    row[FRAME_MODULE] = text_cell(frame->module->path);
    row[FRAME_ADDRESS] = number_if(!frame->function, frame->address);
    row[FRAME_LANGUAGE] = text_cell(frame_language(frame));
    row[FRAME_COMPLETE] = value_unsigned(kept_stack_is_whole(stack->kept));
}

/* It has no hooks: a scan gives the frames of each stack that the other tables' rows have. */
const struct trace_table frames_table = {
    "frames",
    "a frame of a stack",
    COLUMNS(frame_columns),
    .usual_rows = 1e6,
};
