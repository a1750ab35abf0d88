#include <inttypes.h>

#include "base/escape.h"
#include "output/view/facts.h"

enum {
    SHARES_MAX = 8,
    SEGMENT_PARTS = 2000, /* of a longer path, segments under one such part of it are joined */
};

/* The page shows text as a terminal would, so that nothing in it is invisible. */
static void put_shown(struct buffer *out, const char *text)
{
    AUTO_BUFFER struct buffer safe = {0};
    escape_terminal_text(&safe, text ? text : "");
    escape_json_text(out, buffer_text(&safe));
    out->failed |= safe.failed;
}

static void put_period(struct buffer *out, const struct chart *chart, uint64_t ts, uint64_t dur)
{
    buffer_printf(out, "{\"from\":%" PRId64 ",\"to\":%" PRId64, chart_time(chart, ts),
                  chart_time(chart, ts + dur));
}

/* Returns how many segments it stands for. */
static size_t put_segment(struct buffer *out, const struct chart *chart,
                          const struct critical_path *path, size_t first)
{
    const struct path_segment *segments = path->segments.items + first;
    size_t left = path->segments.count - first;
    uint64_t least = path->segments.count > SEGMENT_PARTS ? path->span.dur / SEGMENT_PARTS : 0;
    uint64_t dur = segments->dur;
    size_t count = 1;
    while (count < left && dur < least && segments[count].dur < least)
        dur += segments[count++].dur;
    put_period(out, chart, segments->ts, dur);
    if (count > 1) {
        buffer_printf(out, ",\"tid\":-1,\"comm\":\"summary\",\"state\":\"%zu segments\",", count);
        PUT_LITERAL(out, "\"call\":\"\"}");
        return count;
    }
    buffer_printf(out, ",\"tid\":%d,\"state\":\"%s\",\"comm\":", segments->task.tid,
                  path_state_name(segments->state));
    put_shown(out, segments->task.comm);
    PUT_LITERAL(out, ",\"call\":");
    put_shown(out, segments->share ? segments->share->call : NULL);
    put_char(out, '}');
    return 1;
}

static void put_share(struct buffer *out, struct collector *collector,
                      const struct path_share *share)
{
    uint32_t node = 0;
    if (share->stack) {
        struct stack stack = *share->stack;
        stack.serial = 0; /* it is a copy, and not the input's own */
        node = stack_tree_add(&collector->stacks, &stack);
    }
    buffer_printf(out,
                  "{\"time\":%" PRIu64 ",\"state\":\"%s\",\"stack\":%u,\"sentence\":", share->dur,
                  path_state_name(share->state), node);
    escape_json_text(out, share->sentence);
    put_char(out, '}');
}

static void put_comma_if(struct buffer *out, bool is_due)
{
    if (is_due)
        put_char(out, ',');
}

void facts_put_path(struct buffer *out, struct collector *collector,
                    const struct critical_path *path)
{
    const struct span_instance *span = &path->span;
    put_comma_if(out, out->size);
    put_period(out, &collector->chart, span->ts, span->dur);
    buffer_printf(out, ",\"tid\":%d,\"count\":%" PRIu64 ",\"median\":%" PRIu64 ",\"name\":",
                  span->task.tid, span->count, span->median);
    put_shown(out, span->name);
    PUT_LITERAL(out, ",\"comm\":");
    put_shown(out, span->task.comm);
    PUT_LITERAL(out, ",\"segments\":[");
    for (size_t i = 0; i < path->segments.count;) {
        put_comma_if(out, i);
        i += put_segment(out, &collector->chart, path, i);
    }
    PUT_LITERAL(out, "],\"shares\":[");
    for (size_t i = 0; i < MIN(path->shares.count, SHARES_MAX); i++) {
        if (i && path->shares.items[i]->dur < span->dur / 100)
            break;
        put_comma_if(out, i);
        put_share(out, collector, path->shares.items[i]);
    }
    PUT_LITERAL(out, "],\"notes\":[");
    for (size_t i = 0; i < path->notes.count; i++) {
        put_comma_if(out, i);
        escape_json_text(out, path->notes.items[i]);
    }
    PUT_LITERAL(out, "]}");
}

void facts_put(struct buffer *out, const struct collector *collector, const char *title,
               const char *paths)
{
    const struct chart *chart = &collector->chart;
    const struct input_summary *summary = collector->summary;
    buffer_printf(
        out,
        "{\"from\":%" PRId64 ",\"to\":%" PRId64 ",\"events\":%" PRIu64 ",\"lost\":%" PRIu64
        ",\"uncountedLosses\":%" PRIu64 ",\"grain\":%" PRIu64 ",\"leftOut\":%" PRIu64
        ",\"folded\":%zu,\"complete\":%s,\"stacksCut\":%s,\"slowest\":[%s],\"title\":",
        MAX(chart->from, 0), MIN(chart->to, chart_time(chart, collector->latest)),
        collector->events, collector->lost.events, collector->lost.uncounted, chart_grain(chart),
        chart->left_out, chart->folded, summary->complete ? "true" : "false",
        collector->stacks.is_cut ? "true" : "false", paths);
    put_shown(out, title);
    PUT_LITERAL(out, ",\"attributes\":[");
    for (size_t i = 0; i < summary->attribute_count; i++) {
        put_comma_if(out, i);
        put_char(out, '[');
        put_shown(out, summary->attributes[i].key);
        put_char(out, ',');
        put_shown(out, summary->attributes[i].value);
        put_char(out, ']');
    }
    PUT_LITERAL(out, "]}");
}
