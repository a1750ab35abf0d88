/* The table `calls`. As in a report, an exit whose entry is not in the trace is no call. */
#include "analysis/sql/rows.h"
#include "model/call_errors.h"

enum {
    CALLS_DUR = COLUMN_FIRST_OWN,
    CALLS_NAME,
    CALLS_RET,
    CALLS_ERROR,
    CALLS_FILE,
    CALLS_FILE_KIND,
    CALLS_PEER,
    CALLS_STACK,
    CALLS_ARGUMENTS,
    CALLS_RESULTS,
};

static const struct table_column call_columns[] = {
    THREAD_COLUMNS,
    [CALLS_DUR] = {"dur", TYPE_INTEGER},
    [CALLS_NAME] = {"name", TYPE_TEXT},
    [CALLS_RET] = {"ret", TYPE_INTEGER},
    [CALLS_ERROR] = {"error", TYPE_TEXT},
    [CALLS_FILE] = {"file", TYPE_TEXT},
    [CALLS_FILE_KIND] = {"file_kind", TYPE_TEXT},
    [CALLS_PEER] = {"peer", TYPE_TEXT},
    [CALLS_STACK] = {"stack", TYPE_STACK},
    [CALLS_ARGUMENTS] = {"arguments", TYPE_JSON},
    [CALLS_RESULTS] = {"results", TYPE_JSON},
};

static const char *const file_kinds[DESCRIPTOR_KINDS] = {
    [DESCRIPTOR_FILE] = "file",         [DESCRIPTOR_PIPE] = "pipe",
    [DESCRIPTOR_TCP] = "tcp",           [DESCRIPTOR_UDP] = "udp",
    [DESCRIPTOR_UNIX] = "unix",         [DESCRIPTOR_OTHER_SOCKET] = "socket",
    [DESCRIPTOR_EVENTFD] = "eventfd",   [DESCRIPTOR_EPOLL] = "epoll",
    [DESCRIPTOR_TIMERFD] = "timerfd",   [DESCRIPTOR_SIGNALFD] = "signalfd",
    [DESCRIPTOR_PIDFD] = "pidfd",       [DESCRIPTOR_INOTIFY] = "inotify",
    [DESCRIPTOR_IO_URING] = "io_uring", [DESCRIPTOR_OTHER] = "other",
};

static bool is_wanted(const struct table_scan *scan, const struct replay_type *type, uint64_t start)
{
    return *(const bool *)type->data && wants_time(scan, start);
}

static void begin_call(void *context, const struct replay_step *entry, struct open_call *call)
{
    struct table_scan *scan = context;
    if (!is_wanted(scan, call->type, call->start)) {
        if (UNLIKELY(call->start > scan->to) && !scan->open_calls && scan->may_end_early &&
            !scan->is_over)
            table_scan_end(scan, NULL);
        return;
    }
    scan->open_calls++;
    call->memo.number = stack_cell(scan, CALLS_STACK, entry->event).u;
    if (wants_column(scan, CALLS_ARGUMENTS))
        scan_put_fields(scan, &call->memo.text, entry->event);
}

static struct value error_cell(int code, struct short_text *room)
{
    struct call_error error = call_error_describe(code);
    if (!error.name)
        snprintf(room->text, sizeof room->text, "%d", code);
    return text_cell(error.name ?: room->text);
}

/* A thread's calls are mostly on the same connection, and an address is slow to format. */
static struct value peer_cell(struct table_scan *scan, const struct socket_end *remote)
{
    if (memcmp(remote, &scan->peer, sizeof *remote) != 0) {
        scan->peer = *remote;
        scan->peer_text = format_socket_end(remote);
    }
    return text_cell(scan->peer_text.text);
}

static void add_call(void *context, const struct system_call *call)
{
    static const struct open_call of_no_thread;
    struct table_scan *scan = context;
    if (call->extent == EXTENT_NO_START || !is_wanted(scan, call->type, call->start))
        return;
    scan->open_calls -= call->entry != NULL;
    const struct open_call *entry = call->entry ?: &of_no_thread;
    const struct descriptor *descriptor = &entry->descriptor;
    const struct task *task = call->thread ? &call->thread->task : NULL;
    struct short_text error;
    struct value row[COUNT_OF(call_columns)];
    put_head(scan, row, call->start, task ? task->host : scan->replay.step.event->host, task);
    row[CALLS_DUR] = number_if(call->extent == EXTENT_WHOLE, call->end - call->start);
    row[CALLS_NAME] = call->type->meaning.name;
    row[CALLS_RET] = call->result ? value_signed(call->result->i) : NO_CELL;
    row[CALLS_ERROR] = call_has_failed(call) ? error_cell(call->error, &error) : NO_CELL;
    row[CALLS_FILE] = bytes_cell(entry->file.data, entry->file.size);
    row[CALLS_FILE_KIND] = text_cell(file_kinds[descriptor->kind]);
    row[CALLS_PEER] = wants_column(scan, CALLS_PEER) && descriptor->kind && descriptor->remote.port
                          ? peer_cell(scan, &descriptor->remote)
                          : NO_CELL;
    row[CALLS_STACK] = number_if(entry->memo.number, entry->memo.number);
    row[CALLS_ARGUMENTS] = bytes_cell(entry->memo.text.data, entry->memo.text.size);
    row[CALLS_RESULTS] = fields_cell(scan, CALLS_RESULTS, call->exit);
    give_row(scan, TABLE_CALLS, row);
}

static void subscribe_calls(struct table_scan *scan)
{
    scan->replay.hooks.call_begin = begin_call;
    scan->replay.hooks.call = add_call;
    if (wants_column(scan, CALLS_FILE) || wants_column(scan, CALLS_FILE_KIND) ||
        wants_column(scan, CALLS_PEER))
        scan->replay.needs |= REPLAY_FILES;
}

const struct trace_table calls_table = {
    "calls",     "a system call",           COLUMNS(call_columns), subscribe_calls,
    REACH_CALLS, .name_column = CALLS_NAME, .usual_rows = 5e6,
};
