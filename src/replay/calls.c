/*
 * Joins the exit of a system call to its entry. Where events may be missing between the two it does
 * not, since the exit could belong to a later call of the same name.
 */
#include "model/call_errors.h"
#include "replay/engine.h"

static void tell(struct replay *replay, const struct system_call *call)
{
    if (call->is_chosen || replay->tells_of_unchosen)
        TELL(replay, call, call);
}

void open_call_abandon(struct replay *replay, struct replay_thread *thread, enum extent extent,
                       uint64_t ts)
{
    struct open_call *entry = &thread->call;
    if (!entry->type)
        return;
    thread->totals.calls += entry->is_chosen;
    tell(replay,
         &(struct system_call){thread, entry->type, extent, entry->start, MAX(entry->start, ts),
                               entry, .is_chosen = entry->is_chosen});
    entry->type = NULL;
}

static bool take_path(struct open_call *call, const struct replay_step *step)
{
    const struct value *path = value_at(step->event, step->type->meaning.path);
    if (!path || !path->length)
        return false;
    call->file.size = 0;
    buffer_append(&call->file, path->data, path->length);
    return true;
}

/* A path argument says more than the folder that it is relative to. A poll has no one file. */
static void note_file(struct open_call *call, const struct replay_step *entry)
{
    const struct event *event = entry->event;
    call->file.size = 0;
    call->descriptor.kind = DESCRIPTOR_UNKNOWN;
    if (take_path(call, entry) || !event->file_count ||
        (entry->type->meaning.call_kind == CALL_POLL && event->file_count > 1))
        return;
    buffer_append(&call->file, event->files->name, event->files->length);
    call->descriptor = *event->files->descriptor;
}

static inline void enter_call(struct replay *replay, struct replay_step *step)
{
    struct replay_thread *thread = step->thread;
    uint64_t ts = step->event->ts;
    if (UNLIKELY(!thread)) {
        tell(replay, &(struct system_call){NULL, step->type, EXTENT_NO_END, ts, ts,
                                           .is_chosen = selection_choose(replay, step)});
        return;
    }
    struct open_call *call = &thread->call;
    bool is_in_progress = step->type->meaning.is_in_progress;
    if (LIKELY(!is_in_progress))
        saw_running(replay, step);
    if (UNLIKELY(call->type))
        open_call_abandon(replay, thread, EXTENT_NO_END, ts);
    call->type = step->type;
    call->start = ts;
    call->stack = step_stack(replay, step);
    if (replay->needs & REPLAY_FILES)
        note_file(call, step);
    if (UNLIKELY(step->type->keeps_arguments))
        selection_keep_arguments(replay, step);
    call->is_chosen = LIKELY(!replay->filter) || selection_choose(replay, step);
    if (!step->type->skips_call_begin)
        replay->hooks.call_begin(replay->context, step, call);
    if (UNLIKELY(is_in_progress || !is_trusted(replay, thread)))
        open_call_abandon(replay, thread, EXTENT_NO_END, ts);
}

static inline void leave_call(struct replay *replay, struct replay_step *step)
{
    struct replay_thread *thread = step->thread;
    const struct event *exit = step->event;
    const struct replay_type *type = step->type;
    struct system_call call = {thread,
                               type,
                               EXTENT_NO_START,
                               exit->ts,
                               exit->ts,
                               NULL,
                               exit,
                               value_at(exit, type->meaning.value),
                               type};
    if (call.result && call_failed(call.result->i)) {
        call.error = (int)-call.result->i;
        call.is_interrupted =
            call.error >= CALL_ERROR_INTERNAL && call_error_describe(call.error).restarts;
    }
    saw_running(replay, step);
    struct open_call *entry = thread && thread->call.type ? &thread->call : NULL;
    if (thread && UNLIKELY(thread->doubtful.waker))
        wakeups_settle(replay, thread, exit);
    if (LIKELY(entry && entry->type->meaning.name_hash == step->type->meaning.name_hash &&
               entry->start <= exit->ts)) {
        call.type = entry->type;
        call.extent = EXTENT_WHOLE;
        call.start = entry->start;
        call.entry = entry;
        /* A path that could not be read at the entry comes with the exit. */
        if (replay->needs & REPLAY_FILES && entry->type->meaning.path >= 0)
            take_path(entry, step);
    } else if (entry) {
        open_call_abandon(replay, thread, EXTENT_NO_END, exit->ts);
    }
    call.is_chosen = LIKELY(!replay->filter) || selection_choose_call(replay, step, call.entry);
    if (!call.entry)
        return tell(replay, &call);
    thread->totals.calls += call.is_chosen;
    tell(replay, &call);
    thread->call.type = NULL;
}

struct error *calls_take_entry(void *type, const struct event *event)
{
    return take_step(type, event, enter_call);
}

struct error *calls_take_exit(void *type, const struct event *event)
{
    return take_step(type, event, leave_call);
}
