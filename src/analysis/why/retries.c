/*
 * A wait that ends without what it was for, by a signal, a timeout or a false alarm, is often
 * simply begun again. Whatever ended the first try is then no cause: all tries wait for what ends
 * the last.
 */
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

static bool is_retried_by(const struct timeline_call *call, const struct timeline_slice *wait,
                          const struct timeline_call *later,
                          const struct timeline_slice *later_wait)
{
    const struct stack *stack = slice_stack(wait), *later_stack = slice_stack(later_wait);
    if (call->name != later->name || call->file != later->file || call->kind == CALL_SLEEP ||
        stack_jvm_wait(stack) == JVM_WAIT_SLEEP)
        return false;
    if (stack && later_stack && stack_place(stack) != stack_place(later_stack))
        return false;
    /* PostgreSQL's deadlock timer is such a signal: its handler does some chores, and no more. */
    bool is_back_after_signal = call->ending == ENDED_BY_SIGNAL && call->kind == CALL_POLL &&
                                stack && later_stack && call->is_epoll;
    if (is_back_after_signal ? call->sends != later->sends : call->acts != later->acts)
        return false;
    if (stack_futex_use(stack) == FUTEX_IS_CONDITION
            ? condition_of(call->futex) != condition_of(later->futex)
            : call->futex.address != later->futex.address)
        return false;
    return call->ending != ENDED_WELL || may_be_false_alarm(call, stack);
}

void link_retries(struct timeline_thread *thread)
{
    const struct timeline_call *later = NULL;
    const struct timeline_slice *later_wait = NULL;
    for (size_t i = thread->calls.count; thread->shows_calls && i-- > 0;) {
        struct timeline_call *call = &thread->calls.items[i];
        const struct timeline_slice *wait = last_wait_in(thread, call);
        if (!wait)
            continue;
        if (later && is_retried_by(call, wait, later, later_wait))
            call->last_try = later->last_try ?: later->ending == ENDED_WELL ? later : NULL;
        later = call;
        later_wait = wait;
    }
}
