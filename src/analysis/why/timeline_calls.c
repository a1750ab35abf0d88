/* The system calls in which threads waited. */
#include <errno.h>

#include "analysis/why/timeline.h"
#include "analysis/why/wakers.h"
#include "base/clock.h"
#include "model/call_errors.h"
#include "model/fields.h"

static const char *keep_text(struct timeline *timeline, const void *text, size_t length)
{
    const char *copy = length ? stack_store_keep_text(&timeline->pool, text, length) : NULL;
    timeline->has_no_memory |= length && !copy;
    return copy;
}

static bool matters(const struct timeline *timeline, const struct thread *thread, uint64_t end)
{
    uint64_t start = thread->call.time.start;
    return thread->call.name && timeline_keeps(timeline, start) &&
           (!timeline->has_switches || end == TIME_NEVER || thread->last_switch >= start);
}

void timeline_end_call(struct timeline *timeline, struct thread *thread, uint64_t end)
{
    struct call *call = &thread->call;
    if (matters(timeline, thread, end)) {
        call->time.end = end;
        call->file = keep_text(timeline, thread->file.data, thread->file.size);
        TIMELINE_PUSH(timeline, &thread->calls, *call);
    } else if (call->name && thread->last_switch >= call->time.start) {
        thread->acts++; /* so that the calls before and after do not pass for neighbours */
    }
    thread->sender.size = 0;
    call->name = NULL;
    thread->last_call_end = end;
}

/* A path argument says more than the folder that it is relative to. */
static void note_file(struct thread *thread, const struct handler *handler,
                      const struct event *event)
{
    const struct value *path = value_at(event, handler->path);
    thread->file.size = 0;
    if (path)
        buffer_append(&thread->file, path->data, path->length);
    else if (event->file_count && (handler->kind != CALL_POLL || event->file_count == 1))
        buffer_append(&thread->file, event->files[0].name, event->files[0].length);
}

static void on_entry(struct timeline *timeline, const struct handler *handler,
                     const struct event *event)
{
    struct thread *thread = timeline_runner(timeline, event);
    if (!thread)
        return;
    thread->shows_calls = timeline->has_all_calls;
    if (thread->call.name)
        timeline_end_call(timeline, thread, timeline->now);
    thread->call = (struct call){
        {timeline->now, TIME_NEVER}, handler->call, .acts = thread->acts, .kind = handler->kind};
    if (handler->kind == CALL_FUTEX)
        thread->call.futex = futex_wait_of(event, handler->futex);
    note_file(thread, handler, event);
}

static enum ending ending_of(enum call_kind kind, int64_t result)
{
    if (result == -ETIMEDOUT || result == -ETIME ||
        (!result && (kind == CALL_POLL || kind == CALL_SLEEP)))
        return ENDED_BY_TIMEOUT;
    bool restarts = call_failed(result) && result <= -CALL_ERROR_INTERNAL &&
                    call_error_describe((int)-result).restarts;
    return restarts || result == -EINTR ? ENDED_BY_SIGNAL : ENDED_WELL;
}

static void on_return(struct timeline *timeline, const struct handler *handler,
                      const struct event *event)
{
    struct thread *thread = timeline_runner(timeline, event);
    if (!thread)
        return;
    struct call *call = &thread->call;
    if (call->name != handler->call) {
        /* It was entered before the trace began, or during a loss. */
        uint64_t since = call->name ? timeline->now : MAX(thread->last_call_end, thread->birth);
        *call = (struct call){{MIN(since, timeline->now)}, handler->call, .kind = handler->kind};
        call->acts = thread->acts++;
        thread->file.size = 0;
    }
    const struct value *result = value_at(event, handler->result);
    call->ending = result ? ending_of(handler->kind, result->i) : ENDED_UNSEEN;
    thread->acts +=
        !handler->is_quiet && (!result || (call->ending == ENDED_WELL && result->i != -EAGAIN));
    if (call->ending == ENDED_BY_SIGNAL && call->futex.address)
        retract_release(timeline, thread);
    if (matters(timeline, thread, timeline->now)) {
        if (handler->kind == CALL_POLL && result && result->i == 1 && event->file_count == 1)
            call->ready = keep_text(timeline, event->files[0].name, event->files[0].length);
        check_sender(thread, event);
    }
    timeline_end_call(timeline, thread, timeline->now);
}

void timeline_study_call(struct timeline *timeline, const struct event_type *type,
                         struct handler *handler)
{
    bool is_entry = !strncmp(type->name, SYSCALL_ENTRY_PREFIX, strlen(SYSCALL_ENTRY_PREFIX));
    if (!is_entry && strncmp(type->name, SYSCALL_EXIT_PREFIX, strlen(SYSCALL_EXIT_PREFIX)) != 0)
        return;
    const char *name = type->name + strlen(is_entry ? SYSCALL_ENTRY_PREFIX : SYSCALL_EXIT_PREFIX);
    handler->handle = is_entry ? on_entry : on_return;
    handler->call = keep_text(timeline, name, strlen(name));
    handler->kind = call_kind_of(name);
    handler->is_quiet = call_is_quiet(name);
    handler->futex = futex_fields_of(type);
    handler->result = integer_field(type, "ret");
    handler->path = MAX(string_field(type, "filename"), string_field(type, "pathname"));
}
