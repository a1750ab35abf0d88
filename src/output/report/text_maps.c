/* The maps and globals of users' BPF objects, as a section each. */
#include "base/escape.h"
#include "base/units.h"
#include "output/events/text_values.h"
#include "output/report/page.h"

enum {
    TABLE_ROWS = 10,
    ARRAY_ROWS = 65, /* a histogram by powers of two is shown whole */
    KEY_WIDTH_MAX = 60,
    NUMBER_WIDTH = 10,
};

static void describe_field(struct report_page *page, const struct kept_entry *entry, size_t index)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    AUTO_BUFFER struct buffer scratch = {0};
    const struct field *field = &entry->type->fields[index];
    const struct field_key *key = field_keys_create(&arena, &scratch, field, 1, text_write_key);
    page->cell.failed |= scratch.failed;
    if (!scratch.failed)
        text_put_value(&page->cell, &(struct event){0}, field, key, &entry->values[index]);
}

/* Ends a row whose key, in a column of this width, is in the cell. */
static void put_row(struct report_page *page, size_t width, const struct kept_entry *entry)
{
    size_t index = entry->type->field_count > 1;
    PUT_LITERAL(page->out, "  ");
    page_put_cell(page, width);
    describe_field(page, entry, index);
    bool is_number = entry->type->fields[index].kind <= KIND_SIGNED;
    int padding = is_number ? NUMBER_WIDTH - (int)MIN(page->cell.size, (size_t)NUMBER_WIDTH) : 0;
    buffer_printf(page->out, " %*s", padding, "");
    page_put_cell(page, PAGE_WIDTH - width - 3);
    page_end_line(page);
}

static const char *describe_extent(const struct kept_map *map)
{
    if (!kept_map_is_whole(map))
        return "; the trace has only a part of it";
    if (map->is_array)
        return " other than zero";
    return map->seen >= map->max_entries ? "; it is full" : "";
}

static void put_map(struct report_page *page, const struct kept_map *map)
{
    size_t count = map->entries.count, width = NAME_WIDTH;
    size_t rows = MIN(count, (size_t)(map->is_array ? ARRAY_ROWS : TABLE_ROWS));
    char remark[128];
    snprintf(remark, sizeof remark, " %s %s%s", format_count(count).text,
             count == 1 ? "entry" : "entries", describe_extent(map));
    PUT_LITERAL(&page->cell, "Map ");
    page_describe_host(page, map->host);
    escape_terminal_text(&page->cell, map->name);
    page_put_heading(page, buffer_text(&page->cell), remark);
    for (size_t i = 0, length; i < rows; i++) {
        page->cell.size = 0;
        describe_field(page, &map->entries.items[i], 0);
        page_measure(&page->cell, KEY_WIDTH_MAX, &length);
        width = MAX(width, length);
    }
    page->cell.size = 0;
    for (size_t i = 0; i < rows; i++) {
        describe_field(page, &map->entries.items[i], 0);
        put_row(page, width, &map->entries.items[i]);
    }
    if (rows < count)
        buffer_printf(page->out, "  and %s more, which --json lists\n",
                      format_count(count - rows).text);
}

void page_put_maps(struct report_page *page)
{
    const struct kept_maps *maps = &page->report->maps;
    bool has_heading = false;
    for (size_t i = 0; i < maps->rows.count; i++)
        if (!maps->rows.items[i]->is_global)
            put_map(page, maps->rows.items[i]);
    for (size_t i = 0; i < maps->rows.count; i++) {
        const struct kept_map *map = maps->rows.items[i];
        if (!map->is_global || !map->entries.count)
            continue;
        if (!has_heading)
            page_put_heading(page, "BPF variables", "");
        has_heading = true;
        page_describe_host(page, map->host);
        escape_terminal_text(&page->cell, map->name);
        put_row(page, NAME_WIDTH, map->entries.items);
    }
}
