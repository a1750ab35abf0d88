#include "analysis/why/sentences.h"

#include <inttypes.h>

#include "analysis/why/jvm.h"
#include "base/escape.h"
#include "base/text.h"

#define RECLAIM_SHOWN_LEAST 0.05
#define COLLECTION_SHOWN_LEAST 0.05

enum {
    HOPS_SHOWN = 4,
    TEMPLATE_SHOWN = 24, /* the most characters between its brackets */
};

void describe_thread(const struct task *task, const char *name, struct buffer *out)
{
    if (task->host) {
        escape_terminal_text(out, task->host->name);
        buffer_append_text(out, ":");
    }
    escape_terminal_text(out, name && *name ? name : task->comm[0] ? task->comm : "thread");
    buffer_printf(out, " (%d)", host_local_id(task->host, task->tid));
}

static void put_thread(const struct timeline_name *name, struct buffer *out)
{
    describe_thread(&name->task, name->text, out);
}

void describe_function(const struct frame *frame, struct buffer *out)
{
    const char *name = frame->function;
    const char *open = name ? strchr(name, '<') : NULL, *close = name ? strrchr(name, '>') : NULL;
    if (!open || close < open || close - open < TEMPLATE_SHOWN || open == name ||
        strstr(name, "operator<") || strstr(name, "operator>") || strstr(name, "operator->")) {
        frame_put_name(out, frame);
        return;
    }
    escape_terminal(out, name, (size_t)(open - name));
    buffer_append_text(out, "<...");
    escape_terminal_text(out, close);
}

static void describe_frame(const struct frame *frame, struct buffer *out)
{
    describe_function(frame, out);
    if (frame->function && !strchr(frame->function, '('))
        buffer_append_text(out, "()");
    if (!frame->file || !frame->line)
        return;
    buffer_append_text(out, " at ");
    escape_terminal_text(out, basename(frame->file));
    buffer_printf(out, ":%u", frame->line);
}

/* A named caller says more than the address of the frame that it called. */
static void put_place(struct buffer *out, const char *preposition, const struct stack *stack)
{
    const struct frame *own = stack_own_frame(stack), *frame = stack_named_frame(stack) ?: own;
    if (!frame)
        return;
    buffer_printf(out, " %s ", frame == own ? preposition : "under");
    describe_frame(frame, out);
}

static const char *name_futex(struct path_walk *walk, const struct path_step *step)
{
    if (!step->call || (!step->call->symbol && !step->call->futex.address))
        return NULL;
    const char *name = step->call->symbol
                           ?: lock_names_find(&walk->timeline->lock_names, step->thread->task->pid,
                                              step->call->time.start, step->call->futex.address);
    /* A read-write lock is waited on by its third or fourth word. */
    const char *offset = name ? strrchr(name, '+') : NULL;
    if (offset && (!strcmp(offset, "+0x8") || !strcmp(offset, "+0xc")) &&
        stack_mentions(slice_stack(step->slice), false, WORDS("pthread_rwlock")))
        return arena_copy(&walk->path->arena, name, (size_t)(offset - name));
    return name;
}

/* Its futex is the waiter's own, so all that names it is where it is taken. */
static const char *name_java_lock(struct path_walk *walk, const struct stack *stack)
{
    const struct frame *place = stack_java_place(stack);
    AUTO_BUFFER struct buffer name = {0};
    buffer_append_text(&name, stack_jvm_wait(stack) == JVM_WAIT_MONITOR ? "a Java monitor"
                                                                        : "a Java lock");
    if (place && place->file && place->line)
        buffer_printf(&name, " at %s:%u", place->file, place->line);
    return name.failed ? NULL : arena_copy_text(&walk->path->arena, buffer_text(&name));
}

const char *describe_lock(struct path_walk *walk, const struct path_step *step)
{
    if (step->slice && stack_awaits_java_lock(slice_stack(step->slice)))
        return name_java_lock(walk, slice_stack(step->slice));
    if (step->slice && step->slice->wait && step->slice->wait->lock_file)
        return step->slice->wait->lock_file;
    bool is_go = step->parked && goroutine_awaits_mutex(step->parked);
    if (!is_go && (!step->call || step->use != FUTEX_IS_LOCK))
        return NULL;
    const char *name = name_futex(walk, step);
    uint64_t place = is_go ? step->parked->lock : step->call->futex.address;
    if (name || !place)
        return name;
    char address[32];
    snprintf(address, sizeof address, "%#" PRIx64, place);
    return arena_copy_text(&walk->path->arena, address);
}

/* "in fsync(wal.dat)", "waiting on table_lock", or `otherwise`. */
static void put_wait(struct path_walk *walk, const struct path_step *step, const char *otherwise,
                     struct buffer *out)
{
    const struct timeline_call *call = step->call;
    enum futex_use use = step->use;
    const char *symbol = name_futex(walk, step);
    if (step->slice && step->slice->wait && step->slice->wait->lock_file) {
        buffer_append_text(out, "waiting on the lock on ");
        escape_terminal_text(out, step->slice->wait->lock_file);
    } else if (stack_awaits_gil(slice_stack(step->slice))) {
        buffer_append_text(out, "waiting for the GIL");
    } else if (stack_jvm_wait(slice_stack(step->slice)) != JVM_WAIT_NONE) {
        buffer_append_text(out, jvm_wait_words(stack_jvm_wait(slice_stack(step->slice))));
    } else if (use == FUTEX_IS_JOIN) {
        buffer_append_text(out, "in pthread_join()");
    } else if (symbol) {
        /* A condition variable is waited on by a word within it. */
        buffer_append_text(out, "waiting on ");
        escape_terminal(out, symbol, use == FUTEX_IS_LOCK ? strlen(symbol) : strcspn(symbol, "+"));
    } else if (use == FUTEX_IS_LOCK && call && call->futex.address) {
        buffer_printf(out, "waiting on the lock at %#" PRIx64, call->futex.address);
    } else if (use == FUTEX_IS_LOCK) {
        buffer_append_text(out, "waiting on a lock");
    } else if (use == FUTEX_IS_CONDITION || use == FUTEX_IS_SEMAPHORE) {
        buffer_append_text(out, use == FUTEX_IS_CONDITION ? "waiting on a condition variable"
                                                          : "waiting on a semaphore");
    } else if (call) {
        /* An epoll instance's name says nothing that the call's does not. */
        enum descriptor_kind kind = step_descriptor(step)->kind;
        bool is_plain = kind == DESCRIPTOR_EPOLL || (kind == DESCRIPTOR_SIGNALFD && call->is_epoll);
        const char *file = step_file(step) && !is_plain ? step_file(step) : "";
        buffer_append_text(out, "in ");
        escape_terminal_text(out, call->name);
        buffer_append_text(out, "(");
        escape_terminal_text(out, file[0] == '/' && *basename(file) ? basename(file) : file);
        buffer_append_text(out, ")");
    } else {
        const struct stack *stack = slice_stack(step->slice);
        const struct frame *user = stack_user_frame(stack);
        buffer_append_text(out, otherwise);
        if (user && user->function && frame_is_foreign(user)) {
            buffer_append_text(out, " in ");
            describe_function(user, out);
        }
    }
}

static bool stands_for_several(const struct share_story *story, const struct path_step *step)
{
    return story->share->threads > 1 && step->thread == story->step->thread;
}

/* The thread of the hop after that one, or else the step's own, which may stand for several. */
static void put_next_thread(const struct share_story *story, size_t index, struct buffer *out)
{
    const struct path_share *share = story->share;
    const struct path_step *next = index < story->depth ? &story->hops[index] : story->step;
    if (!stands_for_several(story, next)) {
        if (share->threads > 1 && index &&
            next->thread->task->pid != story->hops[0].thread->task->pid)
            escape_terminal_text(out, name_of_step(next)->program);
        else
            put_thread(name_of_step(next), out);
        return;
    }
    buffer_printf(out, story->is_one_process ? "%u threads of " : "%u x ", share->threads);
    escape_terminal_text(out, share->process);
}

static void put_request(const struct timeline_request *request, struct buffer *out)
{
    escape_terminal_text(out, request->has_name ? request->name : "a reply");
}

static void put_goroutine_hop(const struct path_step *hop, struct buffer *out)
{
    buffer_append_text(out, hop->text);
    put_place(out, "from", hop->parked->stack);
    buffer_append_text(out, !goroutine_awaits_mutex(hop->parked) ? ", waiting for "
                            : hop->names_holder                  ? ", held by "
                                                                 : ", behind ");
    if (hop->waker_goroutine)
        buffer_printf(out, "goroutine %" PRIu64, hop->waker_goroutine);
    else
        buffer_append_text(out, "a goroutine");
    /* The line would be that of the release, which is not where it spent the time. */
    const struct frame *frame = stack_named_frame(hop->wakeup->stack);
    if (frame) {
        buffer_append_text(out, " in ");
        describe_frame(&(struct frame){frame->module, .function = frame->function}, out);
    }
    buffer_append_text(out, ", which was ");
}

/* A safepoint is for whatever the JVM's own threads go on to do. */
static bool is_stopped_for_collection(const struct share_story *story, size_t index)
{
    if (stack_jvm_wait(slice_stack(story->hops[index].slice)) != JVM_WAIT_SAFEPOINT)
        return false;
    while (++index < story->depth)
        if (stack_collects_java_garbage(slice_stack(story->hops[index].slice)))
            return true;
    return stack_collects_java_garbage(story->share->stack);
}

static void put_hop(struct path_walk *walk, const struct share_story *story, size_t index,
                    struct buffer *out)
{
    const struct path_step *hop = &story->hops[index];
    const struct path_step *next = index + 1 < story->depth ? hop + 1 : story->step;
    bool is_named = index && hop[-1].hop != HOP_QUEUE && next->thread == hop->thread;
    if (hop->hop == HOP_QUEUE) {
        buffer_append_text(out, hop->request ? "queued behind " : "queued");
        if (hop->request)
            escape_terminal_text(out,
                                 hop->request->has_name ? hop->request->name : "another request");
        buffer_append_text(out, is_named ? ", while that thread" : ", while ");
        if (!is_named)
            put_next_thread(story, index + 1, out);
        buffer_append_text(out, !is_named && stands_for_several(story, next) ? " were " : " was ");
        return;
    }
    if (hop->parked) {
        put_goroutine_hop(hop, out);
        return;
    }
    if (hop->hop == HOP_REQUEST) {
        buffer_append_text(out, "waiting for ");
        put_request(hop->request, out);
        buffer_append_text(out, hop->request->has_name ? " in " : " from ");
        put_next_thread(story, index + 1, out);
        buffer_append_text(out, ", ");
        return;
    }
    put_wait(walk, hop, "blocked", out);
    if (is_stopped_for_collection(story, index))
        buffer_append_text(out, " for a garbage collection");
    /* Where it waited is all that tells one nameless futex from another. */
    bool is_gil = stack_awaits_gil(slice_stack(hop->slice));
    if (is_gil || (hop->use != FUTEX_NONE && hop->use != FUTEX_IS_JOIN && !name_futex(walk, hop)))
        put_place(out, "from", slice_stack(hop->slice));
    if (stack_collects_garbage(slice_stack(hop->slice)))
        buffer_append_text(out, " during a garbage collection");
    /* Only the thread that lets the GIL go wakes those that wait for it. */
    buffer_append_text(out, is_gil                      ? ", held by "
                            : hop->use != FUTEX_IS_LOCK ? ", waiting for "
                            : hop->names_holder         ? ", held by "
                                                        : ", behind ");
    put_next_thread(story, index + 1, out);
    buffer_append_text(out, stands_for_several(story, next) ? ", which were " : ", which was ");
}

static void put_hops(struct path_walk *walk, const struct share_story *story, struct buffer *out)
{
    if (!story->depth && (!story->is_own_thread || story->share->threads > 1) &&
        !story->step->text) {
        buffer_append_text(out, "in ");
        put_next_thread(story, 0, out);
        buffer_append_text(out, ", ");
    }
    for (size_t i = 0; i < story->depth; i++) {
        size_t last = story->depth - 1;
        if (i + 1 < HOPS_SHOWN || story->depth <= HOPS_SHOWN + 1) {
            put_hop(walk, story, i, out);
            continue;
        }
        buffer_printf(out, "waiting, through %zu more threads, for ", last - i);
        put_next_thread(story, (i = last) + 1, out);
        buffer_append_text(out, ", which was ");
    }
}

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
    bool in_kernel = stack->frames[0].module->kind == MODULE_KERNEL;
    bool is_fault = stack_mentions(stack, true, WORDS("page_fault")) &&
                    !stack_mentions(stack, true, WORDS("syscall"));
    if (in_kernel)
        buffer_append_text(out, is_fault ? " in page faults" : " in the kernel");
    if (user == stack_own_frame(stack) || (!user->function && stack_named_frame(stack))) {
        put_place(out, user != stack_own_frame(stack) ? "under" : in_kernel ? "for" : "in", stack);
    } else {
        buffer_append_text(out, in_kernel ? " for " : " in ");
        describe_function(user, out);
        put_place(out, "from", stack);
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
    put_thread(name_of_task(story->step->waker->task), out);
    if (story->holding == HELD_BY_ONE)
        buffer_append_text(out, " had");
    if (stack_own_frame(story->share->cpu_holder_stack))
        buffer_append_text(out, ",");
    put_place(out, "in", story->share->cpu_holder_stack);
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
        put_place(out, "in", member->stack);
        buffer_append_text(out, ", held by ");
    }
}

static void put_signal(const struct path_step *step, struct buffer *out)
{
    buffer_append_text(out, step->waker ? ", until a signal from " : ", until a signal");
    if (step->waker)
        put_thread(name_of_task(step->waker->task), out);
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
        put_thread(name_of_task(waker->task), out);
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
        put_request(next, out);
    } else if (is_sleep(step) && own && frame_language(own)) {
        /* The system call is the runtime's business. */
        buffer_append_text(out, "asleep");
        put_place(out, "in", share->stack);
        return;
    } else {
        put_wait(walk, step, "blocked", out);
        put_place(out, "from", share->stack);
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
        put_request(request, out);
        buffer_append_text(out, ", ");
    }
    buffer_append_text(out, step->text);
    if (step->parked)
        put_place(out, "from", step->parked->stack);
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
    put_hops(walk, story, out);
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
        put_wait(walk, step, "in a state that the trace does not show", out);
        if (step->call)
            buffer_append_text(out, ", on or off a CPU");
        put_place(out, "and was sampled in", share->stack);
        return;
    case PATH_PAGE_FAULT:
        buffer_append_text(out, "waiting on a page fault");
        put_place(out, "in", share->stack);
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
