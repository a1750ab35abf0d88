/*
 * To find a critical path, the second pass keeps what every thread did during the request. For all
 * the requests of a busy server, that would be the whole trace. So the slowest of each name come
 * first and then the longest of all, for as long as the events during them stay within a limit.
 * Requests overlap, so events are counted in blocks, and a block is paid for once.
 */
#include "output/view/request_choice.h"

#include <xxhash.h>

enum {
    REQUESTS_MAX = 5000,
    BLOCK_EVENTS = 1024,
    BLOCKS_MAX = 1024,
};

static int compare_longest_first(const void *left_pointer, const void *right_pointer)
{
    const struct span_instance *left = left_pointer;
    const struct span_instance *right = right_pointer;
    if (left->dur != right->dur)
        return left->dur < right->dur ? 1 : -1;
    return (left->ts > right->ts) - (left->ts < right->ts);
}

static void keep_longest(struct request_choice *choice)
{
    if (choice->longest.count)
        qsort(choice->longest.items, choice->longest.count, sizeof *choice->longest.items,
              compare_longest_first);
    if (choice->longest.count > REQUESTS_MAX) {
        choice->too_short = choice->longest.items[REQUESTS_MAX].dur;
        choice->longest.count = REQUESTS_MAX;
    }
}

static void add_request(void *context, const struct replay_request *request)
{
    struct request_choice *choice = context;
    uint64_t duration = request->end - request->start;
    if (!request->thread || duration <= choice->too_short || request->end < choice->from ||
        request->start > choice->to)
        return;
    struct span_instance span = {
        stack_table_keep_text(&choice->names, request->name.data, request->name.length),
        request->start,
        duration,
        request->thread->task,
        .kind = request->role == REQUEST_MADE ? SPAN_IS_MADE : SPAN_IS_SERVED,
        .is_unanswered = request->extent != EXTENT_WHOLE};
    bool has_host =
        !span.task.host || (span.task.host = stack_table_keep_host(&choice->names, span.task.host));
    replay_require(&choice->replay, span.name && has_host && ARRAY_PUSH(&choice->longest, span));
    if (choice->longest.count == 2 * (size_t)REQUESTS_MAX)
        keep_longest(choice);
}

static struct error *count_event(void *context, const struct replay_step *step)
{
    struct request_choice *choice = context;
    bool has_memory =
        choice->events++ % BLOCK_EVENTS || ARRAY_PUSH(&choice->blocks, step->event->ts);
    return has_memory ? NULL : error_no_memory();
}

struct error *request_choice_attach(struct request_choice *choice, struct input *input,
                                    const struct span_query *query)
{
    choice->from = query->from;
    choice->to = query->to;
    choice->replay = (struct replay){
        {.request = add_request, .event = count_event}, choice, REPLAY_THREADS, 0, query->filter};
    return replay_attach(&choice->replay, input);
}

static size_t block_at(const struct request_choice *choice, uint64_t ts)
{
    size_t low = 0;
    for (size_t high = choice->blocks.count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(choice->blocks.items[middle] <= ts ? &low : &high) = middle;
    }
    return low;
}

/* Marks the blocks of the span, unless more of them are new than there is room for. */
static bool pay_for(const struct request_choice *choice, const struct span_instance *span,
                    bool *is_paid, size_t *room)
{
    size_t first = block_at(choice, span->ts);
    size_t last = block_at(choice, span->ts + span->dur);
    size_t price = 0;
    for (size_t block = first; block <= last && price <= *room; block++)
        price += !is_paid[block];
    if (price > *room)
        return false;
    memset(is_paid + first, true, last + 1 - first);
    *room -= price;
    return true;
}

struct error *request_choice_finish(struct request_choice *choice,
                                    const struct span_instance *results, size_t count,
                                    size_t listed)
{
    CLEANUP(map_deinit) struct map taken = {0};
    AUTO_FREE bool *is_paid = calloc(choice->blocks.count + 1, sizeof *is_paid);
    if (!is_paid)
        return error_no_memory();
    keep_longest(choice);
    size_t room = BLOCKS_MAX;
    for (size_t i = 0; i < count + choice->longest.count; i++) {
        const struct span_instance *span =
            i < count ? &results[i] : &choice->longest.items[i - count];
        uint64_t identity[] = {span->ts, span->dur, (uint64_t)span->task.tid, span->kind};
        uint64_t key = XXH3_64bits(identity, sizeof identity);
        if (i >= listed &&
            (!span_is_request(span) || map_get(&taken, key) ||
             choice->chosen.count == REQUESTS_MAX || !pay_for(choice, span, is_paid, &room)))
            continue;
        if (!map_put(&taken, key, choice) || !ARRAY_PUSH(&choice->chosen, *span))
            return error_no_memory();
    }
    return NULL;
}

void request_choice_deinit(struct request_choice *choice)
{
    replay_deinit(&choice->replay);
    stack_table_deinit(&choice->names);
    free(choice->chosen.items);
    free(choice->longest.items);
    free(choice->blocks.items);
}
