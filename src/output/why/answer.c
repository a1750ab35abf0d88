#include "output/why/answer.h"

#include "analysis/why/phrases.h"
#include "base/clock.h"
#include "base/escape.h"
#include "base/units.h"
#include "output/events/text_values.h"

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define PLAIN "\033[0m"

enum {
    SHARES_SHOWN = 5,
    PERCENT_SHOWN_LEAST = 2,
    INDENT = 18,
    WIDTH = 100,
};

struct answer_page {
    const struct critical_path *path;
    struct buffer *out;
    bool in_full, colour;
};

static void set_style(const struct answer_page *page, const char *style)
{
    buffer_append_text(page->out, page->colour ? style : "");
}

/* The width on a terminal, where the bytes that continue a character of UTF-8 take none. */
static size_t width_of(const char *text, size_t length)
{
    size_t width = 0;
    for (size_t i = 0; i < length; i++)
        width += (text[i] & 0xc0) != 0x80;
    return width;
}

/* Breaks it after commas, or between words where a clause is too long for a line of its own. */
static void put_wrapped(struct buffer *out, const char *text, size_t indent)
{
    const char *long_clause_end = text;
    for (size_t column = indent; *text;) {
        const char *comma = strstr(text, ", ");
        size_t length = comma ? (size_t)(comma - text) + 2 : strlen(text);
        if (indent + width_of(text, length) > WIDTH)
            long_clause_end = text + length;
        if (text < long_clause_end)
            length = strcspn(text, " ") + (strchr(text, ' ') ? 1 : 0);
        if (column > indent && column + width_of(text, length) > WIDTH) {
            out->size -= !out->failed;
            buffer_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        buffer_append(out, text, length);
        column += width_of(text, length);
        text += length;
    }
}

static void put_heading(const struct answer_page *page, uint64_t start)
{
    const struct span_instance *span = &page->path->span;
    AUTO_BUFFER struct buffer line = {0};
    if (span->name)
        escape_terminal_text(&line, span->name);
    else
        describe_thread(&span->task, page->path->process, &line);
    buffer_printf(&line, span->is_unanswered ? " had no reply after %s" : " took %s",
                  format_duration(span->dur).text);
    if (span->count > (span->is_unanswered ? 0 : 1))
        buffer_printf(&line, " (median %s of %s)", format_duration(span->median).text,
                      format_count(span->count).text);
    if (span->name) {
        buffer_append_text(&line, span->kind == SPAN_IS_MADE ? " for " : " in ");
        describe_thread(&span->task, page->path->process, &line);
    }
    buffer_printf(&line, ", from %.6f s.", (double)(span->ts - MIN(start, span->ts)) / SECOND);
    put_wrapped(page->out, buffer_text(&line), 0);
    page->out->failed |= line.failed;
}

static void put_tail_heading(const struct answer_page *page)
{
    const struct span_tail *tail = page->path->tail;
    AUTO_BUFFER struct buffer line = {0};
    buffer_printf(&line, "The slowest %g%%, %s of %s ", tail->percent,
                  format_count(tail->slow).text, format_count(tail->count).text);
    escape_terminal_text(&line, tail->name ?: tail->program ? "requests" : "spans");
    buffer_append_text(&line, !tail->program                          ? ""
                              : page->path->span.kind == SPAN_IS_MADE ? " by "
                                                                      : " in ");
    escape_terminal_text(&line, tail->program ?: "");
    buffer_printf(&line,
                  ", took %s on average (median of all %s). That is longer than typical ones by:",
                  format_duration(page->path->span.dur / tail->slow).text,
                  format_duration(tail->median).text);
    put_wrapped(page->out, buffer_text(&line), 0);
    page->out->failed |= line.failed;
}

/* Innermost first, as far as the line has room: the function that ran, and its own callers. */
static void put_callers(struct buffer *line, const struct stack *stack)
{
    const struct frame *first = stack_user_frame(stack), *own = stack_own_frame(stack);
    bool has_names = stack_named_frame(stack);
    if (first && stack_is_in_kernel(stack))
        buffer_append_text(line, "the kernel < ");
    first = first ?: stack->frames;
    size_t shown = 0;
    for (const struct frame *frame = first; frame < stack->frames + stack->count; frame++) {
        if ((own && frame != first && frame_is_foreign(frame)) || (has_names && !frame->function))
            continue;
        size_t size = line->size;
        buffer_append_text(line, shown++ ? " < " : frame == first ? "" : "... < ");
        describe_function(frame, line);
        if (shown > 1 && INDENT + line->size + strlen(" < ...") > WIDTH) {
            line->size = size;
            buffer_append_text(line, " < ...");
            break;
        }
        if (frame->function && strcmp(frame->function, "main") == 0)
            break;
    }
}

static void put_stacks(const struct answer_page *page, const struct path_share *share)
{
    set_style(page, DIM);
    for (size_t i = 0; i < COUNT_OF(share->hottest) && share->hottest[i].stack; i++) {
        if (i && !page->in_full && share->hottest[i].samples * 20 < share->samples)
            break;
        AUTO_BUFFER struct buffer line = {0};
        buffer_printf(&line, "%u of %u samples: ", share->hottest[i].samples, share->samples);
        put_callers(&line, share->hottest[i].stack);
        buffer_printf(page->out, "%*s", INDENT, "");
        put_wrapped(page->out, buffer_text(&line), INDENT);
        buffer_append_text(page->out, "\n");
        page->out->failed |= line.failed;
    }
    if (page->in_full && share->stack)
        text_put_stack(page->out, share->stack);
    set_style(page, PLAIN);
}

/* In a tail, times are for each instance and beyond what a typical one takes. */
static void put_amount(const struct answer_page *page, uint64_t time, uint64_t total)
{
    const struct span_tail *tail = page->path->tail;
    buffer_printf(page->out, "%10s %4.0f%%  ", format_duration(time / (tail ? tail->slow : 1)).text,
                  total ? 100.0 * (double)time / (double)total : 0);
}

static void put_shares(const struct answer_page *page)
{
    const struct critical_path *path = page->path;
    uint64_t total = 0;
    for (size_t i = 0; i < path->shares.count; i++)
        total += share_cost(path->shares.items[i]);
    uint64_t rest = total;
    size_t shown = 0;
    for (; shown < path->shares.count; shown++) {
        const struct path_share *share = path->shares.items[shown];
        if (!page->in_full && shown &&
            (shown == SHARES_SHOWN || share_cost(share) < total / 100 * PERCENT_SHOWN_LEAST))
            break;
        set_style(page, shown ? "" : BOLD);
        put_amount(page, share_cost(share), total);
        put_wrapped(page->out, share->sentence, INDENT);
        set_style(page, shown ? "" : PLAIN);
        buffer_append_text(page->out, "\n");
        if (page->in_full || !shown)
            put_stacks(page, share);
        rest -= share_cost(share);
    }
    if (shown == path->shares.count)
        return;
    put_amount(page, rest, total);
    buffer_printf(page->out, "in %zu smaller %s; see --all\n", path->shares.count - shown,
                  path->shares.count - shown == 1 ? "share" : "shares");
}

void critical_path_text(const struct critical_path *path, uint64_t start, bool in_full, bool colour,
                        struct buffer *out)
{
    struct answer_page page = {path, out, in_full, colour};
    set_style(&page, BOLD);
    if (path->tail)
        put_tail_heading(&page);
    else
        put_heading(&page, start);
    set_style(&page, PLAIN);
    buffer_append_text(out, "\n\n");
    put_shares(&page);
    buffer_append_text(out, path->notes.count ? "\n" : "");
    for (size_t i = 0; i < path->notes.count; i++) {
        put_wrapped(out, path->notes.items[i], 0);
        buffer_append_text(out, "\n");
    }
}
