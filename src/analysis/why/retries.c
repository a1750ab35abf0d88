/*
 * A wait that ends without what it was for, by a signal, a timeout or a false alarm, is often
 * simply begun again. Whatever ended the first try is then no cause: all tries wait for what ends
 * the last.
 */
#include <stdlib.h>

#include "analysis/why/frames.h"
#include "analysis/why/jvm.h"
#include "analysis/why/timeline.h"

struct timeline_slice *last_wait_in(const struct timeline_thread *thread,
                                    const struct timeline_call *call)
{
    for (size_t i = MIN(FIRST_AFTER(thread->slices, call->time.end - 1) + 1, thread->slices.count);
         i-- > 0;) {
        struct timeline_slice *slice = &thread->slices.items[i];
        if (slice->time.end <= call->time.start)
            break;
        if (slice->state == THREAD_BLOCKED && slice->time.start < call->time.end)
            return slice;
    }
    return NULL;
}

/* Whether a wait that succeeded may yet have been for something else: any child, any news. */
static bool may_be_false_alarm(const struct timeline_call *call, const struct stack *stack)
{
    return call->kind == CALL_CHILD ||
           (call->kind == CALL_FUTEX && stack_futex_use(stack) == FUTEX_IS_CONDITION &&
            !stack_awaits_java_lock(stack));
}

struct attempt {
    struct timeline_call *call;
    /* A short wait has none in the trace, and is given that of the try before or after it. */
    const struct stack *stack;
};

static bool is_retried_by(struct attempt first, struct attempt second)
{
    const struct timeline_call *call = first.call, *later = second.call;
    if (call->name != later->name || call->file != later->file || call->kind == CALL_SLEEP)
        return false;
    bool has_both_stacks = first.stack && second.stack;
    /* PostgreSQL's deadlock timer is such a signal: its handler does some chores, and no more. */
    bool is_back_after_signal = call->ending == ENDED_BY_SIGNAL && call->kind == CALL_POLL &&
                                has_both_stacks && call->is_epoll;
    if (is_back_after_signal ? call->sends != later->sends : call->acts != later->acts)
        return false;
    if (has_both_stacks && stack_place(first.stack) != stack_place(second.stack))
        return false;
    const struct stack *stack = first.stack ?: second.stack;
    if (stack_jvm_wait(stack) == JVM_WAIT_SLEEP)
        return false;
    /* Whatever goes on to the very next word after a timeout is a condition variable too. */
    if (stack_futex_use(stack) == FUTEX_IS_CONDITION || (!stack && call->ending == ENDED_BY_TIMEOUT)
            ? condition_of(call->futex) != condition_of(later->futex)
            : call->futex.address != later->futex.address)
        return false;
    return call->ending != ENDED_WELL || may_be_false_alarm(call, stack);
}

bool link_retries(struct timeline_thread *thread)
{
    if (!thread->shows_calls || !thread->calls.count)
        return true;
    AUTO_FREE struct attempt *attempts = calloc(thread->calls.count, sizeof *attempts);
    if (!attempts)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < thread->calls.count; i++) {
        struct timeline_call *call = &thread->calls.items[i];
        const struct timeline_slice *wait = last_wait_in(thread, call);
        if (!wait)
            continue;
        struct attempt attempt = {call, slice_stack(wait)};
        if (!attempt.stack && count && is_retried_by(attempts[count - 1], attempt))
            attempt.stack = attempts[count - 1].stack;
        attempts[count++] = attempt;
    }
    for (size_t i = count; i-- > 1;) {
        struct attempt *first = &attempts[i - 1], second = attempts[i];
        if (!is_retried_by(*first, second))
            continue;
        first->stack = first->stack ?: second.stack;
        first->call->last_try = second.call->last_try
                                    ?: second.call->ending == ENDED_WELL ? second.call
                                                                         : NULL;
    }
    return true;
}
