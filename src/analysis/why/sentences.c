/* Puts a step of a critical path into words. */
#include <inttypes.h>

#include "analysis/why/walk.h"
#include "formats/escape.h"
#include "formats/text_values.h"

enum {
    HOPS_SHOWN = 4,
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

static const struct task *task_of(const struct step *step)
{
    return step->slice ? step->slice->task : step->thread->task;
}

static void describe_frame(const struct frame *frame, struct buffer *out)
{
    text_put_frame_name(out, frame);
    if (frame->function)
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

static const char *name_futex(struct walk *walk, const struct step *step)
{
    if (step->call->symbol)
        return step->call->symbol;
    return lock_names_find(&walk->timeline->lock_names, step->thread->task->pid,
                           step->slice->time.start, step->call->futex.address);
}

const char *describe_lock(struct walk *walk, const struct step *step)
{
    if (!step->call || !step->call->futex.address || step_futex_use(step) != FUTEX_IS_LOCK)
        return NULL;
    const char *name = name_futex(walk, step);
    char address[32];
    snprintf(address, sizeof address, "%#" PRIx64, step->call->futex.address);
    return name ? name : arena_copy_text(&walk->path->arena, address);
}

/* "in fsync(wal.dat)", "waiting on table_lock", or `otherwise`. */
static void put_wait(struct walk *walk, const struct step *step, const char *otherwise,
                     struct buffer *out)
{
    const struct call *call = step->call;
    enum futex_use use = step_futex_use(step);
    const char *symbol = call && call->futex.address ? name_futex(walk, step) : NULL;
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
    } else if (call) {
        const char *file = step_file(step) ? step_file(step) : "";
        buffer_append_text(out, "in ");
        escape_terminal_text(out, call->name);
        buffer_append_text(out, "(");
        escape_terminal_text(out, file[0] == '/' && *basename(file) ? basename(file) : file);
        buffer_append_text(out, ")");
    } else {
        buffer_append_text(out, otherwise);
    }
}

void describe_hops(struct walk *walk, const struct step *step, struct buffer *out)
{
    for (size_t i = 0; i < walk->depth; i++) {
        const struct step *hop = &walk->hops[i];
        if (i + 1 == HOPS_SHOWN && walk->depth > HOPS_SHOWN) {
            i = walk->depth - 1;
            buffer_printf(out, "waiting, through %zu more threads, for ", walk->depth - HOPS_SHOWN);
        } else {
            put_wait(walk, hop, "blocked", out);
            buffer_append_text(out, step_futex_use(hop) != FUTEX_IS_LOCK ? ", waiting for "
                                    : hop->names_holder                  ? ", held by "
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
    if (stack_own_frame(stack) != stack->frames) {
        buffer_append_text(out, stack->frames->module->kind == MODULE_KERNEL ? " in the kernel's "
                                                                             : " in ");
        text_put_frame_name(out, stack->frames);
    }
    put_place(out, stack_own_frame(stack) == stack->frames ? "in" : "from", stack);
}

static void describe_runnable(const struct path_share *share, bool is_certain, struct buffer *out)
{
    const struct task *holder = &share->cpu_holder;
    if (!holder->tid && is_certain) {
        buffer_append_text(out, "being woken on an idle CPU");
        return;
    }
    buffer_append_text(out, "waiting for a CPU");
    if (holder->tid <= 0)
        return;
    buffer_append_text(out, is_certain ? " that " : " that untraced threads had, among them ");
    describe_thread(holder, out);
    if (is_certain)
        buffer_append_text(out, " had");
    if (stack_own_frame(share->cpu_holder_stack))
        buffer_append_text(out, ",");
    put_place(out, "in", share->cpu_holder_stack);
}

static void describe_ending(const struct step *step, struct buffer *out)
{
    const char *file = step_file(step);
    const char *peer = file ? strstr(file, "->") : NULL;
    const struct thread *waker = step->slice->waker;
    if (step->state == PATH_TIMER) {
        bool is_sleep = !step->call || step->call->kind == CALL_SLEEP;
        buffer_append_text(out, is_sleep ? ", asleep on a timer" : ", until a timer ran out");
    } else if (step->state == PATH_DISK) {
        buffer_append_text(out, ", waiting for the disk");
    } else if (step->state == PATH_NETWORK) {
        buffer_append_text(out,
                           peer ? ", waiting for the network peer " : ", waiting for the network");
        escape_terminal_text(out, peer ? peer + 2 : "");
        if (waker && step->slice->waking != WOKEN_UNSURE)
            buffer_append_text(out, ", which is not traced");
    } else if (step->state == PATH_OUTSIDE) {
        buffer_append_text(out, ", waiting for ");
        describe_thread(waker->task, out);
        buffer_append_text(out, ", which is not traced");
    } else if (step->slice->time.end == UINT64_MAX) {
        buffer_append_text(out, ", until the trace ended");
    } else if (step->slice->waking == WOKEN_BY_INTERRUPT) {
        buffer_append_text(out, ", until an interrupt");
    }
}

void describe_share(struct walk *walk, const struct step *step, const struct path_share *share,
                    bool holder_is_certain, struct buffer *out)
{
    switch (step->state) {
    case PATH_RUNNING:
        describe_running(share, out);
        return;
    case PATH_RUNNABLE:
        describe_runnable(share, holder_is_certain, out);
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
        return;
    default:
        put_wait(walk, step, "blocked", out);
        put_place(out, "from", share->stack);
        describe_ending(step, out);
    }
}
