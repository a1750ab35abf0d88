/*
 * Who woke a thread.
 *
 * A wake-up is recorded in whichever thread was on the CPU. In an interrupt, that thread is only a
 * bystander. The exception is a packet sent over loopback: the kernel delivers it in a soft
 * interrupt within the sender's own call, so there the thread on the CPU is the true waker.
 *
 * To tell the two apart, the sender's socket is matched against the one that the woken thread waits
 * on. A thread in poll or epoll waits on many, so its wake-up is held back until the call returns
 * and says which were ready. A `wait` event settles it too, as the kernel program judged that one
 * at the time.
 */
#include "model/cpu_context.h"
#include "replay/engine.h"

static const struct descriptor *socket_in_use(const struct replay_thread *thread)
{
    const struct open_call *call = &thread->call;
    return call->type && descriptor_is_tcp_or_udp(&call->descriptor) ? &call->descriptor : NULL;
}

/* A sender that is no socket is a process that closes all of its own as it exits. */
static bool may_reach(const struct descriptor *sender, const struct descriptor *receiver)
{
    if (!descriptor_is_tcp_or_udp(receiver))
        return false;
    return descriptor_is_tcp_or_udp(sender) ? descriptor_may_reach(sender, receiver)
                                            : socket_end_is_loopback(&receiver->remote);
}

/* As far as can be told before the thread's call returns. */
static bool may_have_sent(const struct replay_thread *waker, struct replay_thread *thread)
{
    const struct descriptor *sender = socket_in_use(waker), *receiver = socket_in_use(thread);
    thread->sender = sender ? *sender : (struct descriptor){0};
    if (!sender && !waker->has_exited)
        return false;
    if (receiver)
        return may_reach(&thread->sender, receiver);
    if (!thread->call.type)
        return sender;
    enum call_kind kind = thread->call.type->meaning.call_kind;
    return kind == CALL_POLL || (kind == CALL_IDLE && sender);
}

static bool exit_confirms(const struct replay *replay, const struct replay_thread *thread,
                          const struct event *exit)
{
    enum call_kind kind = replay->step.type->meaning.call_kind;
    if (kind != CALL_POLL)
        return kind == CALL_OTHER || kind == CALL_IDLE;
    for (size_t i = 0; i < exit->file_count; i++)
        if (may_reach(&thread->sender, exit->files[i].descriptor))
            return true;
    return !exit->file_count && descriptor_is_tcp_or_udp(&thread->sender);
}

void wakeups_settle(struct replay *replay, struct replay_thread *thread, const struct event *exit)
{
    struct wakeup wakeup = thread->doubtful;
    if (LIKELY(!wakeup.waker))
        return;
    struct replay_thread *held = TAKE(thread->doubtful.waker);
    if (wakeup.cause == WOKEN_BY_PACKET && exit && !exit_confirms(replay, thread, exit))
        wakeup.cause = WOKEN_BY_INTERRUPT;
    if (wakeup.cause == WOKEN_BY_INTERRUPT)
        wakeup.waker = NULL;
    TELL(replay, wakeup, &wakeup);
    thread_release(replay, held);
}

void wakeups_judge(struct replay *replay, const struct replay_step *step)
{
    if (!replay->hooks.wakeup)
        return;
    struct replay_thread *thread = step->object, *waker = step->thread;
    int64_t context = step_number(step, step->type->meaning.context, CONTEXT_UNKNOWN);
    struct wakeup wakeup = {thread, waker, replay->now, WOKEN_BY_THREAD, step_stack(replay, step)};
    wakeups_settle(replay, thread, NULL);
    if (!waker || waker->task.tid <= 0 || waker == thread || context == CONTEXT_IRQ) {
        wakeup.waker = NULL;
        wakeup.cause = WOKEN_BY_INTERRUPT;
    } else if (context == CONTEXT_SOFTIRQ) {
        wakeup.cause = may_have_sent(waker, thread) ? WOKEN_BY_PACKET : WOKEN_BY_INTERRUPT;
        thread->doubtful = wakeup;
        thread_hold(waker);
        return;
    } else if (context != CONTEXT_THREAD &&
               !(waker->call.type && waker->call.type->meaning.call_kind == CALL_FUTEX)) {
        wakeup.cause = WOKEN_UNSURE;
    }
    TELL(replay, wakeup, &wakeup);
}

void wakeups_hear_wait(struct replay *replay, const struct long_wait *wait)
{
    struct replay_thread *thread = wait->thread;
    if (thread->doubtful.waker && thread->doubtful.waker->task.tid == wait->waker.tid) {
        thread->doubtful.cause = WOKEN_BY_PACKET;
        wakeups_settle(replay, thread, NULL);
    }
    struct replay_thread *waker =
        replay->has_switches ? NULL : threads_object(replay, &replay->step);
    if (waker)
        TELL(replay, wakeup, &(struct wakeup){thread, waker, wait->end, WOKEN_BY_THREAD});
}
