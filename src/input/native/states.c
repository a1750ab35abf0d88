/* What sched_switch's prev_state means in each release of Linux. */
#include "input/native/adapter.h"

enum {
    REPORTED_IDLE = 0x80,
    REPORTED_PREEMPTED = 0x100,
};

/*
 * The four low bits have never changed. Linux 4.14 moved the rest, and began to report one bit for
 * each state; LTTng went on giving the task's own word for some releases more.
 */
static enum task_state from_bits(struct native *native, uint64_t bits, bool has_exited)
{
    bool is_new = native->kernel >= KERNEL_RELEASE(4, 14);
    native->has_raw_states |= bits > REPORTED_PREEMPTED;
    if (bits == STATE_BLOCKED) /* only Weft's own export has that */
        return STATE_BLOCKED;
    if (bits & STATE_TRACED)
        return STATE_TRACED;
    if (bits & STATE_STOPPED)
        return STATE_STOPPED;
    if (bits & STATE_SLEEPING)
        return STATE_SLEEPING;
    if (bits & STATE_UNINTERRUPTIBLE)
        return bits & 0x400 ? STATE_IDLE : STATE_UNINTERRUPTIBLE;
    if (bits & 0x30 || (bits & 0xc0 && has_exited))
        return STATE_DEAD;
    if (bits & 0x40)
        return is_new ? STATE_SLEEPING : STATE_DEAD;
    if (bits & REPORTED_IDLE)
        return native->has_raw_states ? STATE_DEAD : STATE_IDLE;
    bool is_parked = bits == 0x200 && !is_new && native->kernel >= KERNEL_RELEASE(3, 9);
    return is_parked ? STATE_SLEEPING : STATE_RUNNABLE; /* any other bit marks a preemption */
}

/*
 * From 4.14 to 4.19 the tracepoint was wrong in two ways: it gave the state's number in place of
 * its bit, and then the next higher bit. Vendors took the mends at different times, so only the
 * values tell which it is. The idle task is always runnable.
 */
static void learn_coding(struct native *native, uint64_t bits, bool is_idle_task)
{
    bool is_4_14 = native->kernel == KERNEL_RELEASE(4, 14);
    if (is_idle_task && bits == 1)
        native->state_coding = CODING_NEXT_BIT;
    else if (is_4_14 && (bits == 0x1000 || (bits < 8 && bits & (bits - 1))))
        native->state_coding = CODING_NUMBER;
    else if (!bits && (!is_4_14 || native->state_coding == CODING_UNKNOWN))
        native->state_coding = is_4_14 ? CODING_BIT_OR_NUMBER : CODING_BIT;
    else if (bits > 8 && native->state_coding == CODING_BIT_OR_NUMBER)
        native->state_coding = CODING_BIT;
}

struct value native_state(struct native *native, const struct native_route *route,
                          struct value state, struct value tid)
{
    static const struct value unknown = {.state = VALUE_UNKNOWN};
    if (!value_exists(&state))
        return unknown;
    uint64_t bits = state.u;
    const struct native_thread *thread = map_get(&native->threads, tid.u);
    bool has_exited = thread && thread->has_exited;
    bool is_suspect =
        native->kernel >= KERNEL_RELEASE(4, 14) && native->kernel <= KERNEL_RELEASE(4, 19);
    if (!route->is_ftrace || (!is_suspect && native->kernel))
        return value_signed(from_bits(native, bits, has_exited));
    learn_coding(native, bits, value_exists(&tid) && !tid.u);
    switch (native->state_coding) {
    case CODING_NEXT_BIT: /* in which an idle worker has the mark of a preemption */
        return bits == REPORTED_PREEMPTED ? unknown
                                          : value_signed(from_bits(native, bits >> 1, has_exited));
    case CODING_NUMBER:
        bits = bits && bits <= 8 ? 1U << (bits - 1) : 0;
        break;
    case CODING_UNKNOWN:
        /* A recording of some threads never shows the idle task, and is taken at its word. */
        if (!is_suspect || native->follows_some || (bits > 8 && bits != REPORTED_PREEMPTED))
            break;
        return bits == 1 || bits > 8 ? unknown : value_signed(STATE_BLOCKED);
    case CODING_BIT_OR_NUMBER:
        if (bits == 4 || bits == 8)
            return value_signed(STATE_BLOCKED);
        break;
    case CODING_BIT:
        break;
    }
    return value_signed(from_bits(native, bits, has_exited));
}
