#include "output/top/columns.h"

#include <math.h>

#include "base/units.h"
#include "output/events/amounts.h"

enum column_form {
    FORM_SHARE,
    FORM_COUNT,
    FORM_SMALL_COUNT,
    FORM_DURATION,
    FORM_AMOUNT
};

enum {
    NAME_WIDTH_LEAST = 20,
    NOTE_WIDTH_LEAST = 14,
    NOTE_WIDTH_MOST = 28,
};

static const int form_widths[] = {[FORM_SHARE] = 9,
                                  [FORM_COUNT] = 11,
                                  [FORM_SMALL_COUNT] = 9,
                                  [FORM_DURATION] = 9,
                                  [FORM_AMOUNT] = 13};

/* Where there is no room for all the columns, the last go first. */
static const struct table_description {
    const char *title, *note;
    struct table_column {
        const char *heading;
        enum column_form form;
    } columns[ROW_VALUES_MAX];
    bool needs_note;
} descriptions[] = {
    [TOP_CPUS] = {"CPUs", NULL, {{"busy"}, {"user"}, {"system"}, {"traced"}}},
    [TOP_REQUESTS] = {"Requests",
                      "role   program",
                      {{"count", FORM_COUNT},
                       {"errors", FORM_SMALL_COUNT},
                       {"p50", FORM_DURATION},
                       {"p99", FORM_DURATION},
                       {"longest", FORM_DURATION},
                       {"no reply", FORM_SMALL_COUNT}},
                      true},
    [TOP_THREADS] = {"Threads",
                     NULL,
                     {{"running"},
                      {"runnable"},
                      {"unknown"},
                      {"calls", FORM_COUNT},
                      {"switches", FORM_COUNT},
                      {"samples", FORM_COUNT}}},
    [TOP_FUNCTIONS] = {"Functions", "module", {{"self"}, {"total"}, {"samples", FORM_COUNT}}},
    [TOP_CALLS] = {"Calls",
                   "longest in",
                   {{"longest", FORM_DURATION},
                    {"mean", FORM_DURATION},
                    {"time", FORM_DURATION},
                    {"count", FORM_COUNT},
                    {"errors", FORM_COUNT}}},
    [TOP_COUNTERS] = {"Counters",
                      NULL,
                      {{"level", FORM_AMOUNT},
                       {"peak", FORM_AMOUNT},
                       {"per second", FORM_AMOUNT},
                       {"sum", FORM_AMOUNT}}},
    [TOP_LOSSES] = {"Losses", NULL, {{"events", FORM_COUNT}, {"uncounted", FORM_COUNT}}},
};

struct table_state table_first_state(enum top_table table)
{
    return (struct table_state){table == TOP_CPUS || table == TOP_COUNTERS ? SORT_BY_NAME : 0};
}

static bool has_values(const struct top_rows *table, int column)
{
    for (size_t i = 0; i < table->rows.count; i++)
        if (!isnan(table->rows.items[i].values[column]))
            return true;
    return false;
}

int table_next_column(const struct top_snapshot *snapshot, enum top_table table, int column,
                      int step)
{
    do
        column = (column + 1 + step + ROW_VALUES_MAX + 1) % (ROW_VALUES_MAX + 1) - 1;
    while (column != SORT_BY_NAME && !has_values(&snapshot->tables[table], column));
    return column;
}

struct column_widths {
    int name, note;
    int values[ROW_VALUES_MAX]; /* 0 for one that is left out */
};

static struct column_widths choose_widths(const struct table_description *description,
                                          const struct top_rows *table, int width, int sorted)
{
    /* Requests of one name are told apart by their notes alone. */
    int reserved = description->needs_note && width >= 2 * NAME_WIDTH_LEAST + NOTE_WIDTH_LEAST
                       ? NOTE_WIDTH_LEAST
                       : 0;
    struct column_widths widths = {width - reserved};
    for (int column = 0; column < ROW_VALUES_MAX; column++)
        if (has_values(table, column))
            widths.name -= widths.values[column] = form_widths[description->columns[column].form];
    for (int column = ROW_VALUES_MAX; column-- && widths.name < NAME_WIDTH_LEAST;) {
        if (column != MAX(sorted, 0)) {
            widths.name += widths.values[column];
            widths.values[column] = 0;
        }
    }
    widths.name += reserved;
    int names = NAME_WIDTH_LEAST, notes = 0;
    for (size_t i = 0; description->note && i < table->rows.count; i++) {
        const struct top_row *row = &table->rows.items[i];
        names = MAX(names, (int)strlen(row->name) + 2);
        notes = MAX(notes, row->note ? (int)strlen(row->note) + 1 : 0);
    }
    int room = widths.name - MIN(names, MAX(widths.name * 3 / 5, NAME_WIDTH_LEAST));
    room = MAX(room, reserved);
    if (notes && room >= NOTE_WIDTH_LEAST)
        widths.name -= widths.note = MIN(room, NOTE_WIDTH_MOST);
    widths.name = MAX(widths.name, 1);
    return widths;
}

static void put_count(struct buffer *out, double count)
{
    if (count < 1e8)
        buffer_append_text(out, format_count((uint64_t)count).text);
    else
        buffer_printf(out, count < 1e12 ? "%.0f M" : "%.3g M", count / 1e6);
}

static void put_value(struct buffer *out, enum column_form form, double value, const char *unit)
{
    if (isnan(value))
        return;
    if (form == FORM_SHARE)
        buffer_printf(out, "%.1f%%", 100 * value);
    else if (form == FORM_COUNT || form == FORM_SMALL_COUNT)
        put_count(out, value);
    else if (form == FORM_DURATION)
        text_put_amount(out, round(value), "nanoseconds");
    else if (fabs(value) >= 1e9 && strcmp(unit, "bytes") != 0 && strcmp(unit, "nanoseconds") != 0)
        buffer_printf(out, "%.2f G%s", value / 1e9, strcmp(unit, "hertz") == 0 ? "Hz" : "");
    else
        text_put_amount(out, fabs(value) < 100 ? round(value * 100) / 100 : round(value), unit);
}

static void draw_row(struct canvas *canvas, int x, int y,
                     const struct table_description *description,
                     const struct column_widths *widths, const struct top_row *row)
{
    canvas_put(canvas, x + 1, y, MAX(widths->name - 2, 0), STYLE_PLAIN, row->name);
    x += widths->name;
    if (widths->note && row->note)
        canvas_put(canvas, x, y, widths->note, STYLE_FAINT, row->note);
    x += widths->note;
    AUTO_BUFFER struct buffer text = {0};
    for (int column = 0; column < ROW_VALUES_MAX; x += widths->values[column++]) {
        double value = row->values[column];
        text.size = 0;
        put_value(&text, description->columns[column].form, value, row->note ?: "");
        if (widths->values[column])
            canvas_put(canvas, x + 1, y, 1 - widths->values[column],
                       value == 0 ? STYLE_FAINT : STYLE_PLAIN, buffer_text(&text));
    }
}

static void draw_headings(struct canvas *canvas, struct screen_area area,
                          const struct table_description *description,
                          const struct column_widths *widths, const struct table_state *state,
                          const char *title, bool has_focus)
{
    enum cell_style plain = has_focus ? STYLE_FOCUSED : STYLE_HEADING;
    enum cell_style sorted = has_focus ? STYLE_FOCUSED_SORTED : STYLE_SORTED;
    canvas_fill(canvas, area.x, area.y, area.width, plain, ' ');
    canvas_put(canvas, area.x, area.y, widths->name - 1,
               state->column == SORT_BY_NAME ? sorted : plain, title);
    int x = area.x + widths->name;
    if (widths->note)
        canvas_put(canvas, x, area.y, widths->note, plain, description->note);
    x += widths->note;
    for (int column = 0; column < ROW_VALUES_MAX; x += widths->values[column++]) {
        if (!widths->values[column])
            continue;
        bool is_sorted = column == state->column;
        char heading[16];
        snprintf(heading, sizeof heading, "%s%s",
                 !is_sorted           ? ""
                 : state->is_reversed ? "^"
                                      : "*",
                 description->columns[column].heading);
        canvas_put(canvas, x, area.y, -widths->values[column], is_sorted ? sorted : plain, heading);
    }
}

void table_draw(struct canvas *canvas, struct screen_area area, struct top_snapshot *snapshot,
                enum top_table table, struct table_state *state, bool has_focus)
{
    if (area.height < 1)
        return;
    const struct table_description *description = &descriptions[table];
    const struct top_rows *rows = &snapshot->tables[table];
    int count = (int)rows->rows.count;
    snapshot_sort(snapshot, table, state->column, state->is_reversed);
    state->page = area.height - 1;
    state->first_row = MAX(MIN(state->first_row, count - state->page), 0);
    int shown = MIN(count - state->first_row, state->page);

    char title[64];
    if (shown && shown < count)
        snprintf(title, sizeof title, "%s %d-%d of %d", description->title, state->first_row + 1,
                 state->first_row + shown, count);
    else
        snprintf(title, sizeof title, "%s%s", description->title, count ? "" : ": none");
    struct column_widths widths = choose_widths(description, rows, area.width, state->column);
    draw_headings(canvas, area, description, &widths, state, title, has_focus);
    for (int i = 0; i < shown; i++)
        draw_row(canvas, area.x, area.y + 1 + i, description, &widths,
                 &rows->rows.items[state->first_row + i]);
}
