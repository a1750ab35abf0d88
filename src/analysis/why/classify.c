/* Says what a wait was for, or that its waker will tell. */
#include "analysis/why/walk.h"
#include "base/text.h"

const char *step_file(const struct step *step)
{
    return !step->call ? NULL : step->call->ready ? step->call->ready : step->call->file;
}

static enum futex_use futex_use_of(const struct step *step)
{
    enum futex_use use = stack_futex_use(step->slice->stack);
    if (use != FUTEX_NONE || !step->call || !step->call->futex.address)
        return use;
    return step->call->futex.is_lock ? FUTEX_IS_LOCK : FUTEX_IS_OTHER;
}

/* glibc lets new readers pass a waiting writer, which then sleeps on the lock's third word. */
bool step_may_await_readers(const struct step *step)
{
    return step->use == FUTEX_IS_LOCK && step->call && step->call->futex.address % 8 == 0 &&
           stack_mentions(step->slice->stack, false, WORDS("wrlock"));
}

static const struct call *call_during(const struct thread *thread, const struct slice *slice)
{
    size_t index = FIRST_AFTER(thread->calls, slice->time.start);
    const struct call *call = index < thread->calls.count ? &thread->calls.items[index] : NULL;
    return call && call->time.start <= slice->time.start ? call : NULL;
}

static bool is_timer(const struct step *step)
{
    const struct call *call = step->call;
    if (call)
        return call->ending == ENDED_BY_TIMEOUT || call->kind == CALL_SLEEP ||
               (starts_with(step_file(step), "anon_inode:[timerfd]") && !step->waker);
    return !step->waker && stack_mentions(step->slice->stack, true, WORDS("do_nanosleep"));
}

/* Those that wait for anything at all may well be waiting for a signal. */
static bool is_cut_short(const struct step *step)
{
    const struct call *call = step->call;
    return call && call->ending == ENDED_BY_SIGNAL && step->slice->sleep == STATE_SLEEPING &&
           call->kind != CALL_POLL && (call->kind != CALL_IDLE || call->file);
}

static bool is_disk(const struct step *step)
{
    if (stack_mentions(step->slice->stack, true,
                       WORDS("io_schedule", "jbd2_log_wait", "submit_bio_wait", "fsync",
                             "balance_dirty_pages", "wait_on_buffer")))
        return true;
    return step->call && step->call->kind == CALL_SYNC;
}

static bool is_network(const struct step *step)
{
    const char *file = step_file(step);
    return starts_with(file, "tcp:") || starts_with(file, "udp:") ||
           stack_mentions(step->slice->stack, true, WORDS("tcp_", "udp_", "inet_"));
}

/* An uninterruptible sleep on a file that an interrupt ends is one for the device. */
static bool is_short_disk_wait(const struct step *step)
{
    const char *file = step_file(step);
    return step->slice->sleep == STATE_UNINTERRUPTIBLE && starts_with(file, "/") &&
           !starts_with(file, "/dev/") && step->waking == WOKEN_BY_INTERRUPT;
}

/* A short wait has no stack. But outside a system call, only a fault sleeps so deeply. */
static bool is_page_fault(const struct step *step)
{
    const struct slice *slice = step->slice;
    if (slice->stack)
        return stack_mentions(slice->stack, true, WORDS("page_fault", "handle_mm_fault"));
    return step->thread->shows_calls && !step->call && slice->sleep == STATE_UNINTERRUPTIBLE;
}

static void classify_wait(struct step *step)
{
    const struct slice *slice = step->slice;
    bool is_fault = is_page_fault(step);
    bool has_traced_waker = step->waker && step->waker->is_traced && !is_cut_short(step);
    if (slice->sleep == STATE_STOPPED || slice->sleep == STATE_TRACED)
        step->state = PATH_STOPPED;
    else if (is_timer(step))
        step->state = PATH_TIMER;
    else if (is_fault &&
             !(has_traced_waker && stack_mentions(slice->stack, true, WORDS("userfault"))))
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

struct step step_of(struct thread *thread, const struct slice *slice, uint64_t horizon)
{
    static const enum path_state states[] = {
        [SLICE_UNKNOWN] = PATH_UNKNOWN,   [SLICE_RUNNING] = PATH_RUNNING,
        [SLICE_RUNNABLE] = PATH_RUNNABLE, [SLICE_BLOCKED] = PATH_BLOCKED,
        [SLICE_LOST] = PATH_LOST,         [SLICE_DEAD] = PATH_UNKNOWN,
    };
    struct step step = {thread, slice, .state = states[slice->state]};
    if (slice->state != SLICE_BLOCKED)
        return step;
    const struct call *call = step.call = call_during(thread, slice);
    step.is_retried = call && call->last_try && call->last_try->time.start < horizon &&
                      slice->sleep == STATE_SLEEPING;
    if (step.is_retried)
        slice = last_wait_in(thread, step.call = call->last_try);
    step.waker = slice->waker;
    step.waking = slice->waking;
    step.use = futex_use_of(&step);
    classify_wait(&step);
    return step;
}
