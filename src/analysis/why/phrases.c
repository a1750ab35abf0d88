/* The words for threads, frames, locks and waits, of which sentences are made. */
#include "analysis/why/phrases.h"

#include <inttypes.h>

#include "analysis/why/jvm.h"
#include "base/escape.h"

enum {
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

void describe_named_thread(const struct timeline_name *name, struct buffer *out)
{
    describe_thread(&name->task, name->text, out);
}

void describe_function(const struct frame *frame, struct buffer *out)
{
    const char *name = frame->function;
    buffer_append_text(out, frame_is_doubtful(frame) ? "~" : "");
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

void describe_frame(const struct frame *frame, struct buffer *out)
{
    describe_function(frame, out);
    if (frame->function && !strchr(frame->function, '('))
        buffer_append_text(out, "()");
    if (!frame->file || !frame->line)
        return;
    buffer_append_text(out, frame->flags & FRAME_APPROXIMATE ? " near " : " at ");
    escape_terminal_text(out, basename(frame->file));
    buffer_printf(out, ":%u", frame->line);
}

/* A named caller says more than the address of the frame that it called. */
void describe_place(struct buffer *out, const char *preposition, const struct stack *stack)
{
    const struct frame *own = stack_own_frame(stack), *frame = stack_named_frame(stack) ?: own;
    if (!frame)
        return;
    buffer_printf(out, " %s ", frame == own ? preposition : "under");
    describe_frame(frame, out);
}

const char *describe_futex(struct path_walk *walk, const struct path_step *step)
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
    const char *name = describe_futex(walk, step);
    uint64_t place = is_go ? step->parked->lock : step->call->futex.address;
    if (name || !place)
        return name;
    char address[32];
    snprintf(address, sizeof address, "%#" PRIx64, place);
    return arena_copy_text(&walk->path->arena, address);
}

/* "in fsync(wal.dat)", "waiting on table_lock", or `otherwise`. */
void describe_waiting(struct path_walk *walk, const struct path_step *step, const char *otherwise,
                      struct buffer *out)
{
    const struct timeline_call *call = step->call;
    enum futex_use use = step->use;
    const char *symbol = describe_futex(walk, step);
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

void describe_request(const struct timeline_request *request, struct buffer *out)
{
    escape_terminal_text(out, request->has_name ? request->name : "a reply");
}
