/* The system calls in which threads waited, and the releases of the locks that they waited for. */
#include <errno.h>

#include "analysis/why/timeline.h"
#include "base/clock.h"
#include "model/fields.h"

static const struct descriptor no_descriptor;

static struct timeline_file keep_file(struct timeline *timeline, const void *name, size_t length,
                                      const struct descriptor *descriptor)
{
    const void *copy =
        descriptor->kind ? timeline_keep_text(timeline, descriptor, sizeof *descriptor) : NULL;
    return (struct timeline_file){length ? timeline_keep_text(timeline, name, length) : NULL,
                                  copy ?: &no_descriptor};
}

static inline void start_call(struct timeline_thread *thread, const struct replay_type *type,
                              uint64_t start)
{
    thread->call = ((const struct timeline_type *)type->data)->blank_call;
    thread->call.time.start = start;
    thread->call.acts = thread->acts;
    thread->call.sends = thread->sends;
}

void timeline_begin_call(void *context, const struct replay_step *entry, struct open_call *open)
{
    struct timeline *timeline = context;
    const struct timeline_type *type = entry->type->data;
    struct timeline_thread *thread = timeline_thread_of(timeline, entry->thread);
    if (!thread)
        return;
    enum call_kind kind = entry->type->meaning.call_kind;
    thread->shows_calls = timeline->replay.coverage.has_all_calls;
    start_call(thread, entry->type, open->start);
    const struct value *timeout = kind == CALL_POLL ? value_at(entry->event, type->timeout) : NULL;
    if (timeout && timeout->i)
        thread->call.deadline =
            (int32_t)timeout->i < 0 ? TIME_NEVER : open->start + (uint32_t)timeout->i * MILLISECOND;
    if (kind == CALL_FUTEX)
        thread->call.futex = futex_wait_of(entry->event, type->futex);
}

static enum call_ending ending_of(const struct system_call *call)
{
    enum call_kind kind = call->type->meaning.call_kind;
    if (!call->result)
        return ENDED_UNSEEN;
    if (call->error == ETIMEDOUT || call->error == ETIME ||
        (!call->result->i && (kind == CALL_POLL || kind == CALL_SLEEP)))
        return ENDED_BY_TIMEOUT;
    return call->is_interrupted || call->error == EINTR ? ENDED_BY_SIGNAL : ENDED_WELL;
}

void timeline_note_release(struct timeline *timeline, struct timeline_thread *thread,
                           struct timeline_thread *waker, uint64_t ts)
{
    struct timeline_lock *lock =
        map_get_or_allocate(&timeline->locks, lock_key(thread, thread->call.futex), sizeof *lock);
    if (replay_require(&timeline->replay, lock))
        TIMELINE_PUSH(timeline, &lock->releases, (struct lock_release){{ts, ts}, waker, thread});
}

/* What woke it was a signal, and so no release. */
static void retract_release(struct timeline *timeline, const struct timeline_thread *thread)
{
    struct timeline_lock *lock = map_get(&timeline->locks, lock_key(thread, thread->call.futex));
    for (size_t i = lock ? lock->releases.count : 0; i-- > 0;) {
        struct lock_release *release = &lock->releases.items[i];
        if (release->time.end < thread->call.time.start)
            return;
        if (release->woken == thread)
            memmove(release, release + 1, (--lock->releases.count - i) * sizeof *release);
    }
}

static void keep_call(struct timeline *timeline, struct timeline_thread *thread,
                      const struct system_call *ended)
{
    struct timeline_call *call = &thread->call;
    const struct open_call *entry = ended->entry;
    const struct event *exit = ended->exit;
    call->time.end = ended->end;
    call->awaited =
        entry ? keep_file(timeline, entry->file.data, entry->file.size, &entry->descriptor)
              : (struct timeline_file){NULL, &no_descriptor};
    call->file = call->awaited.name;
    if (call->kind == CALL_POLL && exit && exit->file_count == 1 && ended->result &&
        ended->result->i == 1)
        call->awaited =
            keep_file(timeline, exit->files->name, exit->files->length, exit->files->descriptor);
    if (call->kind == CALL_POLL && descriptor_is_socket(call->awaited.descriptor)) {
        thread->polled = thread->polled ?: call->awaited.descriptor;
        thread->polls_several |= !is_same_connection(thread->polled, call->awaited.descriptor);
    }
    if (call->kind == CALL_POLL && !call->deadline &&
        ended->end - call->time.start > MILLISECOND / 2 &&
        (call->ending == ENDED_BY_TIMEOUT || call->awaited.descriptor->kind == DESCRIPTOR_TIMERFD))
        call->deadline = ended->end;
    TIMELINE_PUSH(timeline, &thread->calls, *call);
}

void timeline_end_call(void *context, const struct system_call *ended)
{
    struct timeline *timeline = context;
    const struct timeline_type *type = ended->type->data;
    struct timeline_thread *thread = timeline_thread_of(timeline, ended->thread);
    if (!thread)
        return;
    struct timeline_call *call = &thread->call;
    if (!ended->entry) { /* it was entered before the trace began, or during a loss */
        start_call(thread, ended->type, MIN(MAX(thread->last_call_end, thread->birth), ended->end));
        thread->acts++;
    }
    call->ending = ending_of(ended);
    thread->acts += ended->exit && !type->is_quiet &&
                    (!ended->result || (call->ending == ENDED_WELL && ended->error != EAGAIN));
    thread->sends += ended->entry && descriptor_is_socket(&ended->entry->descriptor);
    if (call->ending == ENDED_BY_SIGNAL && call->futex.address)
        retract_release(timeline, thread);
    bool has_left_cpu = ended->thread->since >= call->time.start;
    /* A loop that is never idle still shows its turns, and tells of its timers. */
    if ((has_left_cpu || (call->is_epoll && timeline->has_requests) ||
         !timeline->replay.has_switches) &&
        timeline_keeps(timeline, call->time.start))
        keep_call(timeline, thread, ended);
    else if (has_left_cpu)
        thread->acts++; /* so that the calls before and after do not pass for neighbours */
    call->name = NULL;
    thread->last_call_end = ended->end;
}

/* Where the call's entry was not recorded, the futex's name is all that is known of it. */
void timeline_name_futex(struct timeline *timeline, struct timeline_thread *thread,
                         const struct long_wait *wait, uint64_t start)
{
    const struct value *name = &wait->lock_name;
    const char *symbol =
        name->length ? timeline_keep_text(timeline, name->data, name->length) : NULL;
    if (thread->call.name) {
        thread->call.symbol = symbol ?: thread->call.symbol;
    } else if ((symbol || wait->lock) && start >= thread->last_call_end) {
        TIMELINE_PUSH(timeline, &thread->calls,
                      (struct timeline_call){{start, wait->end},
                                             "futex",
                                             NULL,
                                             {NULL, &no_descriptor},
                                             symbol,
                                             {wait->lock, .is_lock = wait->lock != 0},
                                             .kind = CALL_FUTEX});
        thread->last_call_end = wait->end;
    }
}
