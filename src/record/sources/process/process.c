/* The life cycle of the traced threads: events, the task table, and word to the other sources. */
#include <sched.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "model/own_types.h"
#include "model/secrets.h"
#include "record/sources/common/rootless.h"
#include "record/sources/common/tasks.h"
#include "record/sources/process/records.h"
#include "record/sources/source.h"

#include "record/sources/process/process.bpf.skel.h"

#define LAST_NAMES_MAX 4096

struct process_source {
    struct session *session;
    struct task_table *tasks;
    struct process_bpf *programs; /* or NULL */
    uint64_t dropped;
    unsigned told_causes; /* a bit for each enum release_cause */
    struct buffer words;
    struct arena command;
};

static void emit(struct process_source *source, const struct kernel_record *record,
                 const struct task *task, const struct event_type *type, const struct value *values)
{
    struct event event = kernel_event_of(source->session, record, task, type, values);
    session_emit(source->session, &event);
}

/* The record's thread, with the name that it has in the record or else in the table. */
static struct task task_of(struct process_source *source, const struct record_header *header,
                           const char *comm)
{
    if (source->programs || !header->pid)
        return task_from_record(header, comm);
    return *session_task(source->session, (int32_t)header->pid, (int32_t)header->tid);
}

static void on_fork(void *state, const struct kernel_record *record)
{
    struct process_source *source = state;
    const struct fork_record *fork = (const void *)record->header;
    /* In a cgroup the parent may be untraced, so it does not go into the table. */
    struct task parent = task_of(source, &fork->header, fork->comm);
    const struct task *child = &task_table_put(source->tasks, (int32_t)fork->child_pid,
                                               (int32_t)fork->child_tid, parent.comm)
                                    ->task;
    struct value values[] = {
        value_text(parent.comm),  value_signed(parent.tid), value_text(child->comm),
        value_signed(child->tid), value_signed(child->pid),
    };
    emit(source, record, &parent, &own_types[OWN_FORK], values);

    bool is_process = child->pid == child->tid;
    if (is_process)
        task_table_begin_process(source->tasks, child->pid);
    session_announce(source->session, &(struct process_change){
                                          .kind = is_process ? PROCESS_FORKED : THREAD_CREATED,
                                          .ts = fork->header.ts,
                                          .task = child,
                                          .parent = &parent,
                                          .own_tid = (int32_t)fork->header.piece.detail,
                                          .shares_memory = fork->clone_flags & CLONE_VM,
                                      });
}

/* A thread of the process that has not exited, and the leader only if there is no other; or 0. */
static int32_t find_living_thread(const struct task_table *tasks, int32_t pid)
{
    int32_t found = 0;
    MAP_FOR_EACH (entry, &tasks->threads) {
        const struct known_task *known = entry->value;
        if (known->task.pid != pid || known->exit_time)
            continue;
        found = known->task.tid;
        if (found != pid)
            break;
    }
    return found;
}

/* Of the words that have been gathered. It lasts until the next one is made. */
static struct value make_command(struct process_source *source, bool is_cut)
{
    struct value words = value_bytes(source->words.data, MIN(source->words.size, COMMAND_SIZE_MAX));
    words.state = is_cut || words.length < source->words.size ? VALUE_TRUNCATED : VALUE_PRESENT;
    arena_reset(&source->command);
    return command_line(words, session_settings(source->session)->keeps_secrets, &source->command);
}

static struct value command_in_record(struct process_source *source,
                                      const struct kernel_record *record)
{
    bool is_cut = false;
    source->words.size = 0;
    uint64_t position = record->pieces_start;
    for (const struct piece_header *piece;
         (piece = kernel_next_piece(record, &position)) && piece->part == PART_PIECE;) {
        buffer_append(&source->words, piece + 1, piece->size - sizeof *piece);
        is_cut = piece->detail;
    }
    return make_command(source, is_cut);
}

/* Through a living thread, since a leader that has exited has no memory. */
static struct value command_in_proc(struct process_source *source, int32_t pid, int32_t tid)
{
    if (read_file(&source->words, "/proc/%d/task/%d/cmdline", pid, tid) != 0)
        return value_missing(VALUE_UNKNOWN);
    return make_command(source, false);
}

static void on_exec(void *state, const struct kernel_record *record)
{
    struct process_source *source = state;
    const struct exec_record *exec = (const void *)record->header;
    int32_t pid = (int32_t)exec->header.pid;
    int32_t old_tid = (int32_t)exec->header.piece.detail;
    struct task named = task_of(source, &exec->header, exec->comm);
    /* An exec ends every other thread. */
    if (old_tid == OLD_TID_UNKNOWN)
        old_tid = find_living_thread(source->tasks, pid);
    if (old_tid != OLD_TID_UNKNOWN)
        task_table_find(source->tasks, pid, old_tid)->exit_time = exec->header.ts;
    const struct task *task = &task_table_put(source->tasks, pid, pid, named.comm)->task;
    task_table_begin_process(source->tasks, pid);

    bool has_filename = exec->header.piece.size > offsetof(struct exec_record, filename);
    struct value values[] = {
        has_filename ? value_text(exec->filename) : value_missing(VALUE_UNKNOWN),
        value_signed(pid),
        old_tid == OLD_TID_UNKNOWN ? value_missing(VALUE_UNKNOWN) : value_signed(old_tid),
        command_in_record(source, record),
    };
    emit(source, record, task, &exec_with_command_type, values);
    session_announce(source->session, &(struct process_change){
                                          .kind = PROCESS_EXECED,
                                          .ts = exec->header.ts,
                                          .task = task,
                                          .old_tid = old_tid,
                                      });
}

static void announce_end(struct process_source *source, const struct task *task, uint64_t ts)
{
    if (task_table_end_process(source->tasks, task->pid))
        session_announce(source->session, &(struct process_change){PROCESS_EXITED, ts, task});
}

static void on_thread_exit(void *state, const struct kernel_record *record)
{
    struct process_source *source = state;
    const struct exit_record *exit = (const void *)record->header;
    struct task named = task_of(source, &exit->header, exit->comm);
    struct known_task *known = task_table_put(source->tasks, named.pid, named.tid, named.comm);
    known->exit_time = exit->header.ts;

    int status = (int)exit->header.piece.detail;
    struct value absent = value_missing(VALUE_ABSENT);
    struct value values[] = {
        value_text(known->task.comm),
        value_signed(known->task.tid),
        WIFEXITED(status) ? value_signed(WEXITSTATUS(status)) : absent,
        WIFEXITED(status) ? absent : value_signed(WTERMSIG(status)),
        WIFEXITED(status) ? absent : value_unsigned(WCOREDUMP(status) != 0),
    };
    if (exit->header.piece.detail == EXIT_STATUS_UNKNOWN)
        values[2] = values[3] = values[4] = value_missing(VALUE_UNKNOWN);
    emit(source, record, &known->task, &own_types[OWN_EXIT], values);
    session_announce(source->session,
                     &(struct process_change){THREAD_EXITED, exit->header.ts, &known->task});
    if (source->programs ? exit->is_last : !find_living_thread(source->tasks, named.pid))
        announce_end(source, &known->task, exit->header.ts);
}

static void on_rename(void *state, const struct kernel_record *record)
{
    struct process_source *source = state;
    const struct rename_record *rename = (const void *)record->header;
    struct task before = task_of(source, &rename->header, rename->old_comm);
    const struct task *task =
        &task_table_put(source->tasks, before.pid, before.tid, rename->new_comm)->task;
    struct value values[] = {
        value_signed(task->tid),
        value_text(before.comm),
        value_text(task->comm),
    };
    emit(source, record, task, &own_types[OWN_RENAME], values);
}

static void on_join(void *state, const struct kernel_record *record)
{
    struct process_source *source = state;
    session_adopt(source->session, (int32_t)record->header->pid, record->header->ts);
}

static void on_leave(void *state, const struct kernel_record *record)
{
    struct process_source *source = state;
    int32_t pid = (int32_t)record->header->pid;
    announce_end(source, session_task(source->session, pid, pid), record->header->ts);
    MAP_FOR_EACH (entry, &source->tasks->threads) {
        struct known_task *known = entry->value;
        if (known->task.pid == pid)
            known->exit_time = record->header->ts;
    }
}

static const struct {
    const char *deed;
    const char *reason;
} releases[] = {
    [RELEASE_PRIVILEGES] = {"runs a program that gains privileges",
                            "an exec that gains privileges, and all after it"},
    [RELEASE_HIDDEN_EXEC] = {"is undumpable, and runs a program that may need privileges",
                             "an exec by an undumpable process, and all after it"},
    [RELEASE_DEBUGGER] = {"is wanted by a debugger or a leak checker",
                          "all after another tracer took over"},
};

static void on_privileged(void *state, const struct kernel_record *record)
{
    struct process_source *source = state;
    const struct exec_record *exec = (const void *)record->header;
    struct task task = task_of(source, &exec->header, exec->comm);
    bool has_filename = exec->header.piece.size > offsetof(struct exec_record, filename);
    uint32_t cause = exec->header.piece.detail;
    if (!(source->told_causes >> cause & 1))
        session_warn(source->session,
                     "process %d %s%s%s, so it is no longer recorded\n"
                     "to record it, run weft with sudo",
                     task.pid, has_filename ? "runs " : releases[cause].deed,
                     has_filename ? exec->filename : "",
                     has_filename ? ", which gains privileges" : "");
    source->told_causes |= 1U << cause;
    session_emit_lost(source->session, exec->header.ts, record->cpu, &task, LOSS_OF_THREAD, 1,
                      releases[cause].reason);
    on_leave(state, record);
}

static void process_changed(void *state, const struct process_change *change)
{
    if (change->kind != PROCESS_ATTACHED)
        return;
    struct process_source *source = state;
    int32_t pid = change->task->pid;
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    bool is_first = true;
    for (int32_t tid; (tid = proc_next_id(threads));) {
        struct thread_status status;
        if (!thread_read_status(pid, tid, &status) || status.state == STATE_DEAD)
            continue;
        struct value values[] = {
            value_signed(status.state),
            is_first ? command_in_proc(source, pid, tid) : value_missing(VALUE_ABSENT),
        };
        is_first = false;
        struct event event = {
            .ts = change->ts,
            .type = &attach_with_command_type,
            .values = values,
            .task = &task_table_put(source->tasks, pid, tid, status.comm)->task,
            .cpu = CPU_UNKNOWN,
        };
        session_emit(source->session, &event);
    }
}

static void records_lost(void *state, uint64_t from, uint64_t until)
{
    (void)from;
    struct process_source *source = state;
    uint64_t dropped = source->programs
                           ? __atomic_load_n(&source->programs->bss->dropped, __ATOMIC_RELAXED)
                           : source->dropped + 1;
    if (dropped != source->dropped)
        task_table_reread(source->tasks, until);
    source->dropped = dropped;
}

static void look_up_last_name(void *context, int32_t pid, int32_t tid, char comm[COMM_SIZE])
{
    const struct process_bpf *programs = context;
    struct thread_ids ids = {(uint32_t)pid, (uint32_t)tid};
    bpf_map__lookup_elem(programs->maps.last_names, &ids, sizeof ids, comm, COMM_SIZE, 0);
}

static struct error *follow_in_kernel(struct process_source *source, struct session *session)
{
    struct process_bpf *programs = source->programs =
        process_bpf__open_opts(kernel_open_options(session));
    if (!programs)
        return error_system(errno, "cannot open the kernel programs");
    programs->rodata->stack_on_fork = session_wants_stack(session, own_types[OWN_FORK].name);
    programs->rodata->stack_on_exec = session_wants_stack(session, own_types[OWN_EXEC].name);
    programs->rodata->stack_on_exit = session_wants_stack(session, own_types[OWN_EXIT].name);
    programs->rodata->stack_on_rename = session_wants_stack(session, own_types[OWN_RENAME].name);
    bpf_program__set_autoload(programs->progs.weft_move,
                              session_settings(session)->target == TARGET_CGROUP);
    if (session_settings(session)->target != TARGET_COMMAND)
        bpf_map__set_max_entries(programs->maps.last_names, LAST_NAMES_MAX);
    TRY(kernel_load(session, programs->obj));
    source->tasks->archive = (struct name_archive){look_up_last_name, programs};
    return kernel_attach(session, programs->obj);
}

static struct error *ask_for_stacks(struct session *session, struct rootless_wishes *wishes)
{
    bool *on = wishes->stack_on;
    bool wants_any = on[RECORD_FORK] = session_wants_stack(session, own_types[OWN_FORK].name);
    wants_any |= on[RECORD_EXEC] = session_wants_stack(session, own_types[OWN_EXEC].name);
    wants_any |= on[RECORD_THREAD_EXIT] = session_wants_stack(session, own_types[OWN_EXIT].name);
    wants_any |= on[RECORD_RENAME] = session_wants_stack(session, own_types[OWN_RENAME].name);
    if (wants_any && !(session_means(session) & MEANS_PTRACE))
        return error_failed("stacks on life-cycle events take BPF or ptrace\n"
                            "run it with sudo, or record syscalls too");
    return NULL;
}

static void begin(void *state)
{
    struct process_source *source = state;
    if (source->programs)
        __atomic_store_n(&source->programs->bss->has_begun, true, __ATOMIC_SEQ_CST);
}

static struct error *start(void *state)
{
    struct process_source *source = state;
    if (source->programs)
        source->programs->bss->adoptions_end = clock_now();
    return NULL;
}

static void destroy(void *state)
{
    struct process_source *source = state;
    source->tasks->archive = (struct name_archive){0};
    process_bpf__destroy(source->programs);
    buffer_deinit(&source->words);
    arena_deinit(&source->command);
    free(source);
}
DEFINE_CLEANUP(struct process_source, destroy)

static struct error *create(struct session *session, void **state)
{
    CLEANUP(destroy_scoped) struct process_source *source = calloc(1, sizeof *source);
    if (!source)
        return error_no_memory();
    source->session = session;
    source->tasks = session_tasks(session);
    struct rootless_wishes *wishes = session_wishes(session);
    TRY(wishes ? ask_for_stacks(session, wishes) : follow_in_kernel(source, session));
    session_on_record(session, RECORD_FORK, on_fork, source);
    session_on_record(session, RECORD_EXEC, on_exec, source);
    session_on_record(session, RECORD_THREAD_EXIT, on_thread_exit, source);
    session_on_record(session, RECORD_RENAME, on_rename, source);
    session_on_record(session, RECORD_JOIN, on_join, source);
    session_on_record(session, RECORD_LEAVE, on_leave, source);
    session_on_record(session, RECORD_PRIVILEGED, on_privileged, source);
    *state = TAKE(source);
    return NULL;
}

const struct source_class process_source = {
    .name = "process",
    .always = true,
    .needs_kernel = true,
    .stand_ins = MEANS_PERF | MEANS_PTRACE,
    .create = create,
    .begin = begin,
    .start = start,
    .process_changed = process_changed,
    .records_lost = records_lost,
    .destroy = destroy,
};
