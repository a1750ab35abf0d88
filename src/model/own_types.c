#include "model/own_types.h"

#include "model/cpu_context.h"
#include "model/event.h"
#include "model/signals.h"
#include "model/task_state.h"

static const struct field switch_fields[SWITCH_FIELD_COUNT] = {
    {"prev_comm", KIND_STRING}, {"prev_tid", KIND_SIGNED},
    {"prev_prio", KIND_SIGNED}, {"prev_state", KIND_ENUM, LABELS(task_state_labels)},
    {"next_comm", KIND_STRING}, {"next_tid", KIND_SIGNED},
    {"next_prio", KIND_SIGNED},
};
static const struct label context_labels[] = {
    {"thread", CONTEXT_THREAD},
    {"softirq", CONTEXT_SOFTIRQ},
    {"irq", CONTEXT_IRQ},
};
static const struct field wake_fields[] = {
    {"comm", KIND_STRING},
    {"tid", KIND_SIGNED},
    {"prio", KIND_SIGNED},
    {"target_cpu", KIND_SIGNED},
    {"context", KIND_ENUM, LABELS(context_labels)},
};
static const struct field migrate_fields[] = {
    {"comm", KIND_STRING},     {"tid", KIND_SIGNED},      {"prio", KIND_SIGNED},
    {"orig_cpu", KIND_SIGNED}, {"dest_cpu", KIND_SIGNED},
};
static const struct field fork_fields[] = {
    {"parent_comm", KIND_STRING}, {"parent_tid", KIND_SIGNED}, {"child_comm", KIND_STRING},
    {"child_tid", KIND_SIGNED},   {"child_pid", KIND_SIGNED},
};
static const struct field exec_fields[] = {
    {"filename", KIND_STRING},
    {"tid", KIND_SIGNED},
    {"old_tid", KIND_SIGNED},
    {"command", KIND_STRING},
};
static const struct field exit_fields[] = {
    {"comm", KIND_STRING},      {"tid", KIND_SIGNED},
    {"exit_code", KIND_SIGNED}, {"signal", KIND_ENUM, LABELS(signal_labels)},
    {"core_dumped", KIND_BOOL},
};
static const struct field sample_fields[] = {{"period", KIND_UNSIGNED}};
static const struct field attach_fields[] = {
    {"state", KIND_ENUM, LABELS(task_state_labels)},
    {"command", KIND_STRING},
};
static const struct field rename_fields[] = {
    {"tid", KIND_SIGNED},
    {"old_comm", KIND_STRING},
    {"new_comm", KIND_STRING},
};
static const struct field wait_fields[] = {
    {"duration", KIND_UNSIGNED, DISPLAY_DURATION},
    {"state", KIND_ENUM, LABELS(task_state_labels)},
    {"waker_tid", KIND_SIGNED},
    {"waker_comm", KIND_STRING},
    {"open", KIND_BOOL},
    {"futex", KIND_STRING},
    {"lock", KIND_UNSIGNED, DISPLAY_HEX},
    {"owner_tid", KIND_SIGNED},
    {"lock_file", KIND_STRING},
};

const struct event_type own_types[OWN_TYPE_COUNT] = {
    [OWN_SWITCH] = {"sched_switch", FIELDS(switch_fields)},
    [OWN_WAKING] = {"sched_waking", FIELDS(wake_fields)},
    [OWN_WAKEUP_NEW] = {"sched_wakeup_new", COUNT_OF(wake_fields) - 1, wake_fields},
    [OWN_MIGRATE] = {"sched_migrate_task", FIELDS(migrate_fields)},
    [OWN_FORK] = {"sched_process_fork", FIELDS(fork_fields)},
    [OWN_EXEC] = {"sched_process_exec", COUNT_OF(exec_fields) - 1, exec_fields},
    [OWN_EXIT] = {"sched_process_exit", FIELDS(exit_fields)},
    [OWN_SAMPLE] = {"sample", FIELDS(sample_fields)},
    [OWN_ATTACH] = {"sched_process_attach", COUNT_OF(attach_fields) - 1, attach_fields},
    [OWN_RENAME] = {"sched_process_rename", FIELDS(rename_fields)},
    [OWN_WAIT] = {"wait", FIELDS(wait_fields)},
};

const struct event_type exec_with_command_type = {"sched_process_exec", FIELDS(exec_fields)};
const struct event_type attach_with_command_type = {"sched_process_attach", FIELDS(attach_fields)};
