/* Follows a request into those that were made on its behalf, and those into their servers. */
#include "analysis/why/walk.h"

#define REPLY_IN_TRANSIT "whose reply was on its way from"

static bool are_alike(const struct timeline_request *a, const struct timeline_request *b)
{
    return a->name == b->name && a->has_name &&
           socket_ends_equal(&a->connection->remote, &b->connection->remote);
}

struct candidate {
    struct timeline_request *made;
    enum ownership ownership;
};

typedef ARRAY(struct candidate) candidate_list;

static int compare_candidates(const void *left, const void *right)
{
    const struct timeline_request *a = ((const struct candidate *)left)->made;
    const struct timeline_request *b = ((const struct candidate *)right)->made;
    if (request_ready_at(a) != request_ready_at(b))
        return request_ready_at(a) < request_ready_at(b) ? 1 : -1;
    return (a > b) - (a < b);
}

/* Whether it matters which of the requests that may be this one's is. */
static bool has_unlike_rival(const candidate_list *list, const struct timeline_request *made)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct timeline_request *rival = list->items[i].made;
        if (list->items[i].ownership == OWNED_PERHAPS && rival != made && !are_alike(rival, made) &&
            rival->time.start < made->time.end && rival->time.end > made->time.start)
            return true;
    }
    return false;
}

static bool is_covered_by_own(const candidate_list *list, size_t index)
{
    for (size_t i = index + 1; i < list->count; i++)
        if (list->items[i].ownership != OWNED_PERHAPS)
            return request_ready_at(list->items[i].made) > list->items[index].made->time.start;
    return false;
}

/* The thread worked for the request at `known_at`, and so did the goroutine that it then ran. */
static void walk_handler(struct path_walk *walk, struct timeline_thread *thread, uint64_t known_at,
                         uint64_t from, uint64_t to)
{
    const struct goroutine_run *run = goroutine_at(walk->timeline, thread, known_at);
    if (run)
        walk_goroutine(walk, run, from, to);
    else
        walk_thread(walk, thread, from, to);
}

/* Of several requests that overlap, the one that was answered last held the rest up. */
static void walk_handling(struct path_walk *walk, const struct timeline_request *served,
                          uint64_t from, uint64_t to)
{
    struct request_table *table = &walk->timeline->requests;
    candidate_list list = {0};
    FOR_EACH_REQUEST (made, &table->made, from, served->time.end) {
        struct candidate candidate = {made, request_ownership(table, made, served)};
        walk->has_no_memory |=
            candidate.ownership != OWNED_BY_OTHER && !ARRAY_PUSH(&list, candidate);
    }
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, compare_candidates);
    struct timeline_thread *thread = served->last;
    uint64_t known_at = served->time.end;
    for (size_t i = 0; i < list.count && from < to; i++) {
        struct timeline_request *made = list.items[i].made;
        enum ownership ownership = list.items[i].ownership;
        if (ownership == OWNED_PERHAPS && is_covered_by_own(&list, i))
            continue;
        uint64_t start = MAX(from, MIN(made->time.start, to));
        uint64_t end = MAX(start, MIN(request_ready_at(made), to));
        walk_handler(walk, thread, known_at, end, to);
        WITH_DOUBT (walk, DOUBT_UPSTREAM, ownership != OWNED_SURELY) {
            if (ownership == OWNED_PERHAPS && has_unlike_rival(&list, made))
                shares_add(walk,
                           &(struct path_step){thread, .state = PATH_UNKNOWN,
                                               .text = "waiting for one of several upstream "
                                                       "requests, and the trace cannot tell which"},
                           start, end);
            else
                walk_upstream(walk, made, start, end);
        }
        thread = start < to ? made->first : thread;
        known_at = start < to ? made->time.start : known_at;
        to = start;
    }
    walk_handler(walk, thread, known_at, from, to);
    free(list.items);
}

static void walk_served(struct path_walk *walk, const struct timeline_request *served,
                        uint64_t from, uint64_t to)
{
    const struct timeline_request *outer = walk->served;
    uint64_t read_at = MAX(from, MIN(request_read_at(served), to));
    walk->served = served;
    if (read_at < to)
        walk_handling(walk, served, read_at, to);
    walk_busy(walk, served->first, from, read_at, true);
    walk->served = outer;
}

static void add_transit(struct path_walk *walk, const struct timeline_request *made,
                        const char *text, uint64_t from, uint64_t to)
{
    struct path_step step = {made->last, .state = PATH_NETWORK, .request = made, .text = text};
    shares_add(walk, &step, from, to);
}

/* The sender may have lost its CPU in the very call that sends. */
static void walk_sending(struct path_walk *walk, const struct timeline_request *made, uint64_t from,
                         uint64_t to)
{
    size_t next = FIRST_AFTER(made->first->dealings, made->time.start);
    bool does_more =
        next < made->first->dealings.count && made->first->dealings.items[next].time.start < to;
    uint64_t sent = made->time.start;
    for (const struct timeline_slice *slice;
         !does_more && sent < to && (slice = slice_at(made->first, sent)) &&
         (slice->state == THREAD_RUNNING || slice->state == THREAD_RUNNABLE);)
        sent = slice->time.end;
    sent = MAX(from, MIN(sent, to));
    add_transit(walk, made, "which was on its way to", sent, to);
    walk_slices(walk, made->first, from, sent);
}

/* Without the time at which the reply arrived, only a thread that is blocked is waiting for it. */
static void walk_unread(struct path_walk *walk, const struct timeline_request *made, uint64_t from,
                        uint64_t to)
{
    uint64_t woken = to;
    for (const struct timeline_slice *slice;
         woken > from && (slice = slice_at(made->last, woken - 1)) &&
         (slice->state == THREAD_RUNNING || slice->state == THREAD_RUNNABLE);)
        woken = MAX(from, slice->time.start);
    walk_busy(walk, made->last, woken, to, false);
    add_transit(walk, made, REPLY_IN_TRANSIT, from, woken);
}

/* Whether the thread had more in hand than that request, so that its waits tell nothing of it. */
static bool waits_for_others(const struct timeline_request *made, uint64_t from, uint64_t to)
{
    const struct timeline_thread *thread = made->last;
    size_t index = FIRST_AFTER(thread->dealings, from);
    for (; index < thread->dealings.count && thread->dealings.items[index].time.start < to; index++)
        if (thread->dealings.items[index].request != made)
            return true;
    const struct timeline_slice *slice = slice_at(thread, from + (to - from) / 2);
    const struct timeline_call *call = slice ? call_during(thread, slice) : NULL;
    return call && call->kind == CALL_FUTEX;
}

void walk_upstream(struct path_walk *walk, struct timeline_request *made, uint64_t from,
                   uint64_t to)
{
    if (from >= to)
        return;
    const struct timeline_request *served = request_counterpart(&walk->timeline->requests, made);
    if (!served) {
        if (made->first == made->last && !waits_for_others(made, from, to))
            walk_slices(walk, made->last, from, to);
        else
            add_transit(walk, made, "which was with the untraced server at", from, to);
        return;
    }
    uint64_t end = MAX(from, MIN(served->time.end, to));
    uint64_t start = served->has_queued ? MAX(from, MIN(served->time.start, end)) : from;
    if (made->has_queued)
        add_transit(walk, made, REPLY_IN_TRANSIT, end, to);
    else
        walk_unread(walk, made, end, to);
    if (push_hop(walk, (struct path_step){made->last, .hop = HOP_REQUEST, .request = made,
                                          .served = served})) {
        walk_served(walk, served, start, end);
        walk->depth--;
    } else {
        shares_add(walk, &(struct path_step){made->last, .state = PATH_BLOCKED}, start, end);
    }
    walk_sending(walk, made, from, start);
}

void walk_request(struct path_walk *walk, struct timeline_request *request, uint64_t from,
                  uint64_t to)
{
    if (!request->is_made) {
        walk_served(walk, request, from, to);
        return;
    }
    uint64_t ready_at = MAX(from, MIN(request_ready_at(request), to));
    walk_busy(walk, request->last, ready_at, to, true);
    walk_upstream(walk, request, from, ready_at);
}

struct timeline_request *step_awaited_request(const struct path_walk *walk,
                                              const struct path_step *step)
{
    const struct request_table *table = &walk->timeline->requests;
    const struct descriptor *awaited = step_descriptor(step);
    const struct time_span *time = &step->slice->time;
    /* A poll that found several descriptors ready does not say for which it had waited. */
    bool is_any = step->call && step->call->kind == CALL_POLL && !awaited->kind &&
                  step->call->ending == ENDED_WELL;
    struct timeline_request *found = NULL;
    if (!is_any && !descriptor_is_socket(awaited))
        return NULL;
    FOR_EACH_REQUEST (made, &table->made, time->end - 1, time->start + 1) {
        bool fits = is_any ? made->last == step->thread && made->has_queued &&
                                 request_ready_at(made) <= step->call->time.end
                           : is_same_connection(made->connection, awaited);
        found = fits && (!found || made->time.end <= found->time.end) ? made : found;
    }
    return found && request_counterpart(table, found) ? found : NULL;
}
