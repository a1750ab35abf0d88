/* Keeps the table of targets true, and reports the life cycle of the traced threads. */
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/stack.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/process/records.h"

#define CGROUP_DEPTH_MAX 64

struct kernfs_node {
    __u64 id;
} KERNEL_TYPE;

struct cgroup_subsys_state {
    struct cgroup_subsys_state *parent;
} KERNEL_TYPE;

struct cgroup {
    struct cgroup_subsys_state self; /* the first member */
    struct kernfs_node *kn;
} KERNEL_TYPE;

struct css_set {
    struct cgroup *dfl_cgrp;
} KERNEL_TYPE;

struct signal_struct___process {
    struct {
        int counter;
    } live;
} KERNEL_TYPE;

struct mm_struct___process {
    unsigned long arg_start;
    unsigned long arg_end;
} KERNEL_TYPE;

struct task_struct___process {
    struct mm_struct___process *mm;
    struct css_set *cgroups;
    struct signal_struct___process *signal;
    int exit_code;
    __u64 start_time;
} KERNEL_TYPE;

struct linux_binprm {
    const char *filename;
} KERNEL_TYPE;

const volatile bool stack_on_fork, stack_on_exec, stack_on_exit, stack_on_rename;

/* How many of this file's records were dropped. */
__u64 dropped;

/* While the other sources load, no process may become a target: the trace has no time for it. */
bool has_begun;
/* Once this is set, every traced thread that starts later has a record of its birth. */
__u64 adoptions_end;

struct thread_name {
    _Alignas(8) char comm[16];
};

/* For a thread that was older than the trace, and is gone before the recorder can read its name. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1);
    __type(key, struct thread_ids);
    __type(value, struct thread_name);
} last_names SEC(".maps");

static __always_inline int drop(struct ring *ring, __u32 events)
{
    __sync_fetch_and_add(&dropped, 1);
    return ring ? ring_abandon(ring, events) : 0;
}

static __always_inline bool is_in_target_cgroup(const struct task_struct *task)
{
    const struct task_struct___process *member = (const void *)task;
    const struct cgroup *group = BPF_CORE_READ(member, cgroups, dfl_cgrp);
    for (int depth = 0; group && depth < CGROUP_DEPTH_MAX; depth++) {
        if (BPF_CORE_READ(group, kn, id) == constants.cgroup_id)
            return true;
        group = (const void *)BPF_CORE_READ(group, self.parent);
    }
    return false;
}

static __always_inline bool is_born_traced(const struct task_struct *child, __u32 parent_pid)
{
    if (constants.cgroup_id)
        return is_in_target_cgroup(child);
    return constants.whole_system || is_traced(parent_pid);
}

/* Unlike sched_process_fork, this also sees the workers that io_uring makes. */
SEC("tp_btf/task_newtask")
int weft_fork(__u64 *context)
{
    const struct task_struct *child = (void *)context[0];
    const struct task_struct *parent = current_task();
    __u32 pid = task_pid(parent);
    __u32 child_pid = task_pid(child);
    __u8 *slot = child_pid && has_begun ? target_slot(child_pid) : NULL;
    if (!slot)
        return 0;
    if (child->pid == child->tgid)
        *slot = is_born_traced(child, pid) ? TARGET_TRACED : TARGET_IGNORED;
    if (*slot != TARGET_TRACED)
        return 0;

    struct ring *ring = ring_begin(RING_VITAL, 1);
    struct fork_record *record = ring ? ring_reserve(ring, sizeof *record) : NULL;
    if (!record)
        return drop(ring, 1);
    record->child_pid = child_pid;
    record->child_tid = task_tid(child);
    const struct pid *ids = BPF_CORE_READ(child, thread_pid);
    const struct upid *own = pid_number(ids, BPF_CORE_READ(ids, level));
    record->header.piece.detail = BPF_CORE_READ(own, nr);
    record->clone_flags = context[1];
    task_copy_comm(record->comm, child);
    ring_add_head(ring, &record->header, RECORD_FORK, sizeof *record, pid, task_tid(parent));
    if (stack_on_fork && is_traced(pid))
        stack_capture(context, ring);
    return ring_commit(ring);
}

/* The kernel has just written the words to the new stack, so their pages are present. */
static __always_inline void add_command(struct ring *ring, const struct task_struct___process *task)
{
    __u64 at = BPF_CORE_READ(task, mm, arg_start), end = BPF_CORE_READ(task, mm, arg_end);
    for (__u32 i = 0; i < COMMAND_PIECES && at < end; i++) {
        /* The room that is kept for vital records is not for these. */
        if (ring->cursor + ring->size / 8 > ring->limit)
            return;
        struct command_piece *command = ring_reserve(ring, sizeof *command);
        __u64 size = end - at;
        CLAMP(size, COMMAND_PIECE_SIZE);
        if (!command || bpf_probe_read_user(command->bytes, size, (const void *)at))
            return;
        at += size;
        command->piece.detail = at < end;
        ring_add_piece(ring, &command->piece, PART_PIECE, 0, sizeof command->piece + size);
    }
}

SEC("tp_btf/sched_process_exec")
int weft_exec(__u64 *context)
{
    const struct task_struct *task = (void *)context[0];
    __u32 old_tid = context[1];
    const struct linux_binprm *binary = (void *)context[2];
    __u32 pid = task_pid(task);
    if (!is_traced_at_exec(pid))
        return 0;

    struct ring *ring = ring_begin(RING_VITAL, 1);
    struct exec_record *record = ring ? ring_reserve(ring, sizeof *record) : NULL;
    if (!record)
        return drop(ring, 1);
    /* The kernel gives the old id only as the initial namespace knew it. */
    if (constants.pid_namespace)
        old_tid = old_tid == task->pid ? pid : OLD_TID_UNKNOWN;
    record->header.piece.detail = old_tid;
    task_copy_comm(record->comm, task);
    long length =
        bpf_probe_read_kernel_str(record->filename, sizeof record->filename, binary->filename);
    __u32 size = __builtin_offsetof(struct exec_record, filename) + (length > 0 ? length : 0);
    ring_add_head(ring, &record->header, RECORD_EXEC, size, pid, pid);
    add_command(ring, (const void *)task);
    if (stack_on_exec)
        stack_capture(context, ring);
    return ring_commit(ring);
}

static __always_inline void keep_last_name(const struct task_struct *task, __u32 pid)
{
    struct thread_ids ids = {pid, task_tid(task)};
    struct thread_name name;
    task_copy_comm(name.comm, task);
    bpf_map_update_elem(&last_names, &ids, &name, BPF_ANY);
}

SEC("tp_btf/sched_process_exit")
int weft_exit(__u64 *context)
{
    const struct task_struct *task = (void *)context[0];
    const struct task_struct___process *exiting = (const void *)task;
    __u32 pid = task_pid(task);
    /* One that is marked in the middle of its exit still has events, but no record of the exit. */
    if (!is_traced(pid)) {
        if (pid && !adoptions_end)
            keep_last_name(task, pid);
        return 0;
    }
    if (constants.cgroup_id || !adoptions_end || exiting->start_time < adoptions_end)
        keep_last_name(task, pid);

    struct ring *ring = ring_begin(RING_VITAL, 1);
    struct exit_record *record = ring ? ring_reserve(ring, sizeof *record) : NULL;
    if (!record)
        return drop(ring, 1);
    record->header.piece.detail = exiting->exit_code;
    record->is_last = exiting->signal->live.counter == 0;
    task_copy_comm(record->comm, task);
    ring_add_head(ring, &record->header, RECORD_THREAD_EXIT, sizeof *record, pid, task_tid(task));
    if (stack_on_exit)
        stack_capture(context, ring);
    return ring_commit(ring);
}

SEC("tp_btf/task_rename")
int weft_rename(__u64 *context)
{
    const struct task_struct *task = (void *)context[0];
    __u32 pid = task_pid(task);
    if (!is_traced(pid))
        return 0;

    struct ring *ring = ring_begin(RING_VITAL, 1);
    struct rename_record *record = ring ? ring_reserve(ring, sizeof *record) : NULL;
    if (!record)
        return drop(ring, 1);
    task_copy_comm(record->old_comm, task);
    bpf_probe_read_kernel_str(record->new_comm, sizeof record->new_comm, (void *)context[1]);
    ring_add_head(ring, &record->header, RECORD_RENAME, sizeof *record, pid, task_tid(task));
    if (stack_on_rename && task->pid == current_task()->pid)
        stack_capture(context, ring);
    return ring_commit(ring);
}

SEC("tp_btf/cgroup_attach_task")
int weft_move(__u64 *context)
{
    const struct task_struct *task = (void *)context[2];
    __u32 pid = task_pid(task);
    __u8 *slot = pid && pid != constants.recorder_pid ? target_slot(pid) : NULL;
    if (!slot || !has_begun)
        return 0;
    __u8 state = is_in_target_cgroup(task->group_leader) ? TARGET_TRACED : TARGET_IGNORED;
    if (*slot == state)
        return 0;

    struct ring *ring = ring_begin(RING_VITAL, 0);
    /* After the clock is read, so that the process's first event comes after this record. */
    *slot = state;
    struct record_header *record = ring ? ring_reserve(ring, sizeof *record) : NULL;
    if (!record)
        return drop(ring, 0);
    ring_add_head(ring, record, state == TARGET_TRACED ? RECORD_JOIN : RECORD_LEAVE, sizeof *record,
                  pid, pid);
    return ring_commit(ring);
}
