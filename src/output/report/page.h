/* The text of a report while it is being laid out in columns. Private to this folder. */
#pragma once

#include "analysis/report/report.h"

enum {
    PAGE_WIDTH = 100,
    NAME_WIDTH = 32,
};

struct report_page {
    const struct report *report;
    struct buffer *out;
    bool colour;
    struct buffer cell; /* text on its way to page_put_cell */
};

/* How many bytes make up the first `width` characters; `*count` says how many those are. */
size_t page_measure(const struct buffer *text, size_t width, size_t *count);

/* Writes the cell, cut or padded to the width, and empties it. */
void page_put_cell(struct report_page *page, size_t width);

/* Adds "HOST:" to the cell, unless that is NULL. */
void page_describe_host(struct report_page *page, const struct host *host);

void page_end_line(struct report_page *page);
void page_put_heading(struct report_page *page, const char *title, const char *rest);

/* text_maps.c */
void page_put_maps(struct report_page *page);

/* text_requests.c */
void page_put_requests(struct report_page *page);
