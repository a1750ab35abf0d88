/* The sections of a report for the requests that were served, made and left unanswered. */
#include "base/escape.h"
#include "base/put.h"
#include "output/report/page.h"

enum {
    REQUEST_WIDTH = 40,
    PROGRAM_WIDTH = 13,
    REQUEST_ROWS = 5,
    UNANSWERED_ROWS = 3,
};

static void put_request_name(struct report_page *page, const struct request_row *row)
{
    PUT_LITERAL(page->out, "  ");
    escape_terminal(&page->cell, row->name.data, row->name.length);
    page_put_cell(page, REQUEST_WIDTH);
    put_char(page->out, ' ');
    page_describe_host(page, row->host);
    escape_terminal_text(&page->cell, row->program);
    page_put_cell(page, PROGRAM_WIDTH);
}

static void put_request_heading(struct report_page *page, const char *title, const char *columns)
{
    char rest[PAGE_WIDTH];
    snprintf(rest, sizeof rest, "%*s%-*s%s", REQUEST_WIDTH - NAME_WIDTH + 1, "", PROGRAM_WIDTH,
             "by", columns);
    page_put_heading(page, title, rest);
}

/* The rows with the most time, and wherever they rank, those with the slowest and most failures. */
static void put_answered(struct report_page *page, enum request_role role)
{
    const struct request_totals *table = &page->report->requests;
    const struct request_row *slowest = NULL, *most_failed = NULL;
    size_t rows = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct request_row *row = table->rows.items[i];
        if (row->role != role || !row->durations.count)
            continue;
        rows++;
        slowest = !slowest || row->durations.longest > slowest->durations.longest ? row : slowest;
        most_failed = !most_failed || row->errors > most_failed->errors ? row : most_failed;
    }
    if (slowest)
        put_request_heading(page, role == REQUEST_SERVED ? "Requests served" : "Requests made",
                            "     count errors      p50      p99  longest");
    uint64_t shown = 0, hidden = 0, count = 0, errors = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct request_row *row = table->rows.items[i];
        const struct distribution *durations = &row->durations;
        if (row->role != role || !durations->count)
            continue;
        if (shown++ >= REQUEST_ROWS && rows > REQUEST_ROWS + 1 && row != slowest &&
            row != most_failed) {
            hidden++;
            count += durations->count;
            errors += row->errors;
            continue;
        }
        put_request_name(page, row);
        buffer_printf(page->out, " %9s %6s %8s %8s %8s\n", format_count(durations->count).text,
                      format_count(row->errors).text,
                      format_duration(distribution_percentile(durations, 50)).text,
                      format_duration(distribution_percentile(durations, 99)).text,
                      format_duration(durations->longest).text);
    }
    if (!hidden)
        return;
    buffer_printf(&page->cell, "  (%s more)", format_count(hidden).text);
    page_put_cell(page, REQUEST_WIDTH + PROGRAM_WIDTH + 3);
    buffer_printf(page->out, " %9s %6s\n", format_count(count).text, format_count(errors).text);
}

/* Those that had waited longest. */
static void put_unanswered(struct report_page *page)
{
    const struct request_totals *table = &page->report->requests;
    const struct request_row *longest[UNANSWERED_ROWS + 1];
    size_t kept = 0;
    uint64_t left = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct request_row *row = table->rows.items[i];
        if (!row->unanswered)
            continue;
        left += row->unanswered;
        size_t place = kept;
        for (; place && longest[place - 1]->longest_unanswered < row->longest_unanswered; place--)
            longest[place] = longest[place - 1];
        longest[place] = row;
        kept += kept < UNANSWERED_ROWS;
    }
    if (kept)
        put_request_heading(page, "Requests left unanswered", "     count   role  longest");
    for (size_t i = 0; i < kept; i++) {
        put_request_name(page, longest[i]);
        buffer_printf(page->out, " %9s %6s %8s\n", format_count(longest[i]->unanswered).text,
                      field_label(&request_type.fields[REQUEST_ROLE], longest[i]->role),
                      format_duration(longest[i]->longest_unanswered).text);
        left -= longest[i]->unanswered;
    }
    if (left)
        buffer_printf(page->out, "  (%s more)\n", format_count(left).text);
}

void page_put_requests(struct report_page *page)
{
    put_answered(page, REQUEST_SERVED);
    put_answered(page, REQUEST_MADE);
    put_unanswered(page);
}
