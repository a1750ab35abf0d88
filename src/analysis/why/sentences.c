/* The last part of a sentence: what the thread that took the time was doing. */
#include "analysis/why/sentences.h"

#include "analysis/why/jvm.h"
#include "base/escape.h"
#include "base/text.h"

#define RECLAIM_SHOWN_LEAST 0.05
#define COLLECTION_SHOWN_LEAST 0.05

static void describe_running(const struct path_share *share, struct buffer *out)
{
    const struct stack *stack = share->stack;
    buffer_append_text(out, "running");
    if (!stack || !stack->count)
        return;
    if (share->hottest[0].samples * 2 < share->samples && share->common_frame) {
        buffer_append_text(out,
                           share->common_frame == stack_user_frame(stack) ? " in " : " under ");
        describe_frame(share->common_frame, out);
        return;
    }
    if (share->hottest[0].samples * 2 < share->samples)
        buffer_append_text(out, ", most often");
    const struct frame *user = stack_user_frame(stack);
    if (!user) {
        buffer_append_text(out, " in ");
        describe_function(&stack->frames[0], out);
        return;
    }
    bool in_kernel = stack_is_in_kernel(stack);
    bool is_fault = stack_mentions(stack, true, WORDS("page_fault")) &&
                    !stack_mentions(stack, true, WORDS("syscall"));
    if (in_kernel)
        buffer_append_text(out, is_fault ? " in page faults" : " in the kernel");
    if (user == stack_own_frame(stack) || (!user->function && stack_named_frame(stack))) {
        describe_place(out,
                       user != stack_own_frame(stack) ? "under"
                       : in_kernel                    ? "for"
                                                      : "in",
                       stack);
    } else {
        buffer_append_text(out, in_kernel ? " for " : " in ");
        describe_function(user, out);
        describe_place(out, "from", stack);
    }
}

static void describe_runnable(const struct share_story *story, struct buffer *out)
{
    static const char *const phrases[] = {
        [HELD_UNSEEN] = "waiting for a CPU",
        [HELD_BY_NONE] = "being woken on an idle CPU",
        [HELD_BY_ONE] = "waiting for a CPU that ",
        [HELD_MOSTLY_BY_ONE] = "waiting for a CPU that several threads had, most of all ",
        [HELD_BY_NAMESAKES] = "waiting for a CPU that several threads had, mostly ones like ",
        [HELD_BY_MANY] = "waiting for a CPU that many threads shared",
    };
    buffer_append_text(out, phrases[story->holding]);
    if (story->share->cpu_holder.tid <= 0)
        return;
    describe_named_thread(name_of_task(story->step->waker->task), out);
    if (story->holding == HELD_BY_ONE)
        buffer_append_text(out, " had");
    if (stack_own_frame(story->share->cpu_holder_stack))
        buffer_append_text(out, ",");
    describe_place(out, "in", story->share->cpu_holder_stack);
}

static void describe_deadlock(const struct path_share *share, struct buffer *out)
{
    buffer_append_text(out, "in a deadlock: ");
    for (size_t i = 0; i <= share->cycle_length && share->cycle; i++) {
        const struct deadlock_member *member = &share->cycle[i % share->cycle_length];
        describe_thread(&member->task, member->process, out);
        if (i == share->cycle_length)
            break;
        buffer_append_text(out, i ? ", which waits on " : " waits on ");
        buffer_append_text(out, starts_with(member->lock, "0x") ? "the lock at " : "");
        escape_terminal_text(out, member->lock ?: "a lock");
        describe_place(out, "in", member->stack);
        buffer_append_text(out, ", held by ");
    }
}

static void put_signal(const struct path_step *step, struct buffer *out)
{
    buffer_append_text(out, step->waker ? ", until a signal from " : ", until a signal");
    if (step->waker)
        describe_named_thread(name_of_task(step->waker->task), out);
}

static void put_retransmissions(const struct path_share *share, struct buffer *out)
{
    if (share->retransmissions)
        buffer_printf(out, ", with %u TCP retransmission%s", share->retransmissions,
                      share->retransmissions == 1 ? "" : "s");
}

static bool is_sleep(const struct path_step *step)
{
    return step->state == PATH_TIMER &&
           (!step->call || step->call->kind == CALL_SLEEP ||
            stack_jvm_wait(slice_stack(step->slice)) == JVM_WAIT_SLEEP);
}

static void describe_ending(const struct path_step *step, const struct path_share *share,
                            struct buffer *out)
{
    const struct socket_end *peer = &step_descriptor(step)->remote;
    const struct timeline_thread *waker = step->waker;
    bool is_signalled = step->call && step->call->ending == ENDED_BY_SIGNAL;
    if (share->reclaim > 0) {
        buffer_append_text(out, ", waiting for memory to be reclaimed");
    } else if (step->state == PATH_TIMER) {
        buffer_append_text(out, is_sleep(step) ? ", asleep on a timer" : ", until a timer ran out");
    } else if (step->state == PATH_DISK) {
        buffer_append_text(out, ", waiting for the disk");
    } else if (step->state == PATH_NETWORK) {
        buffer_append_text(out, ", waiting for the network");
        if (peer->port)
            buffer_printf(out, " peer %s", format_socket_end(peer).text);
        if (waker && step->waking != WOKEN_UNSURE && !is_signalled)
            buffer_append_text(out, ", which is not traced");
        put_retransmissions(share, out);
    } else if (step->state == PATH_OUTSIDE) {
        buffer_append_text(out, step->names_holder ? ", held by " : ", waiting for ");
        describe_named_thread(name_of_task(waker->task), out);
        buffer_append_text(out, ", which is not traced");
    } else if (step->slice && step->slice->is_open) {
        buffer_append_text(out, ", until the trace ended");
    } else if (is_signalled) {
        put_signal(step, out);
    } else if (step->waking == WOKEN_BY_INTERRUPT) {
        buffer_append_text(out, ", until an interrupt");
    }
}

/* The request that a server's thread was given by the end of its wait, or NULL. */
static const struct timeline_request *request_that_came(const struct path_step *step)
{
    const struct timeline_thread *thread = step->thread;
    size_t next = step->slice ? FIRST_AFTER(thread->dealings, step->slice->time.start) : SIZE_MAX;
    const struct dealing *dealing =
        next < thread->dealings.count ? &thread->dealings.items[next] : NULL;
    return dealing && dealing->kind == DEALING_READS && dealing->request->has_name &&
                   is_same_connection(dealing->request->connection, step_descriptor(step))
               ? dealing->request
               : NULL;
}

static void describe_wait(struct path_walk *walk, const struct path_step *step,
                          const struct path_share *share, struct buffer *out)
{
    const struct timeline_request *next = request_that_came(step);
    const struct frame *own = stack_own_frame(share->stack);
    if (next) {
        buffer_append_text(out, "idle until its client sent ");
        describe_request(next, out);
    } else if (is_sleep(step) && own && frame_language(own)) {
        /* The system call is the runtime's business. */
        buffer_append_text(out, "asleep");
        describe_place(out, "in", share->stack);
        return;
    } else {
        describe_waiting(walk, step, "blocked", out);
        describe_place(out, "from", share->stack);
    }
    if (share->garbage_collection > 0)
        buffer_append_text(out, " during a garbage collection");
    describe_ending(step, share, out);
}

/* For a step that is no one slice of a thread's time. */
static void describe_text(const struct share_story *story, struct buffer *out)
{
    const struct path_step *step = story->step;
    const struct timeline_request *request = step->request;
    if (request) {
        buffer_append_text(out, "waiting for ");
        describe_request(request, out);
        buffer_append_text(out, ", ");
    }
    buffer_append_text(out, step->text);
    if (step->parked)
        describe_place(out, "from", step->parked->stack);
    if (request && request->connection->remote.port)
        buffer_printf(out, " %s", format_socket_end(&request->connection->remote).text);
    else if (request)
        buffer_append_text(out, " the other end of a Unix socket");
    put_retransmissions(story->share, out);
}

void describe_share(struct path_walk *walk, const struct share_story *story, struct buffer *out)
{
    const struct path_step *step = story->step;
    const struct path_share *share = story->share;
    describe_hops(walk, story, out);
    if (step->text) {
        describe_text(story, out);
        return;
    }
    switch (step->state) {
    case PATH_RUNNING:
        describe_running(share, out);
        if (share->reclaim >= RECLAIM_SHOWN_LEAST)
            buffer_printf(out, ", %.0f%% of it to reclaim memory", share->reclaim * 100);
        if (share->garbage_collection >= COLLECTION_SHOWN_LEAST)
            buffer_printf(out, ", %.0f%% of it in garbage collection",
                          share->garbage_collection * 100);
        return;
    case PATH_RUNNABLE:
        describe_runnable(story, out);
        return;
    case PATH_THROTTLED:
        buffer_append_text(out, step->cgroup ? "throttled by the CPU quota of the cgroup "
                                             : "throttled by its cgroup's CPU quota");
        escape_terminal_text(out, step->cgroup ?: "");
        return;
    case PATH_DEADLOCK:
        describe_deadlock(share, out);
        return;
    case PATH_LOST:
        buffer_append_text(out, "out of sight: events were lost");
        return;
    case PATH_UNKNOWN:
        describe_waiting(walk, step, "in a state that the trace does not show", out);
        if (step->call)
            buffer_append_text(out, ", on or off a CPU");
        describe_place(out, "and was sampled in", share->stack);
        return;
    case PATH_PAGE_FAULT:
        buffer_append_text(out, "waiting on a page fault");
        describe_place(out, "in", share->stack);
        buffer_append_text(out, share->reclaim > 0 ? ", while memory was reclaimed" : "");
        return;
    case PATH_STOPPED:
        buffer_append_text(out, step->slice->sleep == STATE_TRACED ? "stopped by a tracer"
                                                                   : "stopped by a signal");
        if (step->slice->sleep == STATE_STOPPED && step->waker && step->waking != WOKEN_UNSURE)
            put_signal(step, out);
        return;
    default:
        describe_wait(walk, step, share, out);
    }
}
