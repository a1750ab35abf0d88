#include "output/view/view.h"

#include "base/clock.h"
#include "output/view/encode.h"
#include "output/view/facts.h"

enum {
    /* Base64 adds a third, and the stacks and the paths need room too. */
    CHART_PERCENT = 65,
    STACKS_PERCENT = 10,
    PATHS_PERCENT = 15, /* before compression, which leaves a fifth of them */
    SLOWEST_PATH_PARTS = 2000,
    OTHER_PATH_PARTS = 100,
};

struct view {
    struct view_options options;
    struct collector collector;
    struct timeline *timeline; /* for the critical paths; NULL without slow spans */
};

static void focus_on(struct chart *chart, const struct span_instance *span)
{
    int64_t from = chart_time(chart, span->ts);
    int64_t to = chart_time(chart, span->ts + span->dur);
    int64_t margin = (to - from) / 4;
    chart->focus[chart->focus_count++] =
        (struct chart_focus){from - margin, to + margin, span->task.tid};
}

struct error *view_create(struct input *input, const struct view_options *options,
                          struct view **result)
{
    _Static_assert((int)VIEW_SLOWEST_MAX <= FOCUS_MAX, "each slow span needs a focus");
    CLEANUP(view_destroy_scoped) struct view *view = calloc(1, sizeof *view);
    if (!view)
        return error_no_memory();
    view->options = *options;
    struct chart *chart = &view->collector.chart;
    chart->origin = input_summary(input)->start;
    chart->from = options->from > chart->origin ? chart_time(chart, options->from) : INT64_MIN;
    chart->to = options->to == TIME_NEVER ? INT64_MAX : chart_time(chart, options->to);
    chart->budget = options->size_max / 100 * CHART_PERCENT;
    stack_tree_init(&view->collector.stacks, options->size_max / 100 * STACKS_PERCENT);
    for (size_t i = 0; i < options->slowest_count; i++)
        focus_on(chart, &options->spans[i]);
    if (options->span_count) {
        TRY(timeline_create(input, options->spans, options->span_count, &view->timeline));
        timeline_set_debug_dir(view->timeline, options->debug_dir);
    }
    TRY(collector_attach(&view->collector, input, options->filter));
    *result = TAKE(view);
    return NULL;
}

void view_destroy(struct view *view)
{
    if (view->timeline)
        timeline_destroy(view->timeline);
    collector_deinit(&view->collector);
    free(view);
}

static struct error *put_paths(struct buffer *out, struct view *view)
{
    const struct view_options *options = &view->options;
    struct json json = {out};
    json_open_array(&json, NULL);
    for (size_t i = 0; i < options->span_count; i++) {
        bool is_slowest = i < options->slowest_count;
        if (!is_slowest && out->size > options->size_max / 100 * PATHS_PERCENT)
            break;
        CLEANUP(critical_path_deinit) struct critical_path path = {0};
        TRY(critical_path_find(view->timeline, &options->spans[i], &path));
        facts_put_path(&json, &view->collector, &path,
                       is_slowest ? SLOWEST_PATH_PARTS : OTHER_PATH_PARTS);
    }
    json_close_array(&json);
    return NULL;
}

struct error *view_make_page(struct view *view, struct buffer *page, struct view_outcome *outcome)
{
    struct collector *collector = &view->collector;
    struct chart *chart = &collector->chart;
    AUTO_BUFFER struct buffer paths = {0};
    AUTO_BUFFER struct buffer facts = {0};
    TRY(put_paths(&paths, view));
    do {
        page->size = facts.size = 0;
        chart_sort(chart);
        facts_put(&facts, collector, view->options.title, buffer_text(&paths),
                  view->options.slowest_count);
        encode_page(page, chart, &collector->stacks, buffer_text(&facts));
        *outcome = (struct view_outcome){collector->events, page->size, chart_grain(chart),
                                         chart->left_out};
    } while (page->size > view->options.size_max && chart_shrink(chart));
    bool failed = page->failed || paths.failed || facts.failed || chart->failed ||
                  stack_tree_failed(&collector->stacks);
    return failed ? error_no_memory() : NULL;
}
