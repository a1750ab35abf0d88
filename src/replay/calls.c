#include "replay/calls.h"

#include <xxhash.h>

#include "model/fields.h"

struct call_type call_type_describe(const struct event_type *type)
{
    static const struct {
        const char *name; /* only the start of it, for entries and exits */
        enum call_role role;
        const char *field;
    } roles[] = {
        {SYSCALL_ENTRY_PREFIX, CALL_ENTRY, ""},
        {SYSCALL_EXIT_PREFIX, CALL_EXIT, "ret"},
        {EVENT_LOST, CALL_LOSS, "duration"},
        {"sched_process_fork", CALL_THREAD_START, "child_tid"},
        {"sched_process_exec", CALL_THREAD_EXEC, "old_tid"},
        {"sched_process_exit", CALL_THREAD_END, "tid"},
    };
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        size_t length = strlen(roles[i].name);
        if (strncmp(type->name, roles[i].name, length) != 0)
            continue;
        const char *rest = type->name + length;
        if (roles[i].role < CALL_LOSS || !*rest)
            return (struct call_type){roles[i].role, rest, XXH64(rest, strlen(rest), 0),
                                      integer_field(type, roles[i].field)};
    }
    return (struct call_type){.role = CALL_UNRELATED, .field = -1};
}

struct call *calls_enter(struct calls *calls, const struct call_type *type,
                         const struct event *event)
{
    uint64_t tid = calls_key(event, event->task->tid);
    struct call *call = map_get(&calls->threads, tid);
    if (UNLIKELY(!call) && !(call = map_get_or_allocate(&calls->threads, tid, sizeof *call)))
        return NULL;
    call->ts = event->ts;
    call->name_hash = type->name_hash;
    call->is_open = event->ts >= calls->trusted_from;
    return call;
}

struct call *calls_exit(struct calls *calls, const struct call_type *type,
                        const struct event *event)
{
    struct call *call = map_get(&calls->threads, calls_key(event, event->task->tid));
    if (!call || !call->is_open)
        return NULL;
    call->is_open = false;
    return call->name_hash == type->name_hash && call->ts <= event->ts ? call : NULL;
}

static void call_destroy(struct call *call)
{
    if (call)
        buffer_deinit(&call->memo);
    free(call);
}

/* A thread that calls exec takes over its leader's id, and returns under that. */
static bool move_thread(struct calls *calls, uint64_t from, uint64_t to)
{
    struct call *call = map_remove(&calls->threads, from);
    call_destroy(map_remove(&calls->threads, to));
    if (!call || map_put(&calls->threads, to, call))
        return true;
    call_destroy(call);
    return false;
}

bool calls_observe(struct calls *calls, const struct call_type *type, const struct event *event)
{
    bool has_number = type->field >= 0 && value_exists(&event->values[type->field]);
    uint64_t number = has_number ? event->values[type->field].u : 0;
    if (type->role == CALL_LOSS && event->task) { /* only that thread's events are missing */
        call_destroy(map_remove(&calls->threads, calls_key(event, event->task->tid)));
    } else if (type->role == CALL_LOSS) {
        calls_forget(calls);
        calls->trusted_from = MAX(calls->trusted_from, event->ts + number);
    } else if (type->role == CALL_THREAD_EXEC) {
        if (has_number && event->task)
            return move_thread(calls, calls_key(event, (int64_t)number),
                               calls_key(event, event->task->tid));
    } else if (has_number) {
        call_destroy(map_remove(&calls->threads, calls_key(event, (int64_t)number)));
    }
    return true;
}

bool calls_may_end(const struct calls *calls, const struct call_type *type,
                   const struct event *event, const struct call *call)
{
    if (type->role == CALL_LOSS || type->field < 0)
        return type->role == CALL_LOSS;
    uint64_t tid = calls_key(event, event->values[type->field].i);
    if (type->role != CALL_THREAD_EXEC)
        return call == map_get(&calls->threads, tid);
    return event->task && tid != calls_key(event, event->task->tid);
}

void calls_forget(struct calls *calls)
{
    MAP_FOR_EACH (entry, &calls->threads)
        call_destroy(entry->value);
    map_clear(&calls->threads);
}

void calls_deinit(struct calls *calls)
{
    calls_forget(calls);
    map_deinit(&calls->threads);
}
