/* The report as one screen. Each section shows its first few rows, and sums up the rest. */
#include "base/text.h"
#include "base/escape.h"
#include "base/units.h"
#include "model/call_errors.h"
#include "output/events/amounts.h"
#include "output/events/text_values.h"
#include "output/report/page.h"
#include "output/report/report.h"

enum {
    SELF_WIDTH = 44,
    THREAD_ROWS = 5,
    FUNCTION_ROWS = 8,
    WAIT_ROWS = 3,
    TALLY_ROWS = 5,
    COUNTER_ROWS = 4,
};

static void put_name(struct report_page *page)
{
    PUT_LITERAL(page->out, "  ");
    page_put_cell(page, NAME_WIDTH);
}

static void put_time(struct report_page *page, uint64_t time, bool is_known)
{
    buffer_printf(page->out, " %10s", is_known ? format_duration(time).text : "-");
}

static void put_count(struct report_page *page, uint64_t count)
{
    buffer_printf(page->out, " %10s", format_count(count).text);
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

static void put_summary(struct report_page *page, const char *name)
{
    const struct report *report = page->report;
    const struct input_summary *summary = report->summary;
    const char *target = attribute_find(summary->attributes, summary->attribute_count, "target");
    escape_terminal_text(&page->cell, basename(name));
    if (target) {
        PUT_LITERAL(&page->cell, ": ");
        escape_terminal_text(&page->cell, target);
    }
    page_put_cell(page, PAGE_WIDTH);
    page_end_line(page);
    buffer_printf(
        page->out, "%s, %s events, %s lost%s\n", format_duration(report_duration(report)).text,
        format_count(report->replay.events).text, format_losses(report->replay.lost, "none").text,
        summary->complete ? "" : "; the trace is damaged or cut short");
}

static void put_thread_row(struct report_page *page, const struct thread_totals *totals,
                           bool shows_unknown)
{
    put_name(page);
    for (int state = 0; state < THREAD_UNKNOWN + shows_unknown; state++)
        put_time(page, totals->times[state], page->report->replay.has_switches);
    if (page->report->profile.weights[SIDE_MAIN])
        put_count(page, totals->samples);
    page_end_line(page);
}

static struct thread_totals sum_threads(const struct report *report, size_t first)
{
    struct thread_totals sum = {0};
    for (size_t i = first; i < report->threads.count; i++)
        thread_totals_add(&sum, &report->threads.items[i].totals);
    return sum;
}

static void describe_thread(struct report_page *page, const struct report_thread *thread)
{
    const struct task *task = &thread->task;
    if (task->pid <= 0 || strcmp(thread->name, task->comm) == 0)
        return text_put_task(&page->cell, task);
    page_describe_host(page, task->host);
    escape_terminal(
        &page->cell, thread->name,
        strnlen(thread->name, task->tid == task->pid ? NAME_WIDTH - 8 : NAME_WIDTH / 2 + 2));
    buffer_printf(&page->cell, " %d", host_local_id(task->host, task->pid));
    if (task->tid != task->pid)
        buffer_printf(&page->cell, "/%d", host_local_id(task->host, task->tid));
}

static void put_command_row(struct report_page *page, const struct command_row *row)
{
    put_name(page);
    put_time(page, row->totals.times[THREAD_RUNNING], page->report->replay.has_switches);
    put_time(page, row->totals.times[THREAD_RUNNABLE], page->report->replay.has_switches);
    put_time(page, row->elapsed, true);
    put_time(page, row->longest, true);
    if (page->report->profile.weights[SIDE_MAIN])
        put_count(page, row->totals.samples);
    page_end_line(page);
}

/* One process would only repeat its threads. */
static void put_commands(struct report_page *page)
{
    const struct command_table *table = &page->report->commands;
    if (!table->rows.count || (table->rows.count == 1 && table->rows.items[0]->processes == 1))
        return;
    page_put_heading(page, "Commands",
                     page->report->profile.weights[SIDE_MAIN]
                         ? "    running   runnable    elapsed    longest    samples"
                         : "    running   runnable    elapsed    longest");
    struct command_row rest = {0};
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct command_row *row = table->rows.items[i];
        if (i >= THREAD_ROWS && table->rows.count > THREAD_ROWS + 1) {
            command_row_add(&rest, row);
            continue;
        }
        if (row->processes > 1)
            buffer_printf(&page->cell, "%s x ", format_count(row->processes).text);
        page_describe_host(page, row->host);
        escape_terminal_text(&page->cell, *row->name.text ? row->name.text : "?");
        put_command_row(page, row);
    }
    if (rest.processes) {
        buffer_printf(&page->cell, "(%s more)", format_count(rest.processes).text);
        put_command_row(page, &rest);
    }
}

static void put_threads(struct report_page *page)
{
    const struct report *report = page->report;
    bool has_samples = page->report->profile.weights[SIDE_MAIN];
    if (!report->threads.count || (!page->report->replay.has_switches && !has_samples))
        return;
    bool shows_unknown =
        report->replay.has_switches && sum_threads(report, 0).times[THREAD_UNKNOWN];
    char columns[PAGE_WIDTH];
    snprintf(columns, sizeof columns, "    running   runnable    blocked%s%s",
             shows_unknown ? "    unknown" : "", has_samples ? "    samples" : "");
    page_put_heading(page, "Threads", columns);
    size_t shown = report->threads.count <= THREAD_ROWS + 1 ? report->threads.count : THREAD_ROWS;
    for (size_t i = 0; i < shown; i++) {
        describe_thread(page, &report->threads.items[i]);
        put_thread_row(page, &report->threads.items[i].totals, shows_unknown);
    }
    if (shown < report->threads.count) {
        struct thread_totals rest = sum_threads(report, shown);
        buffer_printf(&page->cell, "(%s more)", format_count(report->threads.count - shown).text);
        put_thread_row(page, &rest, shows_unknown);
    }
}

/* With its module only where another function has the same name. */
static void describe_function(struct report_page *page, const struct profile_symbol *symbol)
{
    buffer_printf(&page->cell, "%s%s%s", symbol->is_approximate ? "~" : "", symbol->name,
                  symbol->kind == SYMBOL_KERNEL ? "_[k]" : "");
    for (size_t i = 0; symbol->module && i < page->report->function_count; i++) {
        const struct profile_symbol *other = page->report->functions[i].symbol;
        if (other != symbol && other->kind == symbol->kind && !strcmp(other->name, symbol->name)) {
            buffer_printf(&page->cell, " (%s)", basename(symbol->module));
            break;
        }
    }
}

/*
 * The heaviest by total that comes after `previous`. One that always has all of its caller's
 * weight, as the chain from _start to main does, would only repeat its caller.
 */
static const struct function_weight *next_by_total(const struct report *report,
                                                   const struct function_weight *previous)
{
    const struct function_weight *best = NULL;
    for (size_t i = 0; i < report->function_count; i++) {
        const struct function_weight *function = &report->functions[i];
        bool is_later = !previous || function->total < previous->total ||
                        (function->total == previous->total && function > previous);
        if (function->is_branch && is_later && (!best || function->total > best->total))
            best = function;
    }
    return best;
}

static void put_functions(struct report_page *page)
{
    const struct report *report = page->report;
    uint64_t samples = report->profile.weights[SIDE_MAIN];
    if (!samples)
        return;
    char facts[PAGE_WIDTH];
    snprintf(facts, sizeof facts, "%s samples, %.1f%% with incomplete stacks",
             format_count(samples).text, percent(report->profile.incomplete[SIDE_MAIN], samples));
    page_put_heading(page, "Hottest functions", facts);
    const struct function_weight *caller = next_by_total(report, NULL);
    buffer_printf(page->out, "    self  total  %-*s%s", SELF_WIDTH, "by own time",
                  caller ? " total  with callees" : "");
    page_end_line(page);
    for (size_t i = 0; i < FUNCTION_ROWS; i++) {
        const struct function_weight *function = &report->functions[i];
        bool has_self = i < report->function_count && function->self;
        if (!has_self && !caller)
            break;
        if (has_self) {
            buffer_printf(page->out, "  %5.1f%% %5.1f%%  ", percent(function->self, samples),
                          percent(function->total, samples));
            describe_function(page, function->symbol);
        }
        page_put_cell(page, has_self ? SELF_WIDTH : SELF_WIDTH + 17);
        if (caller) {
            buffer_printf(page->out, "%5.1f%%  ", percent(caller->total, samples));
            describe_function(page, caller->symbol);
            page_put_cell(page, PAGE_WIDTH - SELF_WIDTH - 25);
            caller = next_by_total(report, caller);
        }
        page_end_line(page);
    }
}

/* From version 2.41, glibc makes every call that can block through these, also if it is static. */
static bool is_cancellation_point(const struct frame *frame)
{
    return frame->function && strstr(frame->function, "_syscall_cancel");
}

/* The frames under the function of libc that the program called would fill the line. */
static bool is_inside_libc(const struct frame *frame, const struct frame *caller)
{
    return frame->module == caller->module && frame->module->path &&
           starts_with(basename(frame->module->path), "libc.so") && frame->function &&
           starts_with(frame->function, "_");
}

/* The program's frames say where it waited; the kernel's stand in only where there are no others.
 */
static void describe_stack(struct buffer *out, const struct stack *stack)
{
    uint32_t first = 0;
    while (first < stack->count && stack->frames[first].module->kind == MODULE_KERNEL)
        first++;
    first = first < stack->count ? first : 0;
    while (first + 1 < stack->count &&
           (is_inside_libc(&stack->frames[first], &stack->frames[first + 1]) ||
            is_cancellation_point(&stack->frames[first])))
        first++;
    for (uint32_t i = first; i < stack->count; i++) {
        if (i > first)
            PUT_LITERAL(out, " < ");
        frame_put_name(out, &stack->frames[i]);
        if (stack->frames[i].function && strcmp(stack->frames[i].function, "main") == 0)
            return;
    }
    if (stack->end != STACK_ROOT)
        buffer_printf(out, "%s[incomplete]", stack->count ? " < " : "");
}

static void put_wait(struct report_page *page, const struct kept_wait *wait)
{
    struct report_thread waiter = {wait->task, .name = wait->task.comm};
    for (size_t i = 0; i < page->report->threads.count; i++) {
        const struct report_thread *thread = &page->report->threads.items[i];
        if (thread->task.tid == wait->task.tid && !strcmp(thread->task.comm, wait->task.comm))
            waiter.name = thread->name;
    }
    describe_thread(page, &waiter);
    put_name(page);
    put_time(page, wait->duration, true);
    uint64_t began = wait->end - MIN(wait->duration, wait->end);
    PUT_LITERAL(page->out, "  ");
    escape_terminal_text(&page->cell, wait->state ? wait->state : "off the CPU");
    buffer_printf(&page->cell, " from %s",
                  format_duration(began - MIN(page->report->summary->start, began)).text);
    if (wait->is_open) {
        PUT_LITERAL(&page->cell, " to the end");
    } else if (wait->waker.tid > 0) {
        PUT_LITERAL(&page->cell, ", woken by ");
        escape_terminal_text(&page->cell, wait->waker.comm[0] ? wait->waker.comm : "?");
        buffer_printf(&page->cell, " %d", host_local_id(wait->task.host, wait->waker.tid));
    }
    page_put_cell(page, PAGE_WIDTH - NAME_WIDTH - 15);
    page_end_line(page);
    if (wait->stack) {
        PUT_LITERAL(&page->cell, "    ");
        describe_stack(&page->cell, wait->stack);
        page_put_cell(page, PAGE_WIDTH);
        page_end_line(page);
    }
}

/* Where all waits are idle, where the threads sit may be the very question. */
static void put_waits(struct report_page *page)
{
    const struct wait_list *idle = &page->report->waits.idle;
    const struct wait_list *waits = &page->report->waits.held_up;
    char title[64], remark[64] = "";
    if (!waits->count) {
        waits = idle;
        snprintf(remark, sizeof remark, "all of them look idle");
    } else if (idle->count) {
        snprintf(remark, sizeof remark, "without %s of idle threads",
                 format_count(idle->count).text);
    }
    snprintf(title, sizeof title, "Longest waits, of %s", format_count(waits->count).text);
    if (waits->kept)
        page_put_heading(page, title, remark);
    for (size_t i = 0, shown = 0; i < waits->kept && shown < WAIT_ROWS; i++) {
        size_t earlier = 0;
        while (earlier < i && !wait_repeats(&waits->longest[i], &waits->longest[earlier]))
            earlier++;
        if (earlier == i) {
            put_wait(page, &waits->longest[i]);
            shown++;
        }
    }
}

static void put_tally_row(struct report_page *page, const struct report_tally *tally)
{
    put_name(page);
    put_count(page, tally->count);
    put_time(page, tally->time, tally->timed);
    put_time(page, tally->timed ? tally->time / tally->timed : 0, tally->timed);
    put_time(page, tally->longest, tally->timed);
    if (tally->errors)
        buffer_printf(page->out, "  %s", format_count(tally->errors).text);
    const char *name =
        tally->codes.count ? call_error_describe(tally->codes.items[0].code).name : NULL;
    if (name)
        buffer_printf(page->out, " %s%s", name, tally->codes.count > 1 ? ", .." : "");
    page_end_line(page);
}

/* The rows with the most time, and wherever they rank, those with the most calls and errors. */
static void put_timed_table(struct report_page *page, enum report_table which, const char *title)
{
    const struct tally_table *table = &page->report->tables[which];
    if (!table->rows.count)
        return;
    page_put_heading(
        page, title,
        which == TABLE_SYSCALLS   ? "      calls       time       mean    longest  errors"
        : which == TABLE_IO_URING ? "      count       time       mean    longest  errors"
                                  : "      count       time       mean    longest");
    const struct report_tally *commonest = table->rows.items[0];
    const struct report_tally *most_failed = commonest;
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct report_tally *tally = table->rows.items[i];
        commonest = tally->count > commonest->count ? tally : commonest;
        most_failed = tally->errors > most_failed->errors ? tally : most_failed;
    }
    struct report_tally rest = {0};
    size_t hidden = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct report_tally *tally = table->rows.items[i];
        if (i < TALLY_ROWS || table->rows.count == TALLY_ROWS + 1 || tally == commonest ||
            tally == most_failed) {
            escape_terminal_text(&page->cell, tally->name);
            put_tally_row(page, tally);
            continue;
        }
        hidden++;
        rest.count += tally->count;
        rest.timed += tally->timed;
        rest.time += tally->time;
        rest.errors += tally->errors;
        rest.longest = MAX(rest.longest, tally->longest);
    }
    if (hidden) {
        buffer_printf(&page->cell, "(%zu more)", hidden);
        put_tally_row(page, &rest);
    }
}

/* Items flow along lines, for as long as there are lines. */
struct flowing_items {
    size_t column, lines_left, left_out;
};

static void put_flowing(struct report_page *page, struct flowing_items *flow)
{
    size_t width;
    page_measure(&page->cell, PAGE_WIDTH - 2, &width);
    if (flow->column + width + 3 > PAGE_WIDTH && flow->column && flow->lines_left) {
        page_end_line(page);
        flow->column = 0;
        flow->lines_left--;
    }
    if (!flow->lines_left) {
        flow->left_out++;
        page->cell.size = 0;
        return;
    }
    buffer_append_text(page->out, flow->column ? "   " : "  ");
    page_put_cell(page, width);
    flow->column += width + 3;
}

static void end_flow(struct report_page *page, const struct flowing_items *flow)
{
    if (flow->left_out)
        buffer_printf(page->out, "  (%zu more in --json)", flow->left_out);
    page_end_line(page);
}

static void put_counters(struct report_page *page)
{
    const struct tally_table *table = &page->report->tables[TABLE_COUNTERS];
    if (!table->rows.count)
        return;
    page_put_heading(page, "Counters", "totals, and peaks of levels");
    struct flowing_items flow = {.lines_left = COUNTER_ROWS};
    for (size_t rank = 0, done = 0; done < table->rows.count; rank++) {
        for (size_t i = 0; i < table->rows.count; i++) {
            const struct report_tally *tally = table->rows.items[i];
            if (text_counter_rank(tally->name) != rank)
                continue;
            escape_terminal_text(&page->cell, tally->name);
            buffer_append_text(&page->cell, tally->is_delta ? " " : " peak ");
            text_put_amount(&page->cell, tally->is_delta ? tally->sum : tally->most, tally->unit);
            put_flowing(page, &flow);
            done++;
        }
    }
    end_flow(page, &flow);
}

static void put_counted_table(struct report_page *page, enum report_table which, const char *title,
                              const char *remark)
{
    const struct tally_table *table = &page->report->tables[which];
    if (!table->rows.count)
        return;
    page_put_heading(page, title, remark);
    struct flowing_items flow = {.lines_left = 2};
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct report_tally *tally = table->rows.items[i];
        escape_terminal_text(&page->cell, *tally->name ? tally->name : "no reason given");
        buffer_printf(&page->cell, " %s",
                      format_losses((struct losses){tally->count, tally->uncounted}, "0").text);
        put_flowing(page, &flow);
    }
    end_flow(page, &flow);
}

static void put_absences(struct report_page *page)
{
    static const char *const sources[] = {"syscalls", "sched",    "samples",
                                          "waits",    "counters", "requests"};
    const struct report *report = page->report;
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (!report_may_have_source(report, sources[i]))
            buffer_printf(&page->cell, "%s%s", page->cell.size ? ", " : "", sources[i]);
    if (page->cell.size)
        buffer_printf(page->out, "\nNot recorded: %s\n", buffer_text(&page->cell));
    if (report_may_have_source(report, "samples") && !report->profile.weights[SIDE_MAIN])
        buffer_printf(page->out, "%sNo samples were taken.\n", page->cell.size ? "" : "\n");
}

void report_write_text(const struct report *report, const char *name, bool colour,
                       struct buffer *out)
{
    struct report_page page = {report, out, colour};
    put_summary(&page, name);
    page_put_maps(&page);
    page_put_requests(&page);
    put_commands(&page);
    put_threads(&page);
    put_functions(&page);
    put_waits(&page);
    put_timed_table(&page, TABLE_SYSCALLS, "System calls");
    put_timed_table(&page, TABLE_IO_URING, "io_uring");
    put_timed_table(&page, TABLE_SPANS, "Spans");
    put_counted_table(&page, TABLE_APP_EVENTS, "Application events", "");
    put_counters(&page);
    put_counted_table(&page, TABLE_LOSSES, "Lost events", "the counts and times above fall short");
    put_absences(&page);
    out->failed |= page.cell.failed;
    buffer_deinit(&page.cell);
}
