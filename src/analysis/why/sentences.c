/* Puts a step of a critical path into words. */
#include <inttypes.h>

#include "analysis/why/walk.h"
#include "base/escape.h"

enum {
    HOPS_SHOWN = 4,
    TEMPLATE_SHOWN = 24, /* the most characters between its brackets */
};

void describe_thread(const struct task *task, struct buffer *out)
{
    if (task->host) {
        escape_terminal_text(out, task->host->name);
        buffer_append_text(out, ":");
    }
    escape_terminal_text(out, task->comm[0] ? task->comm : "thread");
    buffer_printf(out, " (%d)", host_local_id(task->host, task->tid));
}

static const struct task *task_of(const struct path_step *step)
{
    return step->slice ? step->slice->task : step->thread->task;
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

static void put_place(struct buffer *out, const char *preposition, const struct stack *stack)
{
    const struct frame *frame = stack_own_frame(stack);
    if (!frame)
        return;
    buffer_printf(out, " %s ", preposition);
    describe_frame(frame, out);
}

static const char *name_futex(struct path_walk *walk, const struct path_step *step)
{
    if (!step->call || (!step->call->symbol && !step->call->futex.address))
        return NULL;
    const char *name = step->call->symbol
                           ?: lock_names_find(&walk->timeline->lock_names, step->thread->task->pid,
                                              step->slice->time.start, step->call->futex.address);
    /* A read-write lock is waited on by its third or fourth word. */
    const char *offset = name ? strrchr(name, '+') : NULL;
    if (offset && (!strcmp(offset, "+0x8") || !strcmp(offset, "+0xc")) &&
        stack_mentions(step->slice->stack, false, WORDS("pthread_rwlock")))
        return arena_copy(&walk->path->arena, name, (size_t)(offset - name));
    return name;
}

const char *describe_lock(struct path_walk *walk, const struct path_step *step)
{
    if (!step->call || step->use != FUTEX_IS_LOCK)
        return NULL;
    const char *name = name_futex(walk, step);
    if (name || !step->call->futex.address)
        return name;
    char address[32];
    snprintf(address, sizeof address, "%#" PRIx64, step->call->futex.address);
    return arena_copy_text(&walk->path->arena, address);
}

/* "in fsync(wal.dat)", "waiting on table_lock", or `otherwise`. */
static void put_wait(struct path_walk *walk, const struct path_step *step, const char *otherwise,
                     struct buffer *out)
{
    const struct timeline_call *call = step->call;
    enum futex_use use = step->use;
    const char *symbol = name_futex(walk, step);
    if (use == FUTEX_IS_JOIN) {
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
        const char *file = step_file(step) ? step_file(step) : "";
        buffer_append_text(out, "in ");
        escape_terminal_text(out, call->name);
        buffer_append_text(out, "(");
        escape_terminal_text(out, file[0] == '/' && *basename(file) ? basename(file) : file);
        buffer_append_text(out, ")");
    } else {
        const struct stack *stack = step->slice ? step->slice->stack : NULL;
        const struct frame *user = stack_user_frame(stack);
        buffer_append_text(out, otherwise);
        if (user && user->function && frame_is_foreign(user)) {
            buffer_append_text(out, " in ");
            describe_function(user, out);
        }
    }
}

void describe_hops(struct path_walk *walk, const struct path_step *step, struct buffer *out)
{
    for (size_t i = 0; i < walk->depth; i++) {
        const struct path_step *hop = &walk->hops[i];
        if (i + 1 == HOPS_SHOWN && walk->depth > HOPS_SHOWN + 1) {
            i = walk->depth - 1;
            buffer_printf(out, "waiting, through %zu more threads, for ", walk->depth - HOPS_SHOWN);
        } else {
            put_wait(walk, hop, "blocked", out);
            /* Where it waited is all that tells one nameless futex from another. */
            if (hop->use != FUTEX_NONE && hop->use != FUTEX_IS_JOIN && !name_futex(walk, hop))
                put_place(out, "from", hop->slice->stack);
            buffer_append_text(out, hop->use != FUTEX_IS_LOCK ? ", waiting for "
                                    : hop->names_holder       ? ", held by "
                                                              : ", behind ");
        }
        describe_thread(task_of(i + 1 < walk->depth ? &walk->hops[i + 1] : step), out);
        buffer_append_text(out, ", which was ");
    }
}

static void describe_running(const struct path_share *share, struct buffer *out)
{
    const struct stack *stack = share->stack;
    buffer_append_text(out, "running");
    if (!stack || !stack->count)
        return;
    if (share->hottest[0].samples * 2 < share->samples)
        buffer_append_text(out, ", most often");
    const struct frame *own = stack_own_frame(stack), *user = stack_user_frame(stack);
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
    buffer_append_text(out, in_kernel ? " for " : " in ");
    if (user == own) {
        describe_frame(own, out);
    } else {
        describe_function(user, out);
        put_place(out, "from", stack);
    }
}

static void describe_runnable(const struct path_share *share, enum holding holding,
                              struct buffer *out)
{
    const struct task *holder = &share->cpu_holder;
    if (!holder->tid && holding != HELD_BY_UNTRACED) {
        buffer_append_text(out, "being woken on an idle CPU");
        return;
    }
    buffer_append_text(out, "waiting for a CPU");
    if (holder->tid <= 0)
        return;
    buffer_append_text(out, holding == HELD_BY_ONE ? " that "
                            : holding == HELD_BY_SEVERAL
                                ? " that several threads had, most of all "
                                : " that untraced threads had, among them ");
    describe_thread(holder, out);
    if (holding == HELD_BY_ONE)
        buffer_append_text(out, " had");
    if (stack_own_frame(share->cpu_holder_stack))
        buffer_append_text(out, ",");
    put_place(out, "in", share->cpu_holder_stack);
}

static void put_signal(const struct path_step *step, struct buffer *out)
{
    buffer_append_text(out, step->waker ? ", until a signal from " : ", until a signal");
    if (step->waker)
        describe_thread(step->waker->task, out);
}

static void describe_ending(const struct path_step *step, struct buffer *out)
{
    const struct socket_end *peer = step->call ? &step->call->awaited.descriptor->remote : NULL;
    const struct timeline_thread *waker = step->waker;
    bool is_signalled = step->call && step->call->ending == ENDED_BY_SIGNAL;
    if (step->state == PATH_TIMER) {
        bool is_sleep = !step->call || step->call->kind == CALL_SLEEP;
        buffer_append_text(out, is_sleep ? ", asleep on a timer" : ", until a timer ran out");
    } else if (step->state == PATH_DISK) {
        buffer_append_text(out, ", waiting for the disk");
    } else if (step->state == PATH_NETWORK) {
        buffer_append_text(out, ", waiting for the network");
        if (peer && peer->port)
            buffer_printf(out, " peer %s", format_socket_end(peer).text);
        if (waker && step->waking != WOKEN_UNSURE && !is_signalled)
            buffer_append_text(out, ", which is not traced");
    } else if (step->state == PATH_OUTSIDE) {
        buffer_append_text(out, ", waiting for ");
        describe_thread(waker->task, out);
        buffer_append_text(out, ", which is not traced");
    } else if (step->slice->is_open) {
        buffer_append_text(out, ", until the trace ended");
    } else if (is_signalled) {
        put_signal(step, out);
    } else if (step->waking == WOKEN_BY_INTERRUPT) {
        buffer_append_text(out, ", until an interrupt");
    }
}

void describe_share(struct path_walk *walk, const struct path_step *step,
                    const struct path_share *share, enum holding holding, struct buffer *out)
{
    switch (step->state) {
    case PATH_RUNNING:
        describe_running(share, out);
        return;
    case PATH_RUNNABLE:
        describe_runnable(share, holding, out);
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
        return;
    case PATH_STOPPED:
        buffer_append_text(out, step->slice->sleep == STATE_TRACED ? "stopped by a tracer"
                                                                   : "stopped by a signal");
        if (step->slice->sleep == STATE_STOPPED && step->waker && step->waking != WOKEN_UNSURE)
            put_signal(step, out);
        return;
    default:
        put_wait(walk, step, "blocked", out);
        put_place(out, "from", share->stack);
        describe_ending(step, out);
    }
}
