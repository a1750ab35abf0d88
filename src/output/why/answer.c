#include "output/why/answer.h"

#include "analysis/why/walk.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/units.h"
#include "output/events/json.h"
#include "output/events/text_values.h"

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define PLAIN "\033[0m"

enum {
    SHARES_SHOWN = 5,
    PERCENT_SHOWN_LEAST = 2,
    FRAMES_SHOWN = 8,
    INDENT = 18,
    WIDTH = 100,
};

struct page {
    const struct critical_path *path;
    struct buffer *out;
    bool in_full, colour;
};

static void set_style(const struct page *page, const char *style)
{
    buffer_append_text(page->out, page->colour ? style : "");
}

static double percent(const struct page *page, uint64_t time)
{
    return 100.0 * (double)time / (double)page->path->span.dur;
}

static void put_heading(const struct page *page, uint64_t start)
{
    const struct span_instance *span = &page->path->span;
    struct buffer *out = page->out;
    set_style(page, BOLD);
    if (span->name)
        escape_terminal_text(out, span->name);
    else
        describe_thread(&span->task, out);
    buffer_printf(out, " took %s", format_duration(span->dur).text);
    set_style(page, PLAIN);
    if (span->count > 1)
        buffer_printf(out, " (median %s of %s)", format_duration(span->median).text,
                      format_count(span->count).text);
    if (span->name) {
        buffer_append_text(out, " in ");
        describe_thread(&span->task, out);
    }
    buffer_printf(out, ", from %.6f s.\n\n", (double)(span->ts - MIN(start, span->ts)) / SECOND);
}

/* On a terminal, breaks it after commas. Elsewhere it stays one line, for grep. */
static void put_sentence(const struct page *page, const char *sentence)
{
    for (size_t column = INDENT; *sentence;) {
        const char *comma = strstr(sentence, ", ");
        size_t length = comma ? (size_t)(comma - sentence) + 2 : strlen(sentence);
        if (page->colour && column > INDENT && column + length > WIDTH) {
            page->out->size--;
            buffer_printf(page->out, "\n%*s", INDENT, "");
            column = INDENT;
        }
        buffer_append(page->out, sentence, length);
        column += length;
        sentence += length;
    }
}

/* Innermost first, on one line: the function that ran, and the program's own that led to it. */
static void put_callers(const struct page *page, const struct stack *stack)
{
    const struct frame *first = stack_user_frame(stack), *own = stack_own_frame(stack);
    if (first && first != stack->frames)
        buffer_append_text(page->out, "the kernel < ");
    first = first ?: stack->frames;
    size_t shown = 0;
    for (const struct frame *frame = first; frame < stack->frames + stack->count; frame++) {
        if (own && frame != first && frame_is_foreign(frame))
            continue;
        buffer_append_text(page->out, shown++ ? " < " : "");
        if (shown > FRAMES_SHOWN) {
            buffer_append_text(page->out, "...");
            break;
        }
        describe_function(frame, page->out);
        if (frame->function && strcmp(frame->function, "main") == 0)
            break;
    }
    buffer_append_text(page->out, "\n");
}

static void put_stacks(const struct page *page, const struct path_share *share)
{
    set_style(page, DIM);
    for (size_t i = 0; i < COUNT_OF(share->hottest) && share->hottest[i].stack; i++) {
        buffer_printf(page->out, "%*s%u of %u samples: ", INDENT, "", share->hottest[i].samples,
                      share->samples);
        put_callers(page, share->hottest[i].stack);
    }
    if (page->in_full && share->stack)
        text_put_stack(page->out, share->stack);
    set_style(page, PLAIN);
}

void critical_path_text(const struct critical_path *path, uint64_t start, bool in_full, bool colour,
                        struct buffer *out)
{
    struct page page = {path, out, in_full, colour};
    put_heading(&page, start);
    uint64_t rest = path->span.dur;
    size_t shown = 0;
    for (; shown < path->shares.count; shown++) {
        const struct path_share *share = path->shares.items[shown];
        if (!in_full && shown &&
            (shown == SHARES_SHOWN || percent(&page, share->dur) < PERCENT_SHOWN_LEAST))
            break;
        set_style(&page, shown ? "" : BOLD);
        buffer_printf(out, "%10s %4.0f%%  ", format_duration(share->dur).text,
                      percent(&page, share->dur));
        put_sentence(&page, share->sentence);
        set_style(&page, shown ? "" : PLAIN);
        buffer_append_text(out, "\n");
        if (in_full || !shown)
            put_stacks(&page, share);
        rest -= share->dur;
    }
    if (shown < path->shares.count)
        buffer_printf(out, "%10s %4.0f%%  in %zu smaller %s; see --all\n",
                      format_duration(rest).text, percent(&page, rest), path->shares.count - shown,
                      path->shares.count - shown == 1 ? "share" : "shares");
    for (size_t i = 0; i < path->notes.count; i++)
        buffer_printf(out, "%s%s\n", i ? "" : "\n", path->notes.items[i]);
}

static void put_text_member(struct json *json, const char *key, const char *text)
{
    if (text)
        json_text(json, key, text);
}

static void put_task_members(struct json *json, const struct task *task)
{
    json_unsigned_if(json, "pid", (uint64_t)host_local_id(task->host, task->pid), task->pid > 0);
    json_signed(json, "tid", host_local_id(task->host, task->tid));
    json_text(json, "comm", task->comm[0] ? task->comm : NULL);
    put_text_member(json, "host", task->host ? task->host->name : NULL);
}

static void put_stack_member(struct json *json, const struct stack *stack)
{
    json_put_stack(json, stack ? stack : &(struct stack){0});
}

static void put_segment_members(struct json *json, const struct path_segment *segment)
{
    const struct path_share *share = segment->share;
    json_unsigned(json, "ts", segment->ts);
    json_unsigned(json, "dur", segment->dur);
    put_task_members(json, &segment->task);
    put_text_member(json, "state", path_state_name(segment->state));
    put_text_member(json, "syscall", share->call);
    put_text_member(json, "file", share->file);
    put_text_member(json, "lock", share->lock);
    put_stack_member(json, segment->stack);
}

static void put_share(struct json *json, const char *key, const struct path_share *share)
{
    json_open_object(json, key);
    put_segment_members(json, &(struct path_segment){share->ts, share->dur, share->task,
                                                     share->state, share->stack, share});
    put_text_member(json, "text", share->sentence);
    if (share->cpu_holder.tid > 0) {
        json_open_object(json, "cpu_holder");
        put_task_members(json, &share->cpu_holder);
        put_stack_member(json, share->cpu_holder_stack);
        json_close_object(json);
    }
    json_close_object(json);
}

void critical_path_json(const struct critical_path *path, struct buffer *out)
{
    const struct span_instance *span = &path->span;
    struct json *json = &(struct json){out};
    json_open_object(json, NULL);
    json_text(json, "span", span->name);
    json_unsigned(json, "ts", span->ts);
    json_unsigned(json, "dur", span->dur);
    put_task_members(json, &span->task);
    if (span->name) {
        json_unsigned(json, "count", span->count);
        json_unsigned(json, "median", span->median);
    }
    if (path->shares.count)
        put_share(json, "cause", path->shares.items[0]);
    else
        json_null(json, "cause");
    json_open_array(json, "shares");
    for (size_t i = 0; i < path->shares.count; i++)
        put_share(json, NULL, path->shares.items[i]);
    json_close_array(json);
    json_open_array(json, "notes");
    for (size_t i = 0; i < path->notes.count; i++)
        json_text(json, NULL, path->notes.items[i]);
    json_close_array(json);
    json_open_array(json, "segments");
    for (size_t i = 0; i < path->segments.count; i++) {
        json_open_object(json, NULL);
        put_segment_members(json, &path->segments.items[i]);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
    json_end_line(json);
}
