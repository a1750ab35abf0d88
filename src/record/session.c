#include "record/session.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <sys/epoll.h>

#include "model/own_types.h"
#include "record/kernel.h"
#include "record/spread/round.h"

/* For failures and warnings, which any thread that decodes may have. */
static pthread_mutex_t telling = PTHREAD_MUTEX_INITIALIZER;

const struct settings *session_settings(const struct session *session)
{
    return session->settings;
}

bool session_has_kernel(const struct session *session)
{
    return session->kernel != NULL;
}

bool session_follows_processes(const struct session *session)
{
    return session->kernel || session->rootless.means;
}

struct rootless_wishes *session_wishes(struct session *session)
{
    return session->kernel ? NULL : &session->rootless.wishes;
}

unsigned session_means(const struct session *session)
{
    return session->rootless.means;
}

static struct ring_consumer *consumer_of(struct session *session)
{
    return session->kernel ? &session->kernel->consumer : &session->rootless.consumer;
}

void session_on_record(struct session *session, unsigned kind, kernel_handler *handler, void *state)
{
    consumer_of(session)->handlers[kind].handle = handler;
    consumer_of(session)->handlers[kind].state = state;
}

void session_spread_by_ring(struct session *session, unsigned kind, bool is_allowed)
{
    consumer_of(session)->handlers[kind].is_by_ring = is_allowed;
}

void session_spread_by_shard(struct session *session, unsigned kind, kernel_sorter *sort)
{
    consumer_of(session)->handlers[kind].sort = sort;
}

void session_tell_shards(struct session *session, shard_listener *listener, void *state,
                         const void *message, size_t size)
{
    if (session->round)
        return round_tell_shards(session->round, listener, state, message, size);
    for (unsigned shard = 0, count = session_shard_count(session); shard < count; shard++)
        listener(state, shard, message);
}

int32_t session_command_pid(const struct session *session)
{
    return session->command_pid;
}

const char *session_cgroup_path(const struct session *session)
{
    return session->targets->cgroup_path;
}

void session_stay_behind(struct session *session, uint64_t lag)
{
    session->lag = lag;
}

bool session_is_traced(const struct session *session, int32_t pid)
{
    return session->kernel && kernel_is_traced(session->kernel, pid);
}

bool session_has_source(const struct session *session, const char *name)
{
    for (size_t i = 0; i < session->sources.count; i++)
        if (strcmp(session->sources.items[i].class->name, name) == 0)
            return true;
    return false;
}

uint64_t session_thread_events(const struct session *session)
{
    return session->task_events;
}

void *session_source_state(const struct session *session, const char *name)
{
    for (size_t i = 0; i < session->sources.count; i++)
        if (strcmp(session->sources.items[i].class->name, name) == 0)
            return session->sources.items[i].state;
    return NULL;
}

bool session_has_stacks(const struct session *session)
{
    return session->stack_requests.count || session_has_source(session, "samples") ||
           session_has_source(session, "waits") || session->settings->goroutines;
}

bool session_wants_stack(struct session *session, const char *event_name)
{
    size_t prefix = strlen(SYSCALL_ENTRY_PREFIX);
    const char *call =
        strncmp(event_name, SYSCALL_ENTRY_PREFIX, prefix) ? NULL : event_name + prefix;
    bool wanted = false;
    for (size_t i = 0; i < session->stack_requests.count; i++) {
        struct stack_request *request = &session->stack_requests.items[i];
        if (fnmatch(request->pattern, event_name, 0) == 0 ||
            (call &&
             (!strcmp(request->pattern, "syscalls") || !fnmatch(request->pattern, call, 0))))
            wanted = request->matched = true;
    }
    return wanted;
}

unsigned session_cpu_count(const struct session *session)
{
    return (unsigned)(session->kernel->reader_count / RING_LANES);
}

uint64_t session_latest(const struct session *session)
{
    return session->latest;
}

static inline void add_event(struct session *session, const struct event *event)
{
    writer_add(session->writer, event);
    if (UNLIKELY(session->observer.see))
        session->observer.see(session->observer.context, event);
}

void session_emit(struct session *session, const struct event *event)
{
    if (UNLIKELY(session->round))
        return round_emit(session->round, event);
    session->events++;
    session->task_events += event->task != NULL;
    if (LIKELY(event->ts >= session->latest)) {
        session->latest = event->ts;
        return add_event(session, event);
    }
    struct event late = *event;
    late.ts = session->latest;
    add_event(session, &late);
}

static void emit_lost(struct session *session, struct event event, enum loss_scope scope,
                      uint64_t count, const char *reason, struct value duration)
{
    if (!count)
        return;
    struct value values[] = {value_unsigned(count), value_text(reason), duration,
                             value_signed(scope)};
    event.type = &lost_type;
    event.values = values;
    session->lost += count;
    session_emit(session, &event);
}

void session_emit_lost(struct session *session, uint64_t ts, int32_t cpu, const struct task *task,
                       enum loss_scope scope, uint64_t count, const char *reason)
{
    emit_lost(session, (struct event){.ts = ts, .task = task, .cpu = cpu}, scope, count, reason,
              value_missing(VALUE_ABSENT));
}

void session_emit_lost_between(struct session *session, uint64_t from, uint64_t until,
                               enum loss_scope scope, uint64_t count, const char *reason)
{
    from = round_is_decoding() ? from : MAX(from, session->latest);
    emit_lost(session, (struct event){.ts = from, .cpu = CPU_UNKNOWN}, scope, count, reason,
              value_unsigned(MAX(from, until) - from));
}

void session_note_uncounted(struct session *session)
{
    session->uncounted_losses++;
}

void session_emit_uncounted(struct session *session, uint64_t ts, const struct task *task,
                            enum loss_scope scope, const char *reason)
{
    struct value values[] = {value_missing(VALUE_UNKNOWN), value_text(reason),
                             value_missing(VALUE_ABSENT), value_signed(scope)};
    session_note_uncounted(session);
    session_emit(session,
                 &(struct event){ts, &lost_type, values, .task = task, .cpu = CPU_UNKNOWN});
}

void session_fail(struct session *session, struct error *error)
{
    pthread_mutex_lock(&telling);
    if (session->failure)
        error_destroy(error);
    else
        session->failure = error;
    pthread_mutex_unlock(&telling);
}

void session_warn(struct session *session, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bool is_among_others = round_is_decoding();
    if (is_among_others)
        pthread_mutex_lock(&telling);
    session->listener.warn(session->listener.context, text);
    if (is_among_others)
        pthread_mutex_unlock(&telling);
}

static struct attribute copy_pair(struct session *session, const char *key, const char *value)
{
    return (struct attribute){arena_copy_text(&session->texts, key),
                              arena_copy_text(&session->texts, value)};
}

struct error *session_set_attribute(struct session *session, const char *key, const char *value)
{
    struct attribute pair = copy_pair(session, key, value);
    return pair.key && pair.value && ARRAY_PUSH(&session->attributes, pair) ? NULL
                                                                            : error_no_memory();
}

struct error *session_set_environment(struct session *session, const char *name, const char *value)
{
    struct attribute pair = copy_pair(session, name, value);
    return pair.key && pair.value && ARRAY_PUSH(&session->environment, pair) ? NULL
                                                                             : error_no_memory();
}

const struct task *session_task(struct session *session, int32_t pid, int32_t tid)
{
    if (UNLIKELY(session->round) && round_is_decoding())
        return round_task(pid, tid);
    return &task_table_find(&session->tasks, pid, tid)->task;
}

struct task_table *session_tasks(struct session *session)
{
    return &session->tasks;
}

void session_announce(struct session *session, const struct process_change *change)
{
    SESSION_CALL_SOURCES(session, process_changed, change);
}

void session_adopt(struct session *session, int32_t pid, uint64_t ts)
{
    struct thread_status status;
    if (!thread_read_status(pid, pid, &status) || !task_table_begin_process(&session->tasks, pid))
        return;
    struct task task = task_table_put(&session->tasks, pid, pid, status.comm)->task;
    session_announce(session, &(struct process_change){PROCESS_ATTACHED, ts, &task});
}

struct error *session_add_stream(struct session *session, struct stream *stream)
{
    return merge_add(&session->merge, stream);
}

void session_remove_stream(struct session *session, struct stream *stream)
{
    merge_remove(&session->merge, stream);
}

struct error *session_wake_on(struct session *session, int fd)
{
    struct epoll_event interest = {.events = EPOLLIN};
    if (epoll_ctl(session->wakers, EPOLL_CTL_ADD, fd, &interest) != 0)
        return error_system(errno, "cannot wait on a descriptor");
    return NULL;
}

void session_set_stack_service(struct session *session, const struct stack_service *service)
{
    session->stacks = *service;
}

const struct stack_service *session_stack_service(const struct session *session)
{
    if (round_is_decoding())
        return round_stack_service();
    return session->stacks.from_record ? &session->stacks : NULL;
}

static void report_gap(void *context, int32_t cpu, uint64_t from, uint64_t until, uint64_t count)
{
    struct session *session = context;
    from = MAX(from, session->latest);
    until = MAX(from, until);
    session->has_gaps = true;
    emit_lost(session, (struct event){.ts = from, .cpu = cpu}, LOSS_OF_ANY, count, "ring full",
              value_unsigned(until - from));
    SESSION_CALL_SOURCES(session, records_lost, from, until);
}

void session_watch_for_gaps(struct session *session)
{
    consumer_of(session)->gap = report_gap;
    consumer_of(session)->context = session;
}

uint64_t session_target_memory(const struct session *session)
{
    const struct targets *targets = session->targets;
    CLEANUP(memory_limits_deinit) struct memory_limits limits = {0};
    if (targets->cgroup_path)
        memory_limits_add_cgroup(&limits, targets->cgroup_path, true);
    for (size_t i = 0; i < targets->pids.count; i++)
        memory_limits_add_process(&limits, targets->pids.items[i]);
    return limits.cgroups.count ? memory_limits_room(&limits).bytes : session->memory->room.bytes;
}
