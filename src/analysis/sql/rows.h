/* What the files that define tables share. Private to this folder. */
#pragma once

#include "analysis/sql/scan.h"
#include "base/clock.h"
#include "model/fields.h"

extern const struct trace_table events_table, processes_table, threads_table, states_table,
    calls_table, spans_table, requests_table, samples_table, waits_table, frames_table,
    counters_table, losses_table;

// clang-format off
#define PROCESS_COLUMNS \
    {"ts", TYPE_INSTANT}, {"time", TYPE_WALL_TIME}, {"host", TYPE_TEXT}, {"trace", TYPE_TEXT}, \
    {"pid", TYPE_INTEGER}
#define THREAD_COLUMNS PROCESS_COLUMNS, {"tid", TYPE_INTEGER}, {"comm", TYPE_TEXT}
// clang-format on
#define COLUMNS(array) .columns = (array), .column_count = COUNT_OF(array)

static inline bool wants_column(const struct table_scan *scan, int column)
{
    return scan->columns & COLUMN_BIT(column);
}

static inline bool wants_time(const struct table_scan *scan, uint64_t ts)
{
    return ts >= scan->from && ts <= scan->to;
}

static inline struct value number_if(bool is_known, uint64_t number)
{
    return is_known ? value_unsigned(number) : NO_CELL;
}

/* In these, an empty text is NULL. */
static inline struct value bytes_cell(const void *data, size_t size)
{
    return size ? value_bytes(data, size) : NO_CELL;
}

static inline struct value text_cell(const char *text)
{
    return bytes_cell(text, text ? strlen(text) : 0);
}

static inline struct value field_cell(const struct event *event, int field)
{
    const struct value *value = value_at(event, field);
    if (value && event->type->fields[field].kind == KIND_STRING)
        return bytes_cell(value->data, value->length);
    return number_if(value, value ? value->u : 0);
}

static inline struct value id_cell(const struct host *host, int32_t id)
{
    return id >= 0 ? value_signed(host_local_id(host, id)) : NO_CELL;
}

static inline struct value cpu_cell(const struct host *host, int32_t cpu)
{
    return cpu >= 0 ? value_signed(host_local_cpu(host, cpu)) : NO_CELL;
}

/* The name of the event's first descriptor. */
static inline struct value file_cell(const struct event *event)
{
    return event->file_count ? bytes_cell(event->files->name, event->files->length) : NO_CELL;
}

/* 0 without memory. */
int64_t scan_add_stack(struct table_scan *scan, const struct event *event);

static inline struct value stack_cell(struct table_scan *scan, int column,
                                      const struct event *event)
{
    bool has_stack = wants_column(scan, column) && event->stack && event->stack->count;
    return has_stack ? value_signed(scan_add_stack(scan, event)) : NO_CELL;
}

/* Replaces the buffer's contents with the event's fields, as JSON. */
void scan_put_fields(struct table_scan *scan, struct buffer *out, const struct event *event);

/* It lasts until the next. The event may be NULL. */
static inline struct value fields_cell(struct table_scan *scan, int column,
                                       const struct event *event)
{
    if (!wants_column(scan, column) || !event)
        return NO_CELL;
    scan_put_fields(scan, &scan->scratch, event);
    return bytes_cell(scan->scratch.data, scan->scratch.size);
}

static inline const char *host_name(const struct table_scan *scan, const struct host *host)
{
    return host ? host->name : scan->source->host;
}

/* Fills in the columns up to `trace`. A `ts` of TIME_NEVER is not known. */
static inline void put_moment(const struct table_scan *scan, struct value *row, uint64_t ts,
                              const struct host *host)
{
    const struct table_source *source = scan->source;
    row[COLUMN_TS] = number_if(ts != TIME_NEVER, ts);
    row[COLUMN_TIME] =
        number_if(ts != TIME_NEVER && source->has_wall_clock, ts + source->wall_offset);
    row[COLUMN_HOST] = wants_column(scan, COLUMN_HOST) ? text_cell(host_name(scan, host)) : NO_CELL;
    row[COLUMN_TRACE] = source->traces[host ? host->index : 0];
}

/* Fills in the columns up to `comm`. The task may be NULL. */
static inline void put_head(const struct table_scan *scan, struct value *row, uint64_t ts,
                            const struct host *host, const struct task *task)
{
    put_moment(scan, row, ts, host);
    row[COLUMN_PID] = task ? id_cell(host, task->pid) : NO_CELL;
    row[COLUMN_TID] = task ? id_cell(host, task->tid) : NO_CELL;
    row[COLUMN_COMM] = task && wants_column(scan, COLUMN_COMM) ? text_cell(task->comm) : NO_CELL;
}

static inline void give_row(struct table_scan *scan, enum table_id table, struct value *row)
{
    if (LIKELY(!scan->is_over && !scan->replay.failure))
        scan->receive(scan->context, table, row);
}
