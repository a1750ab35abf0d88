/* Says what a wait was for, or that its waker will tell. */
#include "analysis/why/jvm.h"
#include "analysis/why/walk.h"
#include "base/text.h"

const char *step_file(const struct path_step *step)
{
    return !step->call ? NULL : step->call->awaited.name;
}

const struct descriptor *step_descriptor(const struct path_step *step)
{
    static const struct descriptor none;
    return step->call ? step->call->awaited.descriptor : &none;
}

static enum futex_use futex_use_of(const struct path_step *step)
{
    enum futex_use use = stack_futex_use(slice_stack(step->slice));
    if ((step->slice->wait && step->slice->wait->lock_file) ||
        stack_awaits_java_lock(slice_stack(step->slice)))
        return FUTEX_IS_LOCK;
    if (use != FUTEX_NONE || !step->call || !step->call->futex.address)
        return use;
    return step->call->futex.is_lock ? FUTEX_IS_LOCK : FUTEX_IS_OTHER;
}

/* glibc lets new readers pass a waiting writer, which then sleeps on the lock's third word. */
bool step_may_await_readers(const struct path_step *step)
{
    return step->use == FUTEX_IS_LOCK && step->call && step->call->futex.address % 8 == 0 &&
           stack_mentions(slice_stack(step->slice), false, WORDS("wrlock"));
}

static bool is_timer(const struct path_step *step)
{
    const struct timeline_call *call = step->call;
    if (call)
        return call->ending == ENDED_BY_TIMEOUT || call->kind == CALL_SLEEP ||
               (step_descriptor(step)->kind == DESCRIPTOR_TIMERFD && !step->waker);
    return !step->waker && stack_mentions(slice_stack(step->slice), true, WORDS("do_nanosleep"));
}

/* Those that wait for anything at all may well be waiting for a signal. */
static bool is_cut_short(const struct path_step *step)
{
    const struct timeline_call *call = step->call;
    return call && call->ending == ENDED_BY_SIGNAL && step->slice->sleep == STATE_SLEEPING &&
           call->kind != CALL_POLL && (call->kind != CALL_IDLE || call->file);
}

static bool is_disk(const struct path_step *step)
{
    if (stack_mentions(slice_stack(step->slice), true,
                       WORDS("io_schedule", "jbd2_log_wait", "submit_bio_wait", "fsync",
                             "balance_dirty_pages", "wait_on_buffer")))
        return true;
    return step->slice->is_for_io || (step->call && step->call->kind == CALL_SYNC);
}

static bool is_network(const struct path_step *step)
{
    return descriptor_is_tcp_or_udp(step_descriptor(step)) ||
           stack_mentions(slice_stack(step->slice), true, WORDS("tcp_", "udp_", "inet_"));
}

/* An uninterruptible sleep on a file that an interrupt ends is one for the device. */
static bool is_short_disk_wait(const struct path_step *step)
{
    const char *file = step_file(step);
    return step->slice->sleep == STATE_UNINTERRUPTIBLE && starts_with(file, "/") &&
           !starts_with(file, "/dev/") && step->waking == WOKEN_BY_INTERRUPT;
}

/* A short wait has no stack. But outside a system call, only a fault sleeps so deeply. */
static bool is_page_fault(const struct path_step *step)
{
    const struct timeline_slice *slice = step->slice;
    if (slice_stack(slice))
        return stack_mentions(slice_stack(slice), true, WORDS("page_fault", "handle_mm_fault"));
    return step->thread->shows_calls && !step->call && slice->sleep == STATE_UNINTERRUPTIBLE;
}

static void classify_wait(struct path_step *step)
{
    const struct timeline_slice *slice = step->slice;
    bool is_fault = is_page_fault(step);
    bool has_traced_waker = step->waker && step->waker->is_traced && !is_cut_short(step);
    if (slice->sleep == STATE_STOPPED || slice->sleep == STATE_TRACED)
        step->state = PATH_STOPPED;
    else if (stack_reclaims_memory(slice_stack(slice)))
        step->state = is_fault ? PATH_PAGE_FAULT : PATH_BLOCKED;
    else if (is_timer(step))
        step->state = PATH_TIMER;
    else if (is_fault &&
             !(has_traced_waker && stack_mentions(slice_stack(slice), true, WORDS("userfault"))))
        step->state = PATH_PAGE_FAULT;
    else if (!is_fault && (is_disk(step) || is_short_disk_wait(step)))
        step->state = PATH_DISK;
    else if (has_traced_waker)
        step->follows_waker = true;
    else if (is_network(step))
        step->state = PATH_NETWORK;
    else if (step->waker && step->waking != WOKEN_UNSURE && !is_cut_short(step))
        step->state = PATH_OUTSIDE;
}

struct path_step step_of(const struct path_walk *walk, struct timeline_thread *thread,
                         const struct timeline_slice *slice)
{
    uint64_t horizon = walk->span->ts + walk->span->dur;
    static const enum path_state states[] = {
        [THREAD_UNKNOWN] = PATH_UNKNOWN,
        [THREAD_RUNNING] = PATH_RUNNING,
        [THREAD_RUNNABLE] = PATH_RUNNABLE,
        [THREAD_BLOCKED] = PATH_BLOCKED,
    };
    struct path_step step = {thread, slice,
                             .state = slice->is_lost ? PATH_LOST : states[slice->state]};
    if (slice->state != THREAD_BLOCKED)
        return step;
    const struct timeline_call *call = step.call = call_during(thread, slice);
    step.is_retried = call && call->last_try && call->last_try->time.start < horizon &&
                      slice->sleep == STATE_SLEEPING;
    if (step.is_retried)
        slice = last_wait_in(thread, step.call = call->last_try);
    step.waker = slice->waker;
    step.waking = slice->waking;
    step.use = futex_use_of(&step);
    const struct timeline_wait *wait = step.slice->wait;
    step.names_holder = wait && wait->owner && step.waker &&
                        (wait->lock_file ? step.waker->task->pid == wait->owner->task->pid
                                         : step.waker == wait->owner);
    struct timeline_thread *owner = slice_owner(step.slice);
    classify_wait(&step);
    /* Where no release was seen, the lock's owner is who it waited for. */
    if (owner && !step.follows_waker && step.state != PATH_STOPPED) {
        step.waker = owner;
        step.follows_waker = step.names_holder = true;
    }
    return step;
}
