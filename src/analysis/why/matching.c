/*
 * Tells which requests belong together.
 *
 * A process that serves many requests at once makes others on their behalf, and nothing in the
 * trace says for which. The owner must be in hand for the whole of the request that is made. Where
 * several are, the evidence is, from the strongest:
 *
 * 1. A thread that serves one request alone makes its own.
 * 2. Order. The thread reads this one reply and at once answers its client, or it reads this one
 *    request and at once asks the other server. A batch of either says nothing.
 * 3. Time. One of them fits much more tightly around it than any other.
 * 4. A proxy passes a request on under the same name.
 */
#include "analysis/why/timeline.h"

enum {
    TIGHTER_BY = 4,
    SLICES_READ_MAX = 8,
};

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

struct timeline_request *request_counterpart(const struct request_table *table,
                                             const struct timeline_request *made)
{
    struct timeline_request *best = NULL;
    uint64_t least = UINT64_MAX, length = made->time.end - made->time.start;
    FOR_EACH_REQUEST (served, &table->served, made->time.start, made->time.end) {
        if (!descriptors_are_joined(made->connection, served->connection))
            continue;
        uint64_t misfit = distance(served->time.start, made->time.start) +
                          distance(served->time.end, request_ready_at(made)) +
                          (served->name == made->name ? 0 : 2 * length);
        /* Its forerunner's reply may be read before the call that sent it has returned. */
        if (misfit < least && request_read_at(served) >= made->time.start) {
            least = misfit;
            best = served;
        }
    }
    return best;
}

static bool may_own(const struct timeline_request *served, const struct timeline_request *made)
{
    return served->last->task->pid == made->first->task->pid && !made->is_idle &&
           request_read_at(served) <= made->time.start &&
           served->time.end >= request_ready_at(made) &&
           !descriptors_are_joined(made->connection, served->connection);
}

/* The time between two moments, less what the thread spent waiting for a CPU early in it. */
static uint64_t own_time(const struct timeline_thread *thread, uint64_t from, uint64_t to)
{
    uint64_t time = distance(from, to);
    size_t first = FIRST_AFTER(thread->slices, from);
    for (size_t i = first; i < MIN(first + SLICES_READ_MAX, thread->slices.count); i++) {
        const struct timeline_slice *slice = &thread->slices.items[i];
        if (MAX(slice->time.start, from) >= to)
            break;
        if (slice->state == THREAD_RUNNABLE)
            time -= MIN(slice->time.end, to) - MAX(slice->time.start, from);
    }
    return time;
}

/* A preemption between two replies must not make the first seem the tighter. */
static uint64_t slack_of(const struct timeline_request *served, const struct timeline_request *made)
{
    return own_time(served->first, request_read_at(served), made->time.start) +
           own_time(served->last, made->time.end, served->time.end);
}

/* The dealing that many places from the request's own at that time, or NULL. */
static const struct dealing *neighbour(const struct timeline_thread *thread,
                                       const struct timeline_request *request, uint64_t ts,
                                       int places)
{
    size_t index = FIRST_AFTER(thread->dealings, ts);
    while (index && thread->dealings.items[index - 1].request != request)
        index--;
    index += (size_t)places - 1;
    return index < thread->dealings.count ? &thread->dealings.items[index] : NULL;
}

static bool is_of_kind(const struct dealing *dealing, enum dealing_kind kind)
{
    return dealing && dealing->kind == kind;
}

static struct timeline_request *owner_by_order(const struct timeline_request *made)
{
    uint64_t start = made->time.start, end = made->time.end;
    const struct dealing *after = neighbour(made->last, made, end, 1);
    const struct dealing *before = neighbour(made->first, made, start, -1);
    bool answers = is_of_kind(after, DEALING_REPLIES) && may_own(after->request, made) &&
                   !is_of_kind(neighbour(made->last, made, end, -1), DEALING_GETS_REPLY) &&
                   !is_of_kind(neighbour(made->last, made, end, 2), DEALING_REPLIES);
    bool passes_on = is_of_kind(before, DEALING_READS) && may_own(before->request, made) &&
                     !is_of_kind(neighbour(made->first, made, start, -2), DEALING_READS) &&
                     !is_of_kind(neighbour(made->first, made, start, 1), DEALING_ASKS);
    if (answers && passes_on && after->request != before->request)
        return NULL;
    return answers ? after->request : passes_on ? before->request : NULL;
}

static bool is_alone_with(const struct timeline_request *served,
                          const struct timeline_request *made)
{
    return served->is_alone && served->last == made->first && served->last == made->last;
}

/* Leaves the tightest as `owner`, even where it is only one of several that may be. */
static enum ownership find_owner(const struct request_table *table, struct timeline_request *made)
{
    uint64_t start = made->time.start, least = UINT64_MAX;
    FOR_EACH_REQUEST (served, &table->served, start, start + 1) {
        if (!may_own(served, made))
            continue;
        if (is_alone_with(served, made)) {
            made->owner = served;
            return OWNED_SURELY;
        }
        if (slack_of(served, made) < least) {
            least = slack_of(served, made);
            made->owner = served;
        }
    }
    if (!made->owner)
        return OWNED_BY_OTHER;
    struct timeline_request *by_order = owner_by_order(made), *namesake = NULL;
    if (by_order) {
        made->owner = by_order;
        return OWNED_SURELY;
    }
    size_t rivals = 0, namesakes = 0;
    FOR_EACH_REQUEST (served, &table->served, start, start + 1) {
        if (!may_own(served, made) || slack_of(served, made) > least * TIGHTER_BY)
            continue;
        rivals += served != made->owner;
        namesakes += made->has_name && served->name == made->name;
        namesake = served->name == made->name ? served : namesake;
    }
    if (rivals && namesakes != 1)
        return OWNED_PERHAPS;
    made->owner = rivals ? namesake : made->owner;
    /* What fits loosely may be the process's own business, such as a health check. */
    return least <= made->time.end - start ? OWNED_SURELY : OWNED_LIKELY;
}

static const struct timeline_request *owner_of(const struct request_table *table,
                                               struct timeline_request *made)
{
    if (!made->has_owner)
        made->ownership = find_owner(table, made);
    made->has_owner = true;
    return made->ownership == OWNED_PERHAPS ? NULL : made->owner;
}

enum ownership request_ownership(const struct request_table *table, struct timeline_request *made,
                                 const struct timeline_request *served)
{
    if (!may_own(served, made))
        return OWNED_BY_OTHER;
    if (owner_of(table, made) == served)
        return made->ownership;
    return made->ownership == OWNED_PERHAPS &&
                   slack_of(served, made) <= slack_of(made->owner, made) * TIGHTER_BY
               ? OWNED_PERHAPS
               : OWNED_BY_OTHER;
}

/* The served request of a dealing, if it was in hand for all of that time. */
static const struct timeline_request *in_hand(const struct request_table *table,
                                              const struct timeline_thread *thread, size_t index,
                                              uint64_t from, uint64_t to)
{
    if (index >= thread->dealings.count)
        return NULL;
    struct timeline_request *dealt = thread->dealings.items[index].request;
    const struct timeline_request *served = dealt->is_made ? owner_of(table, dealt) : dealt;
    return served && request_read_at(served) <= from && served->time.end >= to ? served : NULL;
}

const struct timeline_request *request_enclosing(const struct request_table *table,
                                                 const struct timeline_thread *thread,
                                                 uint64_t from, uint64_t to)
{
    size_t next = FIRST_AFTER(thread->dealings, from);
    const struct timeline_request *before = in_hand(table, thread, next - 1, from, to);
    return before == in_hand(table, thread, next, from, to) ? before : NULL;
}

const struct timeline_request *request_worked_for(const struct request_table *table,
                                                  const struct timeline_thread *thread,
                                                  uint64_t from, uint64_t to,
                                                  const struct timeline_request *favourite)
{
    size_t next = FIRST_AFTER(thread->dealings, from);
    const struct timeline_request *before = in_hand(table, thread, next - 1, from, to);
    const struct timeline_request *after = in_hand(table, thread, next, from, to);
    /* Redis runs each command as it reads it, and sends all the replies later. */
    if (before && before->protocol == PROTOCOL_REDIS)
        return before;
    if (!before || !after || before == after)
        return before ?: after;
    /* A loop that polls first has left what it last read, and runs its handlers in their order. */
    for (size_t i = FIRST_AFTER(thread->calls, from);
         i < thread->calls.count && thread->calls.items[i].time.end < from + (to - from) / 2; i++)
        if (thread->calls.items[i].is_epoll)
            return after;
    return before == favourite || after == favourite ? favourite : NULL;
}
