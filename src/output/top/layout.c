#include "output/top/layout.h"

#include <math.h>

#include "base/clock.h"
#include "base/units.h"

enum {
    HEADER_HEIGHT = 2,
    TWO_COLUMNS_WIDTH = 150,
    COLUMN_GAP = 2,
    GAUGE_WIDTH_LEAST = 40, /* with room for its figures */
    SMALL_GAUGE_WIDTH_LEAST = 20,
};

static const char *const help[] = {
    "Tab, Shift-Tab   choose a table",
    "Enter            let it fill the screen, or go back",
    "s or >, S or <   sort it by the next or the previous column",
    "r                reverse the order",
    "Up, Down         scroll it; also Page Up and Page Down",
    "Left, Right      an earlier or a later period",
    "Space            stay on this period, or follow the latest",
    "t                totals since the start, or the latest period",
    "q                quit; a command that weft started is interrupted",
    "",
    "CPUs       | in programs, # in the kernel; traced: by the recorded threads",
    "Requests   those that ended in the period; no reply: the connection ended first",
    "Threads    running on a CPU; runnable but waiting for one; unknown after a loss",
    "Functions  shares of the samples: in its own code, and with what it called",
    "Calls      system calls and spans that ended in the period",
    "Counters   summed over CPUs and processes",
};

static void draw_header(struct canvas *canvas, const struct screen_state *state,
                        const struct top_snapshot *snapshot, const struct screen_facts *facts)
{
    int width = canvas->width;
    int status = canvas_put(canvas, 0, 0, -width, STYLE_STRONG, facts->status);
    canvas_put(canvas, 0, 0, MAX(width - status - 2, 0), STYLE_STRONG, facts->title);

    char text[160];
    double start = (double)snapshot->start / SECOND, end = (double)snapshot->end / SECOND;
    int length = facts->is_total ? sprintf(text, "all %s", format_duration(snapshot->end).text)
                                 : sprintf(text, "%.1f s to %.1f s%s", start, end,
                                           state->showing == SHOW_CHOSEN ? " (held)" : "");
    sprintf(text + length, ", %s events, ", format_count(snapshot->events).text);
    int x = canvas_put(canvas, 0, 1, width, STYLE_PLAIN, text);
    length = sprintf(text, "%s lost", format_losses(snapshot->lost, "none").text);
    if (facts->lost.events != snapshot->lost.events ||
        facts->lost.uncounted != snapshot->lost.uncounted)
        sprintf(text + length, " (%s in all)", format_losses(facts->lost, "none").text);
    canvas_put(canvas, x, 1, width - x, losses_any(facts->lost) ? STYLE_ALARM : STYLE_PLAIN, text);
}

static void draw_keys(struct canvas *canvas)
{
    static const char *const keys[][2] = {
        {"q", "quit"},          {"?", "help"},     {"Tab", "table"},
        {"s", "sort"},          {"Enter", "zoom"}, {"t", "totals"},
        {"Left/Right", "time"}, {"Space", "hold"}, {"r", "reverse"},
    };
    int x = 0, y = canvas->height - 1;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (x + canvas_measure(keys[i][0]) + 1 + canvas_measure(keys[i][1]) > canvas->width)
            break;
        x += canvas_put(canvas, x, y, canvas->width, STYLE_STRONG, keys[i][0]) + 1;
        x += canvas_put(canvas, x, y, canvas->width, STYLE_FAINT, keys[i][1]) + 2;
    }
}

static int columns_of(double share, int width)
{
    return isnan(share) ? 0 : (int)lround(share * width);
}

static void draw_gauge(struct canvas *canvas, struct screen_area area, int name_width,
                       enum cell_style style, const struct top_row *row)
{
    const double *values = row->values;
    bool has_counters = !isnan(values[CPU_BUSY]), has_traced = !isnan(values[CPU_TRACED]);
    char figures[48] = "";
    int length = has_counters ? sprintf(figures, " %3.0f%%", 100 * values[CPU_BUSY]) : 0;
    if (has_traced && (!has_counters || area.width >= GAUGE_WIDTH_LEAST - COLUMN_GAP))
        length += sprintf(figures + length, " %3.0f%% traced", 100 * values[CPU_TRACED]);
    int x = area.x + name_width + 2;
    int width = MAX(area.width - name_width - length - 3, 0);
    int busy = columns_of(values[has_counters ? CPU_BUSY : CPU_TRACED], width);
    int system = MIN(columns_of(values[CPU_SYSTEM], width), busy);
    canvas_put(canvas, area.x, area.y, name_width, style, row->name);
    canvas_fill(canvas, x - 1, area.y, 1, STYLE_FAINT, '[');
    canvas_fill(canvas, x, area.y, busy - system, STYLE_USER, '|');
    canvas_fill(canvas, x + busy - system, area.y, system, STYLE_SYSTEM, '#');
    canvas_fill(canvas, x + width, area.y, 1, STYLE_FAINT, ']');
    canvas_put(canvas, x + width + 1, area.y, length, STYLE_PLAIN, figures);
}

/* Returns the lines used. If there is no room for all the CPUs, it shows the busiest. */
static int draw_gauges(struct canvas *canvas, struct screen_area area,
                       const struct screen_state *state, struct top_snapshot *snapshot)
{
    const struct top_rows *cpus = &snapshot->tables[TOP_CPUS];
    int count = (int)cpus->rows.count, name_width = 0;
    const struct top_row *rows = cpus->rows.items;
    if (!count || area.height < 1 ||
        (isnan(rows->values[CPU_BUSY]) && isnan(rows->values[CPU_TRACED])))
        return 0;
    for (int i = 0; i < count; i++)
        name_width = MAX(name_width, MIN(canvas_measure(rows[i].name), 20));
    int across = MAX(area.width / (GAUGE_WIDTH_LEAST + MAX(name_width - 6, 0)), 1);
    if (across * area.height < count)
        across = MAX(area.width / (SMALL_GAUGE_WIDTH_LEAST + MAX(name_width - 6, 0)), 1);
    across = MIN(across, count);
    int shown = count <= across * area.height ? count : across * area.height - 1;
    snapshot_sort(snapshot, TOP_CPUS, shown < count ? CPU_BUSY : SORT_BY_NAME, false);
    int step = (area.width + COLUMN_GAP) / across;
    bool has_focus = state->is_interactive && state->focus == TOP_CPUS;
    for (int i = 0; i < shown; i++)
        draw_gauge(canvas,
                   (struct screen_area){i % across * step, area.y + i / across, step - COLUMN_GAP},
                   name_width, has_focus ? STYLE_FOCUSED : STYLE_PLAIN, &rows[i]);
    if (shown == count)
        return (count + across - 1) / across;
    char rest[48];
    sprintf(rest, "and %d less busy", count - shown);
    canvas_put(canvas, shown % across * step, area.y + shown / across, step, STYLE_FAINT, rest);
    return area.height;
}

static void draw_table(struct canvas *canvas, struct screen_area area, struct screen_state *state,
                       struct top_snapshot *snapshot, enum top_table table)
{
    table_draw(canvas, area, snapshot, table, &state->tables[table],
               state->is_interactive && state->focus == table);
}

/* Shares out the lines a turn at a time, so that a short table leaves more for the others. */
static void draw_stacked(struct canvas *canvas, struct screen_area area, struct screen_state *state,
                         struct top_snapshot *snapshot, const enum top_table *tables, size_t count)
{
    int heights[TOP_TABLE_COUNT] = {0};
    for (int left = area.height, before = -1; left > 0 && left != before;) {
        before = left;
        for (size_t i = 0; i < count && left; i++) {
            size_t rows = snapshot->tables[tables[i]].rows.count;
            if ((size_t)heights[i] <= rows && snapshot_shows(snapshot, tables[i])) {
                heights[i]++;
                left--;
            }
        }
    }
    for (size_t i = 0; i < count; area.y += heights[i++]) {
        area.height = heights[i];
        draw_table(canvas, area, state, snapshot, tables[i]);
    }
}

static void draw_overview(struct canvas *canvas, struct screen_area area,
                          struct screen_state *state, struct top_snapshot *snapshot)
{
    static const enum top_table all[] = {TOP_REQUESTS, TOP_THREADS,  TOP_FUNCTIONS,
                                         TOP_CALLS,    TOP_COUNTERS, TOP_LOSSES};
    int used = draw_gauges(canvas, (struct screen_area){0, area.y, area.width, area.height / 4},
                           state, snapshot);
    area.y += used;
    area.height -= used;
    if (area.width < TWO_COLUMNS_WIDTH) {
        draw_stacked(canvas, area, state, snapshot, all, COUNT_OF(all));
        return;
    }
    area.width = (area.width - COLUMN_GAP) / 2;
    draw_stacked(canvas, area, state, snapshot, all, 3);
    area.x = area.width + COLUMN_GAP;
    draw_stacked(canvas, area, state, snapshot, all + 3, COUNT_OF(all) - 3);
}

void screen_draw(struct canvas *canvas, struct screen_state *state, struct top_snapshot *snapshot,
                 const struct screen_facts *facts)
{
    struct screen_area body = {0, HEADER_HEIGHT, canvas->width,
                               canvas->height - HEADER_HEIGHT - state->is_interactive};
    draw_header(canvas, state, snapshot, facts);
    if (facts->warning && body.height-- > 0)
        canvas_put(canvas, 0, body.y++, body.width, STYLE_ALARM, facts->warning);
    if (state->is_interactive && body.height >= 0)
        draw_keys(canvas);
    for (int i = 0; state->shows_help && i < MIN((int)COUNT_OF(help), body.height - 1); i++)
        canvas_put(canvas, 1, body.y + 1 + i, body.width, STYLE_PLAIN, help[i]);
    if (state->shows_help)
        return;
    if (state->is_zoomed)
        draw_table(canvas, body, state, snapshot, state->focus);
    else
        draw_overview(canvas, body, state, snapshot);
}
