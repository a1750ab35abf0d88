#include <math.h>

#include "base/escape.h"
#include "base/put.h"
#include "base/units.h"
#include "output/diff/diff.h"
#include "output/report/page.h"

enum {
    KIND_WIDTH = 9,
    CHANGE_NAME_WIDTH = 38,
    REASON_ROWS = 10,
    OUTCOME_ROWS = 5,
};

static struct short_text format_time(double time)
{
    return time ? format_duration((uint64_t)fmin(time + 0.5, (double)INT64_MAX))
                : (struct short_text){"-"};
}

static struct short_text format_rate(uint64_t count, double units)
{
    double rate = (double)count / units;
    struct short_text shown = format_count((uint64_t)fmin(rate + 0.5, (double)INT64_MAX));
    if (rate < 100)
        snprintf(shown.text, sizeof shown.text, "%.*g", rate < 10 ? 2 : 3, rate);
    return shown;
}

static void put_pair(struct report_page *page, int width, struct short_text before,
                     struct short_text after)
{
    buffer_printf(page->out, " %*s -> %-*s", width, before.text, width, after.text);
}

static void put_name(struct report_page *page, const struct usage_row *row, size_t width)
{
    escape_terminal_text(&page->cell, row->name);
    /* A path's end says most. */
    size_t length, excess = 0;
    page_measure(&page->cell, SIZE_MAX, &length);
    if (row->kind == USAGE_FILE && length > width)
        excess = page_measure(&page->cell, length - width + 2, &length);
    if (excess) {
        memset(page->cell.data, '.', 2);
        memmove(page->cell.data + 2, page->cell.data + excess, page->cell.size - excess);
        page->cell.size -= excess - 2;
    }
    if (*row->detail)
        put_char(&page->cell, ' ');
    escape_terminal_text(&page->cell, row->detail);
    page_put_cell(page, width);
}

static void end_row(struct report_page *page, const struct usage_change *change)
{
    uint64_t before = change->sides[BEFORE]->errors, after = change->sides[AFTER]->errors;
    page_end_line(page);
    if (change->has_other_errors)
        buffer_printf(page->out, "%*sfailed: %s of %s before, %s of %s after\n", KIND_WIDTH + 4, "",
                      format_count(before).text, format_count(change->sides[BEFORE]->count).text,
                      format_count(after).text, format_count(change->sides[AFTER]->count).text);
}

static void put_reason(struct report_page *page, const struct run_diff *diff,
                       const struct usage_change *change)
{
    const struct usage_row *before = change->sides[BEFORE], *after = change->sides[AFTER];
    double gain = change->times[AFTER] - change->times[BEFORE];
    char signed_gain[48];
    snprintf(signed_gain, sizeof signed_gain, "%s%s",
             gain > 0   ? "+"
             : gain < 0 ? "-"
                        : "",
             format_time(fabs(gain)).text);
    put_name(page, change->row, CHANGE_NAME_WIDTH);
    buffer_printf(page->out, " %9s ", signed_gain);
    put_pair(page, 8, format_time(change->times[BEFORE]), format_time(change->times[AFTER]));
    if (change->row->kind != USAGE_FUNCTION && (before->count || after->count))
        put_pair(page, 7, format_rate(before->count, diff->units[BEFORE]),
                 format_rate(after->count, diff->units[AFTER]));
}

static void put_outcome(struct report_page *page, const struct usage_change *change)
{
    const struct usage_row *before = change->sides[BEFORE], *after = change->sides[AFTER];
    put_name(page, change->row, CHANGE_NAME_WIDTH - KIND_WIDTH);
    put_pair(page, 7, format_count(before->count), format_count(after->count));
    for (const unsigned *percent = (const unsigned[]){50, 99, 0}; *percent; percent++)
        put_pair(page, 7,
                 format_time((double)distribution_percentile(&before->durations, *percent)),
                 format_time((double)distribution_percentile(&after->durations, *percent)));
}

static void put_changes(struct report_page *page, const struct run_diff *diff, bool are_outcomes)
{
    size_t shown = 0, room = are_outcomes ? OUTCOME_ROWS : REASON_ROWS;
    for (size_t i = 0; i < diff->changes.count; i++) {
        const struct usage_change *change = &diff->changes.items[i];
        if (change->is_outcome != are_outcomes || shown++ >= room)
            continue;
        char title[NAME_WIDTH];
        snprintf(title, sizeof title, "What changed, by %s", diff_basis_names[diff->basis]);
        if (shown == 1 && are_outcomes)
            page_put_heading(page, "Requests and spans",
                             "             count               p50                p99");
        else if (shown == 1)
            page_put_heading(page, title,
                             "                   change          time                count");
        buffer_printf(page->out, "  %-*s", KIND_WIDTH, usage_kind_names[change->row->kind]);
        if (are_outcomes)
            put_outcome(page, change);
        else
            put_reason(page, diff, change);
        end_row(page, change);
    }
    if (shown > room)
        buffer_printf(page->out, "  (%s more, which --json lists)\n",
                      format_count(shown - room).text);
}

void diff_write_text(const struct run_diff *diff, const char *const names[RUN_SIDES], bool colour,
                     struct buffer *out)
{
    struct report_page page = {.out = out, .colour = colour};
    for (int side = 0; side < RUN_SIDES; side++) {
        const struct run_usage *run = diff->runs[side];
        buffer_append_text(out, side == BEFORE ? "Before  " : "After   ");
        escape_terminal_text(out, names[side]);
        buffer_printf(out, ": %s", format_duration(run->duration).text);
        if (run->requests)
            buffer_printf(out, ", %s request%s", format_count(run->requests).text,
                          run->requests == 1 ? "" : "s");
        put_char(out, '\n');
    }
    put_changes(&page, diff, false);
    put_changes(&page, diff, true);
    if (!diff->changes.count)
        buffer_printf(out, "\nCompared by %s, nothing changed by more than it would by chance.\n",
                      diff_basis_names[diff->basis]);
    const char *notes = (const char *)diff->notes.data;
    for (size_t at = 0; at < diff->notes.size; at += strlen(notes + at) + 1)
        buffer_printf(out, "%s%s\n", at ? "" : "\n", notes + at);
    out->failed |= page.cell.failed;
    buffer_deinit(&page.cell);
}
