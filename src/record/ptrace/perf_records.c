#include "record/ptrace/perf_records.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"
#include "model/task_state.h"
#include "record/ptrace/records.h"
#include "record/sources/common/stack_mappings_wire.h"
#include "record/sources/sched/records.h"

#define EXEC_WAIT_MAX (20 * MILLISECOND)
#define EXEC_POLL_MICROSECONDS 200

/* Where each of perf's registers, in its order, lies among the saved ones. */
#if defined(__x86_64__)
/* All but the four data segments, which 64-bit kernels refuse. */
#define REGISTER_MASK 0xff0fffU
static const uint8_t places[] = {10,         5,  11, 12, 13, 14, 4, SAVED_SP, SAVED_IP, 18,
                                 SAVED_MODE, 15, 9,  8,  7,  6,  3, 2,        1,        0};
#define REGISTER_COUNT COUNT_OF(places)
#define PLACE(index) places[index]
#else
#define REGISTER_COUNT 33U
#define REGISTER_MASK ((UINT64_C(1) << REGISTER_COUNT) - 1)
#define PLACE(index) (index)
#endif

/* It begins a sample, and ends any other record. */
struct perf_identity {
    int32_t pid;
    int32_t tid;
    uint64_t time;
    uint64_t event; /* the one that was opened, also in a thread that inherited it */
};

struct task_change {
    int32_t pid;
    int32_t parent_pid;
    int32_t tid;
    int32_t parent_tid;
};

struct new_name {
    int32_t pid;
    int32_t tid;
    char name[];
};

struct new_mapping {
    int32_t pid;
    int32_t tid;
    uint64_t start;
    uint64_t size;
    uint64_t offset;
    uint32_t device[2];
    uint64_t inode;
    uint64_t generation;
    uint32_t protection;
    uint32_t flags;
    char path[];
};

void perf_choose_layout(struct perf_event_attr *attributes, uint32_t stack_size)
{
    attributes->sample_id_all = 1;
    attributes->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID;
    if (!stack_size)
        return;
    attributes->sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attributes->sample_regs_user = REGISTER_MASK;
    attributes->sample_stack_user = stack_size;
}

/* The period, the ABI and the registers, then the stack between its room and its true size. */
static void translate_sample(struct user_ring *ring, struct moment moment, const uint64_t *words)
{
    draft_sample(ring->draft, moment, *words++, 1);
    uint64_t abi = *words++;
    if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
        __u64 saved[SAVED_COUNT] = {0};
        for (size_t i = 0; i < REGISTER_COUNT; i++)
            saved[PLACE(i)] = *words++;
        if (abi == PERF_SAMPLE_REGS_ABI_32)
            saved[SAVED_MODE] = SAVED_MODE_32_BITS;
        draft_add_registers(ring->draft, saved);
        uint64_t room = *words++;
        if (room)
            draft_add_stack_memory(ring->draft, SAVED_STACK_POINTER(saved), words,
                                   MIN(words[room / sizeof *words], room));
    }
    user_ring_put(ring, false, 1);
}

static void translate_switch(struct user_ring *ring, struct moment moment, unsigned flags)
{
    unsigned kind = flags & PERF_RECORD_MISC_SWITCH_OUT ? RECORD_SWITCH_OUT : RECORD_SWITCH_IN;
    struct record_header *record =
        draft_begin(ring->draft, kind, sizeof *record, moment.pid, moment.tid, moment.ts);
    record->piece.detail =
        flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? STATE_RUNNABLE : STATE_BLOCKED;
    user_ring_put(ring, false, 1);
}

/*
 * The kernel tells of an exec before it has put the arguments in place, so one that has only just
 * begun is given a moment. The words in /proc may also be those of a later exec by now.
 */
static void add_command(struct draft *draft, const struct new_name *change, uint64_t ts)
{
    size_t without_command = draft->size;
    for (;; usleep(EXEC_POLL_MICROSECONDS)) {
        draft_add_command(draft, change->pid);
        struct proc_stat stat;
        if (!proc_read_stat(change->pid, change->pid, &stat) ||
            strcmp(stat.name, change->name) != 0) {
            draft->size = without_command;
            return;
        }
        if (draft->size > without_command || stat.is_exiting || clock_now() > ts + EXEC_WAIT_MAX)
            return;
    }
}

static void translate_name(struct user_ring *ring, uint64_t ts, const struct new_name *change,
                           bool is_exec)
{
    struct moment moment = {change->pid, change->tid, ts};
    draft_rename(ring->draft, moment, change->name);
    user_ring_put(ring, true, 1);
    if (!is_exec)
        return;
    draft_exec(ring->draft, moment, OLD_TID_UNKNOWN, NULL);
    add_command(ring->draft, change, ts);
    user_ring_put(ring, true, 1);
    draft_code_range(ring->draft, moment, 0, UINT64_MAX, RANGE_NEW_PROGRAM | RANGE_UNFINISHED);
    user_ring_put(ring, true, 0);
}

static void translate_mapping(struct user_ring *ring, struct moment moment,
                              const struct new_mapping *added)
{
    struct listed_mapping mapping = {
        .start = added->start,
        .end = added->start + added->size,
        .offset = added->offset,
        .inode = added->inode,
        .path = strcmp(added->path, "//anon") == 0 ? "" : added->path,
    };
    draft_code_range(ring->draft, moment, mapping.start, mapping.end, 0);
    draft_add_mapping(ring->draft, moment.tid, &mapping);
    user_ring_put(ring, true, 0);
}

/* The kernel takes its events off a process that gains privileges, and reports that as an exit. */
static bool has_gained_privileges(int32_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    struct proc_stat stat;
    return readlink(path, (char[1]){0}, 1) < 0 && errno == EACCES &&
           proc_read_stat(pid, pid, &stat) && !stat.is_exiting;
}

static void translate_exit(struct user_ring *ring, struct moment moment)
{
    if (moment.tid == moment.pid && has_gained_privileges(moment.pid))
        draft_release(ring->draft, moment, RELEASE_PRIVILEGES, NULL);
    else
        draft_exit(ring->draft, moment, EXIT_STATUS_UNKNOWN);
    user_ring_put(ring, true, 1);
}

static void translate(struct user_ring *ring, const struct perf_event_header *header,
                      struct moment moment)
{
    const void *body = header + 1;
    const struct task_change *task = body;
    switch (header->type) {
    case PERF_RECORD_SAMPLE:
        return translate_sample(ring, moment,
                                (const void *)((const struct perf_identity *)body + 1));
    case PERF_RECORD_SWITCH:
        return translate_switch(ring, moment, header->misc);
    case PERF_RECORD_COMM:
        return translate_name(ring, moment.ts, body, header->misc & PERF_RECORD_MISC_COMM_EXEC);
    case PERF_RECORD_MMAP2:
        return translate_mapping(ring, moment, body);
    case PERF_RECORD_FORK:
        draft_fork(ring->draft, moment, task->pid, task->tid, 0);
        return user_ring_put(ring, true, 1);
    case PERF_RECORD_EXIT:
        return translate_exit(ring, (struct moment){task->pid, task->tid, moment.ts});
    default:
        return;
    }
}

static const struct perf_identity *identity_of(const struct perf_event_header *header)
{
    const struct perf_identity *end = (const void *)((const char *)header + header->size);
    return header->type == PERF_RECORD_SAMPLE ? (const void *)(header + 1) : end - 1;
}

bool perf_is_twin(struct perf_witnesses *witnesses, const struct perf_event_header *header)
{
    const struct perf_identity *identity = identity_of(header);
    struct perf_witness *witness =
        &witnesses->by_tid[(uint32_t)identity->tid % COUNT_OF(witnesses->by_tid)];
    /* After a long silence, the id may be that of a new thread. */
    if (witness->tid == identity->tid && witness->event != identity->event &&
        identity->time < witness->time + 2 * SECOND)
        return true;
    *witness = (struct perf_witness){identity->tid, identity->event, identity->time};
    return false;
}

uint64_t perf_translate(struct user_ring *ring, const struct perf_event_header *header,
                        int64_t clock_offset, const struct timed_processes *timed)
{
    const struct perf_identity *identity = identity_of(header);
    uint64_t ts = identity->time + (uint64_t)clock_offset;
    if (header->type != PERF_RECORD_SAMPLE || !is_timed_at(timed, identity->pid, ts))
        translate(ring, header, (struct moment){identity->pid, identity->tid, ts});
    return ts;
}
