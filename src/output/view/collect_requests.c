/*
 * Requests. They overlap and move between threads, so each process has one track for those that it
 * served and one for those that it made.
 */
#include <xxhash.h>

#include "analysis/report/requests.h"
#include "base/escape.h"
#include "output/view/collector.h"

enum {
    LABEL_SIZE_MAX = 400,
    NAMES_SHARE = 20, /* one part in this many of the budget is for the names of requests */
};

static void put_label(struct buffer *out, const struct replay_request *request)
{
    escape_terminal(out, request->name.data, MIN(request->name.length, (uint32_t)LABEL_SIZE_MAX));
}

/* Requests are summarised by this key, so it has all that the page's table tells apart. */
static uint32_t request_name(struct collector *collector, const struct replay_request *request,
                             bool *has_room)
{
    bool is_unanswered = request->extent != EXTENT_WHOLE;
    uint64_t kind = request->role * 4U + is_unanswered * 2U + request->has_failed;
    uint64_t key = XXH3_64bits_withSeed(request->name.data, request->name.length, kind);
    *has_room = map_get(&collector->request_names, key) ||
                collector->request_names_size < collector->chart.budget / NAMES_SHARE;
    uint32_t *name =
        map_get_or_allocate(&collector->request_names, *has_room ? key : kind, sizeof *name);
    collector->chart.failed |= !name;
    if (!name || *name)
        return name ? *name : 0;
    struct buffer *text = &collector->text;
    if (*has_room)
        put_label(text, request);
    else
        PUT_LITERAL(text, "(others)");
    buffer_printf(text, "\nrequest\t%s", request_role_verb(request->role));
    if (is_unanswered)
        PUT_LITERAL(text, "\nunanswered\tits connection or the trace ended first");
    else if (request->has_failed)
        PUT_LITERAL(text, "\nerror\tfailed");
    collector->request_names_size += text->size;
    return *name = chart_name(&collector->chart, text);
}

static void add_request(void *context, const struct replay_request *request)
{
    struct collector *collector = context;
    const struct event *event = request->event;
    buffer_append_text(&collector->text,
                       request->role == REQUEST_SERVED ? "requests served" : "requests made");
    struct chart_track *track =
        collector_track(collector, TRACK_REQUESTS, event->task ? event->task->pid : -1, -1);
    bool has_room;
    uint32_t name = request_name(collector, request, &has_room);
    struct chart_item *item = chart_add_request(&collector->chart, track, name, request->start,
                                                request->end, request->queued);
    if (!item)
        return;
    if (!has_room)
        put_label(&collector->text, request);
    collector_put_fields(&collector->text, collector->replay.step.type, event);
    if (event->task)
        buffer_printf(&collector->text, "\nended on thread\t%d",
                      host_local_id(event->host, event->task->tid));
    collector_describe(collector, item, event);
}

static void add_throttling(void *context, const struct throttling *throttling)
{
    struct collector *collector = context;
    PUT_LITERAL(&collector->text, "throttled");
    uint32_t name = chart_name(&collector->chart, &collector->text);
    struct chart_item *item =
        chart_add(&collector->chart, collector_thread_track(collector, throttling->thread),
                  LANE_THROTTLING, name, throttling->start, throttling->end);
    if (item && throttling->cgroup.length) {
        PUT_LITERAL(&collector->text, "\nby the CPU quota of\t");
        escape_terminal(&collector->text, throttling->cgroup.data,
                        MIN(throttling->cgroup.length, (uint32_t)LABEL_SIZE_MAX));
    }
    collector_describe(collector, item, NULL);
}

void requests_init(struct collector *collector)
{
    collector->replay.hooks.request = add_request;
    collector->replay.hooks.throttling = add_throttling;
}
