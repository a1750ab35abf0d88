#include "output/events/json.h"
#include "model/call_errors.h"
#include "output/report/report.h"

static void open_row(struct json *json)
{
    json_break_line(json, 2);
    json_open_object(json, NULL);
}

static void put_ids(struct json *json, const struct task *task)
{
    if (task->host)
        json_text(json, "host", task->host->name);
    json_unsigned_if(json, "pid", (uint64_t)host_local_id(task->host, task->pid), task->pid >= 0);
    json_unsigned_if(json, "tid", (uint64_t)host_local_id(task->host, task->tid), task->tid >= 0);
    json_text(json, "comm", task->comm[0] ? task->comm : NULL);
}

static void put_totals(struct json *json, const struct report *report,
                       const struct thread_totals *totals)
{
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        json_unsigned_if(json, thread_state_names[state], totals->times[state],
                         report->replay.has_switches);
    json_unsigned_if(json, "switches", totals->switches, report->replay.has_switches);
    json_unsigned_if(json, "samples", totals->samples, report_may_have_source(report, "samples"));
}

static void put_threads(struct json *json, const struct report *report)
{
    json_open_array(json, "threads");
    for (size_t i = 0; i < report->threads.count; i++) {
        const struct report_thread *thread = &report->threads.items[i];
        open_row(json);
        put_ids(json, &thread->task);
        json_text(json, "name", *thread->name ? thread->name : NULL);
        put_totals(json, report, &thread->totals);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_commands(struct json *json, const struct report *report)
{
    json_open_array(json, "commands");
    for (size_t i = 0; i < report->commands.rows.count; i++) {
        const struct command_row *row = report->commands.rows.items[i];
        open_row(json);
        if (row->host)
            json_text(json, "host", row->host->name);
        json_text(json, "command", *row->name.text ? row->name.text : NULL);
        json_text(json, "program", *row->name.program ? row->name.program : NULL);
        json_unsigned(json, "processes", row->processes);
        json_unsigned(json, "elapsed", row->elapsed);
        json_unsigned(json, "longest", row->longest);
        put_totals(json, report, &row->totals);
        json_close_object(json);
    }
    json_close_array(json);
}

/* Opens the list, or writes null if its source was not recorded. */
static bool open_list(struct json *json, const struct report *report, const char *key,
                      const char *source, size_t count)
{
    bool exists = count || !source || report_may_have_source(report, source);
    if (exists)
        json_open_array(json, key);
    else
        json_null(json, key);
    return exists;
}

static void put_requests(struct json *json, const struct report *report)
{
    if (!open_list(json, report, "requests", "requests", report->requests.rows.count))
        return;
    for (size_t i = 0; i < report->requests.rows.count; i++) {
        const struct request_row *row = report->requests.rows.items[i];
        const struct distribution *durations = &row->durations;
        open_row(json);
        if (row->host)
            json_text(json, "host", row->host->name);
        json_text(json, "name", row->name.data);
        json_text(json, "role", field_label(&request_type.fields[REQUEST_ROLE], row->role));
        json_text(json, "protocol", row->protocol);
        json_text(json, "program", *row->program ? row->program : NULL);
        json_unsigned(json, "count", durations->count);
        json_unsigned(json, "errors", row->errors);
        json_unsigned_if(json, "time", durations->total, durations->count);
        json_unsigned_if(json, "queued", row->queued, row->has_queued);
        json_unsigned_if(json, "p50", distribution_percentile(durations, 50), durations->count);
        json_unsigned_if(json, "p99", distribution_percentile(durations, 99), durations->count);
        json_unsigned_if(json, "longest", durations->longest, durations->count);
        json_unsigned(json, "unanswered", row->unanswered);
        json_unsigned_if(json, "longest_unanswered", row->longest_unanswered, row->unanswered);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_functions(struct json *json, const struct report *report)
{
    if (!open_list(json, report, "functions", "samples", report->function_count))
        return;
    for (size_t i = 0; i < report->function_count; i++) {
        const struct function_weight *function = &report->functions[i];
        open_row(json);
        json_text(json, "function", function->symbol->name);
        json_text(json, "module", function->symbol->module);
        json_bool(json, "kernel", function->symbol->kind == SYMBOL_KERNEL);
        if (function->symbol->is_approximate)
            json_bool(json, "approximate", true);
        json_unsigned(json, "self", function->self);
        json_unsigned(json, "total", function->total);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_waits(struct json *json, const struct report *report, const char *key,
                      const struct wait_list *waits)
{
    if (!open_list(json, report, key, "waits", waits->kept))
        return;
    for (size_t i = 0; i < waits->kept; i++) {
        const struct kept_wait *wait = &waits->longest[i];
        open_row(json);
        json_unsigned(json, "ts", wait->end);
        put_ids(json, &wait->task);
        json_unsigned(json, "duration", wait->duration);
        json_text(json, "state", wait->state);
        json_unsigned_if(json, "waker_tid",
                         (uint64_t)host_local_id(wait->task.host, wait->waker.tid),
                         wait->waker.tid >= 0);
        json_text(json, "waker_comm", wait->waker.comm[0] ? wait->waker.comm : NULL);
        json_bool(json, "open", wait->is_open);
        if (wait->stack)
            json_put_stack(json, wait->stack);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_errors(struct json *json, const struct report_tally *tally)
{
    json_unsigned(json, "errors", tally->errors);
    json_open_object(json, "error_counts");
    for (size_t i = 0; i < tally->codes.count; i++) {
        const struct error_tally *error = &tally->codes.items[i];
        const char *name = call_error_describe(error->code).name;
        char digits[16];
        snprintf(digits, sizeof digits, "%d", error->code);
        json_unsigned(json, name ? name : digits, error->count);
    }
    json_close_object(json);
}

static void put_tally(struct json *json, enum report_table table, const struct report_tally *tally)
{
    open_row(json);
    json_text(json, table == TABLE_LOSSES ? "reason" : "name", tally->name);
    json_unsigned_if(json, "count", tally->count, tally->count || !tally->uncounted);
    if (table <= TABLE_SPANS) {
        json_unsigned(json, "timed", tally->timed);
        json_unsigned_if(json, "time", tally->time, tally->timed);
        json_unsigned_if(json, "longest", tally->longest, tally->timed);
    }
    if (table == TABLE_SYSCALLS || table == TABLE_IO_URING)
        put_errors(json, tally);
    if (table == TABLE_COUNTERS) {
        json_text(json, "kind", tally->is_delta ? "delta" : "absolute");
        json_text(json, "unit", tally->unit);
        if (tally->is_delta) {
            json_real(json, "total", tally->sum);
        } else {
            json_real(json, "min", tally->least);
            json_real(json, "max", tally->most);
        }
    }
    json_close_object(json);
}

static void put_map(struct json *json, struct json_lines *lines, const struct kept_map *map)
{
    open_row(json);
    if (map->host)
        json_text(json, "host", map->host->name);
    json_text(json, "object", map->object);
    json_text(json, "name", map->name);
    json_text(json, "kind", map->kind);
    json_unsigned(json, "ts", map->ts);
    json_unsigned_if(json, "max_entries", map->max_entries, map->kind);
    json_bool(json, "complete", kept_map_is_whole(map));
    json_open_array(json, "entries");
    for (size_t i = 0; i < map->entries.count; i++) {
        json_break_line(json, 4);
        const struct kept_entry *entry = &map->entries.items[i];
        json_lines_add_fields(lines, json_raw(json, NULL),
                              &(struct event){.type = entry->type, .values = entry->values});
    }
    json_close_array(json);
    json_close_object(json);
}

static void put_maps(struct json *json, const struct kept_maps *maps)
{
    CLEANUP(json_lines_destroy_scoped) struct json_lines *lines = json_lines_create();
    json->out->failed |= !lines;
    json_open_array(json, "maps");
    for (size_t i = 0; lines && i < maps->rows.count; i++)
        put_map(json, lines, maps->rows.items[i]);
    json_close_array(json);
}

void report_write_json(const struct report *report, struct buffer *out)
{
    static const struct {
        const char *key, *source;
    } tables[TABLE_COUNT] = {
        [TABLE_SYSCALLS] = {"syscalls", "syscalls"},
        [TABLE_IO_URING] = {"io_uring", "syscalls"},
        [TABLE_SPANS] = {"spans", "app"},
        [TABLE_APP_EVENTS] = {"app_events", "app"},
        [TABLE_LOSSES] = {"losses", NULL},
        [TABLE_COUNTERS] = {"counters", "counters"},
    };
    struct json *json = &(struct json){out};
    const struct stack_profile *profile = &report->profile;
    bool has_samples = profile->weights[SIDE_MAIN] || report_may_have_source(report, "samples");
    json_open_object(json, NULL);
    json_unsigned(json, "start", report->summary->start);
    json_unsigned(json, "end", report->summary->end);
    json_unsigned(json, "events", report->replay.events);
    json_unsigned(json, "lost", report->replay.lost.events);
    json_unsigned(json, "uncounted_losses", report->replay.lost.uncounted);
    json_bool(json, "complete", report->summary->complete);
    json_unsigned_if(json, "samples", profile->weights[SIDE_MAIN], has_samples);
    json_unsigned_if(json, "incomplete_stacks", profile->incomplete[SIDE_MAIN], has_samples);
    put_requests(json, report);
    put_maps(json, &report->maps);
    put_commands(json, report);
    put_threads(json, report);
    put_functions(json, report);
    put_waits(json, report, "waits", &report->waits.held_up);
    put_waits(json, report, "idle_waits", &report->waits.idle);
    for (int table = 0; table < TABLE_COUNT; table++) {
        size_t count = report->tables[table].rows.count;
        if (!open_list(json, report, tables[table].key, tables[table].source, count))
            continue;
        for (size_t i = 0; i < count; i++)
            put_tally(json, table, report->tables[table].rows.items[i]);
        json_close_array(json);
    }
    json_close_object(json);
    json_end_line(json);
}
