#include "output/view/facts.h"

#include <stdio.h>

#include "analysis/report/requests.h"
#include "base/escape.h"

enum {
    SHARES_MAX = 8,
};

/* The page shows text as a terminal would, so that nothing in it is invisible. */
static void put_shown(struct json *json, const char *key, const char *text)
{
    AUTO_BUFFER struct buffer safe = {0};
    escape_terminal_text(&safe, text ? text : "");
    json_text(json, key, buffer_text(&safe));
    json->out->failed |= safe.failed;
}

static void open_period(struct json *json, const struct chart *chart, uint64_t ts, uint64_t dur)
{
    json_open_object(json, NULL);
    json_signed(json, "from", chart_time(chart, ts));
    json_signed(json, "to", chart_time(chart, ts + dur));
}

/* Returns how many segments it stands for. */
static size_t put_segment(struct json *json, const struct chart *chart,
                          const struct critical_path *path, size_t first, size_t parts)
{
    const struct path_segment *segments = path->segments.items + first;
    size_t left = path->segments.count - first;
    uint64_t least = path->segments.count > parts ? path->span.dur / parts : 0;
    uint64_t dur = segments->dur;
    size_t count = 1;
    while (count < left && dur < least && segments[count].dur < least)
        dur += segments[count++].dur;
    open_period(json, chart, segments->ts, dur);
    if (count > 1) {
        char state[32];
        snprintf(state, sizeof state, "%zu segments", count);
        json_signed(json, "tid", -1);
        json_text(json, "comm", "summary");
        json_text(json, "state", state);
        json_text(json, "call", "");
    } else {
        json_signed(json, "tid", segments->task.tid);
        json_text(json, "state", path_state_name(segments->state));
        put_shown(json, "comm", segments->task.comm);
        put_shown(json, "call", segments->share ? segments->share->call : NULL);
    }
    json_close_object(json);
    return count;
}

static void put_share(struct json *json, struct collector *collector,
                      const struct path_share *share)
{
    uint32_t node = 0;
    if (share->stack) {
        struct stack stack = *share->stack;
        stack.serial = 0; /* it is a copy, and not the input's own */
        node = stack_tree_add(&collector->stacks, &stack);
    }
    json_open_object(json, NULL);
    json_unsigned(json, "time", share->dur);
    json_text(json, "state", path_state_name(share->state));
    json_unsigned(json, "stack", node);
    json_text(json, "sentence", share->sentence);
    json_close_object(json);
}

void facts_put_path(struct json *json, struct collector *collector,
                    const struct critical_path *path, size_t parts)
{
    const struct span_instance *span = &path->span;
    open_period(json, &collector->chart, span->ts, span->dur);
    json_signed(json, "pid", span->task.pid);
    json_signed(json, "tid", span->task.tid);
    if (span_is_request(span))
        json_text(json, "role",
                  request_role_verb(span->kind == SPAN_IS_MADE ? REQUEST_MADE : REQUEST_SERVED));
    json_unsigned(json, "count", span->count);
    json_unsigned(json, "median", span->median);
    put_shown(json, "name", span->name);
    put_shown(json, "comm", span->task.comm);
    json_open_array(json, "segments");
    for (size_t i = 0; i < path->segments.count;)
        i += put_segment(json, &collector->chart, path, i, parts);
    json_close_array(json);
    json_open_array(json, "shares");
    for (size_t i = 0; i < MIN(path->shares.count, SHARES_MAX); i++) {
        if (i && path->shares.items[i]->dur < span->dur / 100)
            break;
        put_share(json, collector, path->shares.items[i]);
    }
    json_close_array(json);
    json_open_array(json, "notes");
    for (size_t i = 0; i < path->notes.count; i++)
        json_text(json, NULL, path->notes.items[i]);
    json_close_array(json);
    json_close_object(json);
}

void facts_put(struct buffer *out, const struct collector *collector, const char *title,
               const char *paths, size_t slowest_count)
{
    const struct chart *chart = &collector->chart;
    const struct input_summary *summary = collector->summary;
    struct json *json = &(struct json){out};
    json_open_object(json, NULL);
    json_signed(json, "from", MAX(chart->from, 0));
    json_signed(json, "to", MIN(chart->to, chart_time(chart, collector->replay.now)));
    json_unsigned(json, "events", collector->events);
    json_unsigned(json, "lost", collector->lost.events);
    json_unsigned(json, "uncountedLosses", collector->lost.uncounted);
    json_unsigned(json, "grain", chart_grain(chart));
    json_unsigned(json, "leftOut", chart->left_out);
    json_unsigned(json, "folded", chart->folded);
    json_bool(json, "complete", summary->complete);
    json_bool(json, "stacksCut", collector->stacks.is_cut);
    json_unsigned(json, "slowestCount", slowest_count);
    buffer_append_text(json_raw(json, "paths"), paths);
    put_shown(json, "title", title);
    json_open_array(json, "attributes");
    for (size_t i = 0; i < summary->attribute_count; i++) {
        json_open_array(json, NULL);
        put_shown(json, NULL, summary->attributes[i].key);
        put_shown(json, NULL, summary->attributes[i].value);
        json_close_array(json);
    }
    json_close_array(json);
    json_close_object(json);
}
