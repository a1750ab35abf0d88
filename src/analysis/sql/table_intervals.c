/* The tables `spans`, `requests` and `waits`, whose rows are each known only at their end. */
#include "analysis/sql/rows.h"

enum {
    SPANS_DUR = COLUMN_FIRST_OWN,
    SPANS_NAME,
    SPANS_STACK,
    SPANS_ARGUMENTS,
    SPANS_RESULTS,
};

static const struct table_column span_columns[] = {
    THREAD_COLUMNS,
    [SPANS_DUR] = {"dur", TYPE_INTEGER},
    [SPANS_NAME] = {"name", TYPE_TEXT},
    [SPANS_STACK] = {"stack", TYPE_STACK},
    [SPANS_ARGUMENTS] = {"arguments", TYPE_JSON},
    [SPANS_RESULTS] = {"results", TYPE_JSON},
};

#define FROM_SPAN_BEGIN (COLUMN_BIT(SPANS_STACK) | COLUMN_BIT(SPANS_ARGUMENTS))

static void begin_span(void *context, const struct replay_step *begin, struct memo *memo)
{
    struct table_scan *scan = context;
    memo->number = stack_cell(scan, SPANS_STACK, begin->event).u;
    if (wants_column(scan, SPANS_ARGUMENTS))
        scan_put_fields(scan, &memo->text, begin->event);
}

/* A begin with no end is no row: after a loss, its end may be there too, as one with no start. */
static void add_span(void *context, const struct replay_span *span)
{
    struct table_scan *scan = context;
    const struct event *end = span->event;
    if (!end || !wants_time(scan, span->start))
        return;
    const struct memo *memo = span->memo;
    struct value row[COUNT_OF(span_columns)];
    put_head(scan, row, span->start, end->host, end->task);
    row[SPANS_DUR] = number_if(span->extent == EXTENT_WHOLE, span->end - span->start);
    row[SPANS_NAME] = span->type->meaning.name;
    row[SPANS_STACK] =
        memo && memo->number ? value_unsigned(memo->number) : stack_cell(scan, SPANS_STACK, end);
    row[SPANS_ARGUMENTS] = memo ? bytes_cell(memo->text.data, memo->text.size) : NO_CELL;
    row[SPANS_RESULTS] = fields_cell(scan, SPANS_RESULTS, end);
    give_row(scan, TABLE_SPANS, row);
}

static void subscribe_spans(struct table_scan *scan)
{
    scan->replay.hooks.span = add_span;
    if (scan->columns & FROM_SPAN_BEGIN)
        scan->replay.hooks.span_begin = begin_span;
}

const struct trace_table spans_table = {
    "spans",
    "a span of the program's own, or a call with a return probe",
    COLUMNS(span_columns),
    subscribe_spans,
    REACH_ONWARD,
    .from_the_past = FROM_SPAN_BEGIN,
    .usual_rows = 2e5,
};

enum {
    REQUESTS_DUR = COLUMN_FIRST_OWN,
    REQUESTS_NAME,
    REQUESTS_PROTOCOL,
    REQUESTS_ROLE,
    REQUESTS_STATUS,
    REQUESTS_FAILED,
    REQUESTS_QUEUED,
    REQUESTS_PEER,
    REQUESTS_FILE,
    REQUESTS_BYTES,
    REQUESTS_REPLY_BYTES,
    REQUESTS_UNANSWERED_FOR,
};

static const struct table_column request_columns[] = {
    THREAD_COLUMNS,
    [REQUESTS_DUR] = {"dur", TYPE_INTEGER},
    [REQUESTS_NAME] = {"name", TYPE_TEXT},
    [REQUESTS_PROTOCOL] = {"protocol", TYPE_TEXT},
    [REQUESTS_ROLE] = {"role", TYPE_TEXT},
    [REQUESTS_STATUS] = {"status", TYPE_TEXT},
    [REQUESTS_FAILED] = {"failed", TYPE_BOOLEAN},
    [REQUESTS_QUEUED] = {"queued", TYPE_INTEGER},
    [REQUESTS_PEER] = {"peer", TYPE_TEXT},
    [REQUESTS_FILE] = {"file", TYPE_TEXT},
    [REQUESTS_BYTES] = {"request_bytes", TYPE_INTEGER},
    [REQUESTS_REPLY_BYTES] = {"reply_bytes", TYPE_INTEGER},
    [REQUESTS_UNANSWERED_FOR] = {"unanswered_for", TYPE_INTEGER},
};

static void add_request(void *context, const struct replay_request *request)
{
    struct table_scan *scan = context;
    if (!wants_time(scan, request->start))
        return;
    const struct event *event = request->event;
    const struct field *fields = request_type.fields;
    bool is_answered = request->extent == EXTENT_WHOLE;
    struct value row[COUNT_OF(request_columns)];
    put_head(scan, row, request->start, event->host, event->task);
    row[REQUESTS_DUR] = number_if(is_answered, request->end - request->start);
    row[REQUESTS_NAME] = request->name;
    row[REQUESTS_PROTOCOL] = text_cell(field_label(&fields[REQUEST_PROTOCOL], request->protocol));
    row[REQUESTS_ROLE] = text_cell(field_label(&fields[REQUEST_ROLE], request->role));
    row[REQUESTS_STATUS] = field_cell(event, REQUEST_STATUS);
    row[REQUESTS_FAILED] = value_unsigned(request->has_failed);
    row[REQUESTS_QUEUED] = number_if(request->has_queued, request->queued);
    row[REQUESTS_PEER] = field_cell(event, REQUEST_PEER);
    row[REQUESTS_FILE] = file_cell(event);
    row[REQUESTS_BYTES] = field_cell(event, REQUEST_BYTES);
    row[REQUESTS_REPLY_BYTES] = field_cell(event, REQUEST_REPLY_BYTES);
    row[REQUESTS_UNANSWERED_FOR] = number_if(!is_answered, request->end - request->start);
    give_row(scan, TABLE_REQUESTS, row);
}

static void subscribe_requests(struct table_scan *scan)
{
    scan->replay.hooks.request = add_request;
}

const struct trace_table requests_table = {
    "requests",
    "a request that was served or made",
    COLUMNS(request_columns),
    subscribe_requests,
    REACH_ONWARD,
    .usual_rows = 2e5,
};

enum {
    WAITS_DUR = COLUMN_FIRST_OWN,
    WAITS_STATE,
    WAITS_CALL,
    WAITS_FILE,
    WAITS_WAKER_TID,
    WAITS_WAKER_COMM,
    WAITS_LOCK,
    WAITS_LOCK_NAME,
    WAITS_OWNER_TID,
    WAITS_UNFINISHED,
    WAITS_STACK,
};

static const struct table_column wait_columns[] = {
    THREAD_COLUMNS,
    [WAITS_DUR] = {"dur", TYPE_INTEGER},
    [WAITS_STATE] = {"state", TYPE_TEXT},
    [WAITS_CALL] = {"call", TYPE_TEXT},
    [WAITS_FILE] = {"file", TYPE_TEXT},
    [WAITS_WAKER_TID] = {"waker_tid", TYPE_INTEGER},
    [WAITS_WAKER_COMM] = {"waker_comm", TYPE_TEXT},
    [WAITS_LOCK] = {"lock", TYPE_INTEGER},
    [WAITS_LOCK_NAME] = {"lock_name", TYPE_TEXT},
    [WAITS_OWNER_TID] = {"owner_tid", TYPE_INTEGER},
    [WAITS_UNFINISHED] = {"unfinished", TYPE_BOOLEAN},
    [WAITS_STACK] = {"stack", TYPE_STACK},
};

#define FROM_WAITING_CALL (COLUMN_BIT(WAITS_CALL) | COLUMN_BIT(WAITS_FILE))

static void add_wait(void *context, const struct long_wait *wait)
{
    struct table_scan *scan = context;
    if (!wants_time(scan, wait->start))
        return;
    const struct event *event = wait->event;
    const struct host *host = event->host;
    const struct open_call *call = &wait->thread->call;
    const struct value *lock_name = wait->lock_name.length ? &wait->lock_name : &wait->lock_file;
    struct value row[COUNT_OF(wait_columns)];
    put_head(scan, row, wait->start, host, event->task);
    row[WAITS_DUR] = value_unsigned(wait->end - wait->start);
    row[WAITS_STATE] = text_cell(wait->state);
    row[WAITS_CALL] = call->type ? call->type->meaning.name : NO_CELL;
    row[WAITS_FILE] = call->type ? bytes_cell(call->file.data, call->file.size) : NO_CELL;
    row[WAITS_WAKER_TID] = id_cell(host, wait->waker.tid);
    row[WAITS_WAKER_COMM] = text_cell(wait->waker.comm);
    row[WAITS_LOCK] = number_if(wait->lock, wait->lock);
    row[WAITS_LOCK_NAME] = bytes_cell(lock_name->data, lock_name->length);
    row[WAITS_OWNER_TID] = id_cell(host, wait->owner_tid ?: -1);
    row[WAITS_UNFINISHED] = value_unsigned(wait->is_open);
    row[WAITS_STACK] = stack_cell(scan, WAITS_STACK, event);
    give_row(scan, TABLE_WAITS, row);
}

static void subscribe_waits(struct table_scan *scan)
{
    scan->replay.hooks.wait = add_wait;
    if (scan->columns & FROM_WAITING_CALL)
        scan->replay.needs |= REPLAY_CALLS | REPLAY_FILES;
}

const struct trace_table waits_table = {
    "waits",      "a long time off the CPU",          COLUMNS(wait_columns), subscribe_waits,
    REACH_ONWARD, .from_the_past = FROM_WAITING_CALL, .usual_rows = 1e5,
};
