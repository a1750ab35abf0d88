/* Keeps requests and finds them by time. */
#include "analysis/why/timeline.h"

#include "analysis/why/idle.h"

bool timeline_keep_request(struct timeline *timeline, const struct replay_request *request,
                           struct timeline_request *kept)
{
    *kept = (struct timeline_request){
        {request->start, request->end},
        request->queued,
        timeline_keep_text(timeline, request->name.data, request->name.length),
        (const void *)timeline_keep_text(timeline, request->connection, sizeof(struct descriptor)),
        .protocol = (uint8_t)request->protocol,
        .is_made = request->role == REQUEST_MADE,
        .has_name = request->has_name,
        .has_queued = request->has_queued,
    };
    kept->is_idle = kept->name && request_waits_by_design(request->protocol, kept->name);
    return kept->name && kept->connection;
}

void timeline_list_request(struct timeline *timeline, const struct timeline_request *kept)
{
    request_list *list = kept->is_made ? &timeline->requests.made : &timeline->requests.served;
    TIMELINE_PUSH(timeline, list, *kept);
    timeline->footprint += 2 * sizeof(struct dealing);
}

void timeline_add_request(void *context, const struct replay_request *request)
{
    struct timeline *timeline = context;
    struct timeline_request kept;
    if (!request->thread || !timeline_keeps(timeline, request->start) ||
        !timeline_keep_request(timeline, request, &kept))
        return;
    kept.first = timeline_thread_by_id(timeline, request->first_tid);
    kept.last = timeline_thread_of(timeline, request->thread);
    kept.first = kept.first ?: kept.last;
    if (kept.last)
        timeline_list_request(timeline, &kept);
}

void timeline_add_retransmission(struct timeline *timeline, const struct event *event)
{
    uint64_t ts = timeline->replay.now;
    if (!event->file_count || !timeline_keeps(timeline, ts))
        return;
    const void *connection =
        timeline_keep_text(timeline, event->files->descriptor, sizeof(struct descriptor));
    if (connection)
        TIMELINE_PUSH(timeline, &timeline->requests.retransmissions,
                      (struct retransmission){{ts, ts}, connection});
}

static int compare_requests(const void *left, const void *right)
{
    const struct time_span *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end > b->end) - (a->end < b->end);
}

static int compare_dealings(const void *left, const void *right)
{
    const struct dealing *a = left, *b = right;
    if (a->time.start != b->time.start)
        return a->time.start < b->time.start ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return (a->request > b->request) - (a->request < b->request);
}

static void add_dealing(struct timeline *timeline, struct timeline_thread *thread, uint64_t ts,
                        struct timeline_request *request, enum dealing_kind kind)
{
    replay_require(&timeline->replay,
                   ARRAY_PUSH(&thread->dealings, (struct dealing){{ts, ts}, request, kind}));
}

static void index_list(struct timeline *timeline, request_list *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare_requests);
    for (uint32_t i = 0; i < list->count; i++) {
        struct timeline_request *request = &list->items[i];
        uint32_t place = i;
        while (place && list->items[place - 1].time.end <= request->time.end)
            place = list->items[place - 1].outlasting;
        request->outlasting = place;
        bool is_made = request->is_made;
        add_dealing(timeline, request->first,
                    is_made ? request->time.start : request_read_at(request), request,
                    is_made ? DEALING_ASKS : DEALING_READS);
        add_dealing(timeline, request->last, request->time.end, request,
                    is_made ? DEALING_GETS_REPLY : DEALING_REPLIES);
    }
}

/* The streams of one HTTP/2 connection are as unrelated as two connections are. */
static bool are_for_one_client(const struct timeline_request *a, const struct timeline_request *b)
{
    return a == b ||
           (a && a->protocol != PROTOCOL_HTTP2 && is_same_connection(a->connection, b->connection));
}

static void index_thread(struct timeline_thread *thread)
{
    if (thread->dealings.count)
        qsort(thread->dealings.items, thread->dealings.count, sizeof(struct dealing),
              compare_dealings);
    const struct timeline_request *first = NULL;
    for (size_t i = 0; i < thread->dealings.count && !thread->is_shared; i++) {
        const struct timeline_request *request = thread->dealings.items[i].request;
        if (!request->is_made)
            thread->is_shared = !are_for_one_client((first = first ?: request), request);
    }
}

bool thread_serves_others(const struct timeline_thread *thread,
                          const struct timeline_request *request, uint64_t from, uint64_t to)
{
    for (size_t i = FIRST_AFTER(thread->dealings, from);
         thread->is_shared && i < thread->dealings.count; i++) {
        const struct dealing *dealing = &thread->dealings.items[i];
        if (dealing->time.start >= to)
            break;
        if (!dealing->request->is_made && !are_for_one_client(request, dealing->request))
            return true;
    }
    return false;
}

void timeline_index_requests(struct timeline *timeline)
{
    request_list *served = &timeline->requests.served;
    index_list(timeline, served);
    index_list(timeline, &timeline->requests.made);
    for (size_t i = 0; i < timeline->all_threads.count; i++)
        index_thread(timeline->all_threads.items[i]);
    for (size_t i = 0; i < served->count; i++) {
        struct timeline_request *request = &served->items[i];
        request->is_alone = request->first == request->last &&
                            !thread_serves_others(request->last, request, request_read_at(request),
                                                  request->time.end);
    }
}

struct timeline_request *request_before(const request_list *list,
                                        const struct timeline_request *later, uint64_t from,
                                        uint64_t to)
{
    size_t place = later ? (size_t)(later - list->items)
                         : COUNT_WHILE(list->count, i, list->items[i].time.start < to);
    while (place && list->items[place - 1].time.end <= from)
        place = list->items[place - 1].outlasting;
    return place ? &list->items[place - 1] : NULL;
}

bool is_same_connection(const struct descriptor *a, const struct descriptor *b)
{
    if (a->kind != b->kind || !descriptor_is_socket(a))
        return false;
    if (a->identity && b->identity)
        return a->identity == b->identity;
    return a->local.port && socket_ends_equal(&a->local, &b->local) &&
           socket_ends_equal(&a->remote, &b->remote);
}

uint32_t count_retransmissions(const struct request_table *table,
                               const struct descriptor *connection, uint64_t from, uint64_t to)
{
    uint32_t count = 0;
    for (size_t i = FIRST_AFTER(table->retransmissions, from);
         i < table->retransmissions.count && table->retransmissions.items[i].time.start <= to;
         i++) {
        const struct descriptor *sender = table->retransmissions.items[i].connection;
        count +=
            is_same_connection(sender, connection) || descriptors_are_joined(sender, connection);
    }
    return count;
}

void request_table_deinit(struct request_table *table)
{
    free(table->served.items);
    free(table->made.items);
    free(table->retransmissions.items);
}
