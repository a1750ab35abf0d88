#include "base/escape.h"
#include "base/units.h"
#include "output/events/text_values.h"
#include "output/profile/profile.h"

enum {
    NAME_WIDTH = 32,
    LINE_WIDTH = 120,
    BAR_WIDTH = 40,
    STACKS_SHOWN = 3,
    STACKS_IN_DETAIL = 20,
    /* A cell of the small histogram is two bins wide, and the first ends at 256 ns. */
    CELL_COUNT = 14,
    FIRST_CELL_BIN = 7,
};

static size_t characters_since(const struct buffer *out, size_t start)
{
    size_t count = 0;
    for (size_t i = start; i < out->size; i++)
        count += (out->data[i] & 0xc0) != 0x80;
    return count;
}

/* What is too long for its column gets a line of its own. */
static void end_name(struct buffer *out, size_t start)
{
    size_t width = characters_since(out, start);
    bool fits = width <= NAME_WIDTH;
    buffer_printf(out, "%s%*s", fits ? "" : "\n", NAME_WIDTH - (fits ? (int)width : 0), "");
}

static void put_small_histogram(struct buffer *out, const uint64_t bins[BIN_COUNT])
{
    static const char *const heights[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    uint64_t cells[CELL_COUNT] = {0}, most = 0;
    int used = 0;
    for (int bin = 0; bin < BIN_COUNT; bin++) {
        int cell = MIN(MAX(bin - FIRST_CELL_BIN, 0) / 2, CELL_COUNT - 1);
        cells[cell] += bins[bin];
        most = MAX(most, cells[cell]);
        used = bins[bin] ? cell + 1 : used;
    }
    PUT_LITERAL(out, "  ");
    for (int cell = 0; cell < used; cell++)
        buffer_append_text(out, heights[cells[cell] ? 1 + cells[cell] * 7 / most : 0]);
}

static void put_histogram(struct buffer *out, const uint64_t bins[BIN_COUNT])
{
    unsigned first = BIN_COUNT, last = 0;
    uint64_t most = 1;
    for (unsigned bin = 0; bin < BIN_COUNT; bin++) {
        first = bins[bin] ? MIN(first, bin) : first;
        last = bins[bin] ? bin : last;
        most = MAX(most, bins[bin]);
    }
    for (unsigned bin = first; bin <= last; bin++) {
        buffer_printf(out, "      %8s to %8s  %10s%s", format_duration(bin_least(bin)).text,
                      format_duration(bin_most(bin)).text, format_count(bins[bin]).text,
                      bins[bin] ? " " : "");
        for (uint64_t done = 0; done * most < bins[bin] * BAR_WIDTH; done++)
            PUT_LITERAL(out, "█");
        put_char(out, '\n');
    }
}

/* Leaf first. The kernel's frames, which are much the same each time, show only if they are all. */
static void put_short_stack(struct buffer *out, const struct stack *stack, size_t line_start)
{
    uint32_t first = 0;
    while (first < stack->count && stack->frames[first].module->kind == MODULE_KERNEL)
        first++;
    first = first < stack->count ? first : 0;
    for (uint32_t i = first; i < stack->count; i++) {
        size_t before = out->size;
        buffer_append_text(out, i > first ? " < " : "  ");
        frame_put_name(out, &stack->frames[i]);
        if (i > first && characters_since(out, line_start) > LINE_WIDTH) {
            out->size = before;
            PUT_LITERAL(out, " < ...");
            break;
        }
    }
}

static void put_stacks(struct buffer *out, const struct latency_row *row, bool detail)
{
    size_t shown = MIN(row->stacks.count, (size_t)(detail ? STACKS_IN_DETAIL : STACKS_SHOWN));
    for (size_t i = 0; i < shown; i++) {
        const struct weighted_stack *weighted = row->stacks.items[i];
        size_t start = out->size;
        buffer_printf(out, "%*.1f%% %10s %9s", NAME_WIDTH - 1,
                      100.0 * (double)weighted->total / (double)MAX(row->durations.total, 1U),
                      format_count(weighted->count).text, format_duration(weighted->total).text);
        if (!detail)
            put_short_stack(out, weighted->stack, start);
        put_char(out, '\n');
        if (detail)
            text_put_stack(out, weighted->stack);
    }
    if (shown < row->stacks.count)
        buffer_printf(out, "%*s  (%s more)\n", NAME_WIDTH + 21, "",
                      format_count(row->stacks.count - shown).text);
}

static void put_row(struct buffer *out, const struct latency_row *row, bool detail)
{
    const struct distribution *durations = &row->durations;
    size_t start = out->size;
    buffer_printf(out, "  %-7s ", latency_kind_names[row->activity->kind]);
    if (row->activity->kind == LATENCY_SERVED || row->activity->kind == LATENCY_MADE)
        buffer_append_text(out, row->activity->kind == LATENCY_SERVED ? "served " : "made ");
    escape_terminal_text(out, row->activity->name);
    end_name(out, start);
    buffer_printf(out, " %10s", format_count(durations->count).text);
    uint64_t bins[BIN_COUNT];
    distribution_bins(durations, bins);
    if (durations->count) {
        const uint64_t figures[] = {
            durations->total,
            durations->total / durations->count,
            durations->shortest,
            distribution_percentile(durations, 50),
            distribution_percentile(durations, 99),
            durations->longest,
        };
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            buffer_printf(out, " %9s", format_duration(figures[i]).text);
        put_small_histogram(out, bins);
    }
    if (row->untimed)
        buffer_printf(out, "  (%s untimed)", format_count(row->untimed).text);
    put_char(out, '\n');
    if (detail)
        put_histogram(out, bins);
    put_stacks(out, row, detail);
}

void latency_text_begin(const struct latency_profile *latency, const char *name, struct buffer *out)
{
    const struct input_summary *summary = latency->summary;
    uint64_t from = MAX(summary->start, latency->table.from);
    uint64_t to = latency->table.to ? MIN(summary->end, latency->table.to) : summary->end;
    escape_terminal_text(out, name);
    buffer_printf(out, ": %s, %s events lost%s\n", format_duration(to - MIN(from, to)).text,
                  format_losses(latency->replay.lost, "no").text,
                  summary->complete ? "" : "; the trace is damaged or cut short");
}

void latency_text_owner(const struct latency_owner *owner, struct latency_style style,
                        struct buffer *out)
{
    buffer_append_text(out, style.colour ? "\n\033[1m" : "\n");
    size_t start = out->size;
    if (owner->task.tid >= 0)
        text_put_task(out, &owner->task);
    else
        escape_terminal_text(out, owner->task.comm[0] ? owner->task.comm : "[unknown]");
    end_name(out, start);
    buffer_printf(out, " %10s %9s %9s %9s %9s %9s %9s    us   ms   s%s\n", "count", "total", "mean",
                  "min", "p50", "p99", "max", style.colour ? "\033[m" : "");
    for (size_t i = 0; i < owner->rows.count; i++)
        put_row(out, owner->rows.items[i], style.detail);
}
