#include <math.h>

#include "analysis/report/report.h"
#include "base/escape.h"
#include "base/put.h"
#include "model/call_errors.h"
#include "output/events/json.h"

/* Starts a member, or with a NULL key an element, after a comma if one came before it. */
static void put_key(struct buffer *out, const char *key)
{
    if (out->size && !strchr("[{", out->data[out->size - 1]))
        buffer_append_text(out, key ? ", " : ",");
    if (key) {
        escape_json_text(out, key);
        PUT_LITERAL(out, ": ");
    } else {
        PUT_LITERAL(out, "\n  {");
    }
}

static void put_text(struct buffer *out, const char *key, const char *text)
{
    put_key(out, key);
    escape_json_text(out, text);
}

static void put_word(struct buffer *out, const char *key, const char *word)
{
    put_key(out, key);
    buffer_append_text(out, word);
}

static void put_number_if(struct buffer *out, const char *key, uint64_t number, bool is_known)
{
    put_word(out, key, is_known ? "" : "null");
    if (is_known)
        put_unsigned(out, number);
}

static void put_number(struct buffer *out, const char *key, uint64_t number)
{
    put_number_if(out, key, number, true);
}

static void put_real(struct buffer *out, const char *key, double number)
{
    put_word(out, key, isfinite(number) ? "" : "null");
    if (isfinite(number))
        put_float(out, number, false);
}

static void put_ids(struct buffer *out, const struct task *task)
{
    if (task->host)
        put_text(out, "host", task->host->name);
    put_number_if(out, "pid", (uint64_t)host_local_id(task->host, task->pid), task->pid >= 0);
    put_number_if(out, "tid", (uint64_t)host_local_id(task->host, task->tid), task->tid >= 0);
    put_text(out, "comm", task->comm[0] ? task->comm : NULL);
}

static void put_threads(struct buffer *out, const struct report *report)
{
    static const char *const keys[] = {"running", "runnable", "blocked", "unknown"};
    put_word(out, "threads", "[");
    for (size_t i = 0; i < report->threads.all.count; i++) {
        const struct thread *thread = report->threads.all.items[i];
        put_key(out, NULL);
        put_ids(out, &thread->task);
        for (int state = 0; state < THREAD_STATE_COUNT; state++)
            put_number_if(out, keys[state], thread->times[state], report->has_times);
        put_number_if(out, "switches", thread->switches, report->has_times);
        put_number_if(out, "samples", thread->samples, report_may_have_source(report, "samples"));
        put_char(out, '}');
    }
    put_char(out, ']');
}

/* Opens the list, or writes null if its source was not recorded. */
static bool open_list(struct buffer *out, const struct report *report, const char *key,
                      const char *source, size_t count)
{
    bool exists = count || !source || report_may_have_source(report, source);
    put_word(out, key, exists ? "[" : "null");
    return exists;
}

static void put_functions(struct buffer *out, const struct report *report)
{
    if (!open_list(out, report, "functions", "samples", report->function_count))
        return;
    for (size_t i = 0; i < report->function_count; i++) {
        const struct function_weight *function = &report->functions[i];
        put_key(out, NULL);
        put_text(out, "function", function->symbol->name);
        put_text(out, "module", function->symbol->module);
        put_word(out, "kernel", function->symbol->kind == SYMBOL_KERNEL ? "true" : "false");
        put_number(out, "self", function->self);
        put_number(out, "total", function->total);
        put_char(out, '}');
    }
    put_char(out, ']');
}

static void put_waits(struct buffer *out, const struct report *report)
{
    if (!open_list(out, report, "waits", "waits", report->waits.kept))
        return;
    for (size_t i = 0; i < report->waits.kept; i++) {
        const struct wait *wait = &report->waits.longest[i];
        put_key(out, NULL);
        put_number(out, "ts", wait->end);
        put_ids(out, &wait->task);
        put_number(out, "duration", wait->duration);
        put_text(out, "state", wait->state);
        put_number_if(out, "waker_tid", (uint64_t)host_local_id(wait->task.host, wait->waker_tid),
                      wait->waker_tid >= 0);
        put_text(out, "waker_comm", wait->waker_comm);
        put_word(out, "open", wait->is_open ? "true" : "false");
        if (wait->stack)
            json_put_stack(out, wait->stack);
        put_char(out, '}');
    }
    put_char(out, ']');
}

static void put_errors(struct buffer *out, const struct tally *tally)
{
    put_number(out, "errors", tally->errors);
    put_word(out, "error_counts", "{");
    for (size_t i = 0; i < tally->codes.count; i++) {
        const struct error_tally *error = &tally->codes.items[i];
        const char *name = call_error_describe(error->code).name;
        char digits[16];
        snprintf(digits, sizeof digits, "%d", error->code);
        put_number(out, name ? name : digits, error->count);
    }
    put_char(out, '}');
}

static void put_tally(struct buffer *out, enum report_table table, const struct tally *tally)
{
    put_key(out, NULL);
    put_text(out, table == TABLE_LOSSES ? "reason" : "name", tally->name);
    put_number(out, "count", tally->count);
    if (table == TABLE_SYSCALLS || table == TABLE_SPANS) {
        put_number(out, "timed", tally->timed);
        put_number_if(out, "time", tally->time, tally->timed);
        put_number_if(out, "longest", tally->longest, tally->timed);
    }
    if (table == TABLE_SYSCALLS)
        put_errors(out, tally);
    if (table == TABLE_COUNTERS) {
        put_text(out, "kind", tally->is_delta ? "delta" : "absolute");
        put_text(out, "unit", tally->unit);
        if (tally->is_delta) {
            put_real(out, "total", tally->sum);
        } else {
            put_real(out, "min", tally->least);
            put_real(out, "max", tally->most);
        }
    }
    put_char(out, '}');
}

void report_write_json(const struct report *report, struct buffer *out)
{
    static const struct {
        const char *key, *source;
    } tables[TABLE_COUNT] = {
        [TABLE_SYSCALLS] = {"syscalls", "syscalls"}, [TABLE_SPANS] = {"spans", "app"},
        [TABLE_APP_EVENTS] = {"app_events", "app"},  [TABLE_LOSSES] = {"losses", NULL},
        [TABLE_COUNTERS] = {"counters", "counters"},
    };
    const struct profile *profile = &report->profile;
    bool has_samples = profile->weights[SIDE_MAIN] || report_may_have_source(report, "samples");
    put_char(out, '{');
    put_number(out, "start", report->summary->start);
    put_number(out, "end", report->summary->end);
    put_number(out, "events", report->events);
    put_number(out, "lost", report->lost.events);
    put_number(out, "uncounted_losses", report->lost.uncounted);
    put_word(out, "complete", report->summary->complete ? "true" : "false");
    put_number_if(out, "samples", profile->weights[SIDE_MAIN], has_samples);
    put_number_if(out, "incomplete_stacks", profile->incomplete[SIDE_MAIN], has_samples);
    put_threads(out, report);
    put_functions(out, report);
    put_waits(out, report);
    for (int table = 0; table < TABLE_COUNT; table++) {
        size_t count = report->tables[table].rows.count;
        if (!open_list(out, report, tables[table].key, tables[table].source, count))
            continue;
        for (size_t i = 0; i < count; i++)
            put_tally(out, table, report->tables[table].rows.items[i]);
        put_char(out, ']');
    }
    PUT_LITERAL(out, "}\n");
}
