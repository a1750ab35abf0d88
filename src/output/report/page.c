#include "output/report/page.h"

#include "base/escape.h"
#include "base/put.h"

size_t page_measure(const struct buffer *text, size_t width, size_t *count)
{
    size_t size = 0;
    for (*count = 0; size < text->size; size++)
        if ((text->data[size] & 0xc0) != 0x80 && ++*count > width)
            break;
    *count = MIN(*count, width);
    return size;
}

void page_put_cell(struct report_page *page, size_t width)
{
    size_t count;
    bool is_cut = page_measure(&page->cell, width, &count) < page->cell.size;
    buffer_append(page->out, page->cell.data,
                  is_cut ? page_measure(&page->cell, width - 2, &count) : page->cell.size);
    if (is_cut)
        PUT_LITERAL(page->out, "..");
    else
        buffer_printf(page->out, "%*s", (int)(width - count), "");
    page->cell.size = 0;
}

void page_end_line(struct report_page *page)
{
    while (page->out->size && page->out->data[page->out->size - 1] == ' ')
        page->out->size--;
    put_char(page->out, '\n');
}

void page_put_heading(struct report_page *page, const char *title, const char *rest)
{
    buffer_printf(page->out, "\n%s%-*s%s%s", page->colour ? "\033[1m" : "", NAME_WIDTH + 2, title,
                  rest, page->colour ? "\033[m" : "");
    page_end_line(page);
}

void page_describe_host(struct report_page *page, const struct host *host)
{
    if (host) {
        escape_terminal_text(&page->cell, host->name);
        put_char(&page->cell, ':');
    }
}
