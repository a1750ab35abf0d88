/* The tables `processes`, `threads` and `states`. */
#include "analysis/sql/rows.h"
#include "replay/names.h"

// clang-format off
#define STATE_TIME_COLUMNS \
    {"running", TYPE_INTEGER}, {"runnable", TYPE_INTEGER}, {"blocked", TYPE_INTEGER}, \
    {"unknown", TYPE_INTEGER}
// clang-format on

enum {
    PROCESSES_DUR = COLUMN_PID + 1,
    PROCESSES_PARENT_PID,
    PROCESSES_PROGRAM,
    PROCESSES_COMMAND,
    PROCESSES_THREADS,
    PROCESSES_TIMES,
};

static const struct table_column process_columns[] = {
    PROCESS_COLUMNS,
    [PROCESSES_DUR] = {"dur", TYPE_INTEGER},
    [PROCESSES_PARENT_PID] = {"parent_pid", TYPE_INTEGER},
    [PROCESSES_PROGRAM] = {"program", TYPE_TEXT},
    [PROCESSES_COMMAND] = {"command", TYPE_TEXT},
    [PROCESSES_THREADS] = {"threads", TYPE_INTEGER},
    [PROCESSES_TIMES] = STATE_TIME_COLUMNS,
};

enum {
    THREADS_SWITCHES = COLUMN_FIRST_OWN,
    THREADS_TIMES,
};

static const struct table_column thread_columns[] = {
    THREAD_COLUMNS,
    [THREADS_SWITCHES] = {"switches", TYPE_INTEGER},
    [THREADS_TIMES] = STATE_TIME_COLUMNS,
};

/* The sums over those threads of a process that have ended. */
struct process_sums {
    uint64_t times[THREAD_STATE_COUNT];
    uint64_t threads;
    char comm[COMM_SIZE];
};

/* Without the scheduler's switches, a time of 0 would be a wrong value. */
static void put_times(const struct table_scan *scan, struct value *cells, const uint64_t *times)
{
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        cells[state] = number_if(scan->replay.has_switches, times[state]);
}

static void add_to_process(struct table_scan *scan, const struct replay_thread *thread)
{
    struct replay_process *process = thread->process;
    struct process_sums *sums = process->data = process->data ?: calloc(1, sizeof *sums);
    if (!replay_require(&scan->replay, sums))
        return;
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        sums->times[state] += thread->totals.times[state];
    if (!sums->threads++ || thread->task.tid == process->pid)
        memcpy(sums->comm, thread->task.comm, COMM_SIZE);
}

static void end_thread(void *context, struct replay_thread *thread)
{
    struct table_scan *scan = context;
    if (thread->process && scan->tables & 1U << TABLE_PROCESSES)
        add_to_process(scan, thread);
    if (!thread->is_traced || !(scan->tables & 1U << TABLE_THREADS))
        return;
    struct value row[COUNT_OF(thread_columns)];
    put_head(scan, row, thread->birth ?: TIME_NEVER, thread->task.host, &thread->task);
    row[THREADS_SWITCHES] = number_if(scan->replay.has_switches, thread->totals.switches);
    put_times(scan, &row[THREADS_TIMES], thread->totals.times);
    give_row(scan, TABLE_THREADS, row);
}

static void end_process(void *context, struct replay_process *process)
{
    struct table_scan *scan = context;
    AUTO_FREE struct process_sums *sums = TAKE(process->data);
    if (!sums)
        return;
    struct process_name name = process_name_of(process);
    struct value row[COUNT_OF(process_columns)];
    put_moment(scan, row, process->start ?: TIME_NEVER, process->host);
    row[COLUMN_PID] = id_cell(process->host, process->pid);
    row[PROCESSES_DUR] =
        number_if(process->start && process->end != TIME_NEVER, process->end - process->start);
    row[PROCESSES_PARENT_PID] = id_cell(process->host, process->parent_pid ?: -1);
    row[PROCESSES_PROGRAM] = text_cell(*name.program ? name.program : sums->comm);
    row[PROCESSES_COMMAND] = bytes_cell(process->command.data, process->command.size);
    row[PROCESSES_THREADS] = value_unsigned(sums->threads);
    put_times(scan, &row[PROCESSES_TIMES], sums->times);
    give_row(scan, TABLE_PROCESSES, row);
}

/* States are always followed, since in another tool's trace they tell which threads there are. */
static void subscribe_lifetimes(struct table_scan *scan)
{
    scan->replay.hooks.thread_end = end_thread;
    scan->replay.hooks.process_end = end_process;
    scan->replay.needs |= REPLAY_STATES;
}

const struct trace_table processes_table = {
    "processes",         "a traced process", COLUMNS(process_columns),
    subscribe_lifetimes, .usual_rows = 1e3,
};

const struct trace_table threads_table = {
    "threads", "a traced thread", COLUMNS(thread_columns), subscribe_lifetimes, .usual_rows = 2e3,
};

enum {
    STATES_DUR = COLUMN_FIRST_OWN,
    STATES_STATE,
    STATES_SLEEP,
    STATES_CPU,
};

static const struct table_column state_columns[] = {
    THREAD_COLUMNS,
    [STATES_DUR] = {"dur", TYPE_INTEGER},
    [STATES_STATE] = {"state", TYPE_TEXT},
    [STATES_SLEEP] = {"sleep", TYPE_TEXT},
    [STATES_CPU] = {"cpu", TYPE_INTEGER},
};

static void add_state(void *context, const struct state_interval *interval)
{
    static const struct field sleep = {"sleep", KIND_ENUM, LABELS(task_state_labels)};
    struct table_scan *scan = context;
    if (!wants_time(scan, interval->start))
        return;
    const struct replay_thread *thread = interval->thread;
    enum thread_state state = interval->state;
    bool has_cpu = state == THREAD_RUNNING || state == THREAD_RUNNABLE;
    struct value row[COUNT_OF(state_columns)];
    put_head(scan, row, interval->start, thread->task.host, &thread->task);
    row[STATES_DUR] = value_unsigned(interval->end - interval->start);
    row[STATES_STATE] = text_cell(thread_state_names[state]);
    row[STATES_SLEEP] =
        state == THREAD_BLOCKED ? text_cell(field_label(&sleep, thread->sleep)) : NO_CELL;
    row[STATES_CPU] = has_cpu ? cpu_cell(thread->task.host, thread->cpu) : NO_CELL;
    give_row(scan, TABLE_STATES, row);
}

static void subscribe_states(struct table_scan *scan)
{
    scan->replay.hooks.state = add_state;
}

const struct trace_table states_table = {
    "states",
    "a time in which a thread ran, waited for a CPU or was blocked",
    COLUMNS(state_columns),
    subscribe_states,
    .usual_rows = 1e6,
};
