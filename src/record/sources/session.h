/* What a recording offers its sources. src/record implements it. */
#pragma once

#include "base/error.h"
#include "model/losses.h"
#include "record/sources/settings.h"

struct session;

const struct settings *session_settings(const struct session *session);

/* False for a user who may not load BPF. */
bool session_has_kernel(const struct session *session);

/* Whether kernel programs, ptrace or perf events report the life cycle and the mappings. If not,
 * the only process changes are those of the targets named by the user: PROCESS_ATTACHED (a
 * command's comes just after its exec) and PROCESS_EXITED. */
bool session_follows_processes(const struct session *session);

/* From `start` on, the launched command's id; 0 for any other target. */
int32_t session_command_pid(const struct session *session);

/* The folder of the target cgroup; NULL for any other target. */
const char *session_cgroup_path(const struct session *session);

/* How many more bytes the targets themselves may take before they reach a limit. */
uint64_t session_target_memory(const struct session *session);

/* Whether the kernel has it as a target right now, which may be ahead of the events delivered. */
bool session_is_traced(const struct session *session, int32_t pid);

/* Whether the source of this name is part of the recording. Known before any is created. */
bool session_has_source(const struct session *session, const char *name);

/* What its `create` gave, or NULL. */
void *session_source_state(const struct session *session, const char *name);

/* Whether any event of the recording may have a stack. */
bool session_has_stacks(const struct session *session);

/* Whether --stacks names this type of event. Asking also shows that such a type exists. */
bool session_wants_stack(struct session *session, const char *event_name);

/* How many CPUs have rings. Only with the kernel. */
unsigned session_cpu_count(const struct session *session);

/* The time that the trace has reached. */
uint64_t session_latest(const struct session *session);

/* Adds an event to the trace. One that is earlier than the last is given the last one's time. */
void session_emit(struct session *session, const struct event *event);

/* Adds a `lost` event. `task` may be NULL. */
void session_emit_lost(struct session *session, uint64_t ts, int32_t cpu, const struct task *task,
                       enum loss_scope scope, uint64_t count, const char *reason);

/* The same, for events that are missing from some time between `from` and `until`. */
void session_emit_lost_between(struct session *session, uint64_t from, uint64_t until,
                               enum loss_scope scope, uint64_t count, const char *reason);

/* The same, where nobody knows how many events are missing, if any. */
void session_emit_uncounted(struct session *session, uint64_t ts, const struct task *task,
                            enum loss_scope scope, const char *reason);

/* Has the recording's summary tell of such a loss, which the source marks with its own event. */
void session_note_uncounted(struct session *session);

/* Ends the recording with this error, which it takes. */
void session_fail(struct session *session, struct error *error);

/* Tells the user something without ending the recording. */
void session_warn(struct session *session, const char *format, ...) PRINTF_LIKE(2);

/* Only in `create`: a fact for the trace's header, and a variable for a launched command. */
struct error *session_set_attribute(struct session *session, const char *key, const char *value);
struct error *session_set_environment(struct session *session, const char *name, const char *value);

/* The thread, with its name as of the event being delivered. Never NULL, and valid until the next
 * process change. Ids are those of the recorder's PID namespace. */
const struct task *session_task(struct session *session, int32_t pid, int32_t tid);

/* For the source that follows processes: the table behind session_task, a way to tell the other
 * sources of a change, and a way to take in a process that was running before it was traced. */
struct process_change;
struct task_table *session_tasks(struct session *session);
void session_announce(struct session *session, const struct process_change *change);
void session_adopt(struct session *session, int32_t pid, uint64_t ts);

/*
 * A stream is a queue of events in time order; the recorder merges all streams. A round refreshes
 * each and then delivers, in order, up to a time shortly before the round began. So an event that
 * misses its round was still being produced at that time, and may truthfully be given it.
 */
struct stream {
    /* Notes how much has been published. Returns the time of the first event, or TIME_NEVER.
     * Raises *pressure to the percentage of the queue that is full, which hastens the next round.
     */
    uint64_t (*refresh)(struct stream *stream, unsigned *pressure);
    /* Emits the noted events up to and including `until`. Returns the next time, or TIME_NEVER. */
    uint64_t (*deliver)(struct stream *stream, uint64_t until);
};

/* Adding is allowed at any time. Removing is allowed in `poll` and `destroy`. */
struct error *session_add_stream(struct session *session, struct stream *stream);
void session_remove_stream(struct session *session, struct stream *stream);

/* For events that reach their source late: rounds stop this far short of the present, or less as
 * the queues fill. */
void session_stay_behind(struct session *session, uint64_t lag);

/* A round starts early when the descriptor is readable, until it is closed. `poll` must read it. */
struct error *session_wake_on(struct session *session, int fd);

/* How stacks are made. The source that follows the targets' mappings provides it, in `create`. */
struct kernel_record;
struct stack_service {
    void *context;
    /* From a record's stack pieces. Valid until the next call. */
    const struct stack *(*from_record)(void *context, const struct kernel_record *record);
    /* From a thread's own copy of its registers and of its stack from `sp` upwards. */
    const struct stack *(*from_memory)(void *context, int32_t pid, uint64_t ts, uint64_t ip,
                                       uint64_t sp, uint64_t fp, const void *memory, size_t size);
    struct frame_namer namer;
    /* Reads the symbols that nearly every stack of this process needs. Before the namer is used. */
    void (*read_ahead)(void *context, int32_t pid);
    /* The static variable at an address, such as "table_lock"; or NULL. */
    const char *(*name_variable)(void *variables, int32_t pid, uint64_t ts, uint64_t address);
    void *variables;
    /*
     * `from_record` in two parts, so that another thread can unwind. `begin` is called in time
     * order. Unless it sets *rest to NULL, its stack is only the start, and `finish` makes the
     * whole of a copy of that, on the record's thread. `let_go` ends every `rest`.
     */
    const struct stack *(*begin)(void *context, const struct kernel_record *record,
                                 const void **rest);
    const struct stack *(*finish)(void *context, const struct kernel_record *record,
                                  const struct stack *start, const void *rest);
    void (*let_go)(void *context);
};

void session_set_stack_service(struct session *session, const struct stack_service *service);
const struct stack_service *session_stack_service(const struct session *session);

/* How many events that belong to a thread have been emitted. */
uint64_t session_thread_events(const struct session *session);
