/* Says what a wait was for, or that its waker will tell. */
#include "analysis/why/walk.h"
#include "base/text.h"

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

const char *step_file(const struct step *step)
{
    return !step->call ? NULL : step->call->ready ? step->call->ready : step->call->file;
}

enum futex_use step_futex_use(const struct step *step)
{
    const struct stack *stack = step->slice ? step->slice->stack : NULL;
    if (stack_mentions(stack, false,
                       WORDS("mutex_lock", "mutex_timedlock", "mutex_clocklock", "lll_lock_wait",
                             "rwlock", "Mutex::lock")))
        return FUTEX_IS_LOCK;
    if (stack_mentions(stack, false, WORDS("pthread_join", "pthread_clockjoin")))
        return FUTEX_IS_JOIN;
    if (!step->call || !step->call->futex.address)
        return FUTEX_NONE;
    bool is_other = stack_mentions(stack, false, WORDS("cond", "sem_", "barrier", "once"));
    return step->call->futex.is_lock && !is_other ? FUTEX_IS_LOCK : FUTEX_IS_OTHER;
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
        return call->timed_out || (call->kind == CALL_SLEEP && !step->slice->waker) ||
               (starts_with(step_file(step), "anon_inode:[timerfd]") && !step->slice->waker);
    return !step->slice->waker && stack_mentions(step->slice->stack, true, WORDS("do_nanosleep"));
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
           !starts_with(file, "/dev/") && step->slice->waking == WOKEN_BY_INTERRUPT;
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
    bool has_traced_waker = slice->waker && slice->waker->is_traced;
    if (is_timer(step))
        step->state = PATH_TIMER;
    else if (slice->sleep == STATE_STOPPED || slice->sleep == STATE_TRACED)
        step->state = PATH_STOPPED;
    else if (is_fault &&
             !(has_traced_waker && stack_mentions(slice->stack, true, WORDS("userfault"))))
        step->state = PATH_PAGE_FAULT;
    else if (!is_fault && (is_disk(step) || is_short_disk_wait(step)))
        step->state = PATH_DISK;
    else if (has_traced_waker)
        step->follows_waker = true;
    else if (is_network(step))
        step->state = PATH_NETWORK;
    else if (slice->waker && slice->waking != WOKEN_UNSURE)
        step->state = PATH_OUTSIDE;
}

struct step step_of(struct thread *thread, const struct slice *slice)
{
    static const enum path_state states[] = {
        [SLICE_UNKNOWN] = PATH_UNKNOWN,   [SLICE_RUNNING] = PATH_RUNNING,
        [SLICE_RUNNABLE] = PATH_RUNNABLE, [SLICE_BLOCKED] = PATH_BLOCKED,
        [SLICE_LOST] = PATH_LOST,         [SLICE_DEAD] = PATH_UNKNOWN,
    };
    struct step step = {thread, slice, .state = states[slice->state]};
    if (slice->state == SLICE_BLOCKED) {
        step.call = call_during(thread, slice);
        classify_wait(&step);
    }
    return step;
}
