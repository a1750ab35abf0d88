/* What the kernel can see of the lock that a sleeping thread waits for. locks.c interprets it. */
#pragma once

#include "record/sources/common/python.bpf.h"
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/stack_files.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/waits/records.h"

#if defined(__TARGET_ARCH_x86)
enum {
    CALL_CLOSE = 3,
    CALL_FCNTL = 72,
    CALL_FLOCK = 73,
    CALL_FUTEX = 202
};
#else
enum {
    CALL_CLOSE = 57,
    CALL_FCNTL = 25,
    CALL_FLOCK = 32,
    CALL_FUTEX = 98
};
#endif
#define WAIT_FOR_RECORD_LOCK 7     /* F_SETLKW */
#define WAIT_FOR_OPEN_FILE_LOCK 38 /* F_OFD_SETLKW */
/* Count them in a long: a verifier can lose track of 32 bits that are kept on the stack. */
#define LOCK_STEPS 64
#define KNOWN_PIDS 4096
#define GIL_INTERVAL_MAX 1000000000
#define LOWEST_ADDRESS 0x10000

struct list_head___locks {
    void *next;
} KERNEL_TYPE;

struct file_lock_context___locks {
    struct list_head___locks flc_flock;
    struct list_head___locks flc_posix;
} KERNEL_TYPE;

struct inode___locks {
    unsigned short i_mode;
    struct file_lock_context___locks *i_flctx;
} KERNEL_TYPE;

struct file___locks {
    struct inode___locks *f_inode;
} KERNEL_TYPE;

struct fdtable___locks {
    unsigned int max_fds;
    struct file___locks **fd;
} KERNEL_TYPE;

struct files_struct___locks {
    struct fdtable___locks *fdt;
} KERNEL_TYPE;

struct task_struct___locks {
    struct files_struct___locks *files;
} KERNEL_TYPE;

/* Linux 6.9 moved these members into the second type, and renamed them. */
struct file_lock___locks {
    struct list_head___locks fl_list, fl_blocked_requests, fl_blocked_member;
    struct file_lock___locks *fl_blocker;
    struct file___locks *fl_file;
    unsigned int fl_pid;
} KERNEL_TYPE;

struct file_lock_core___locks {
    struct list_head___locks flc_list, flc_blocked_requests, flc_blocked_member;
    struct file_lock_core___locks *flc_blocker;
    struct file___locks *flc_file;
    int flc_pid;
} KERNEL_TYPE;

#define LOCK_OFFSET(member)                                                                        \
    (bpf_core_type_exists(struct file_lock_core___locks)                                           \
         ? bpf_core_field_offset(((struct file_lock_core___locks *)0)->flc_##member)               \
         : bpf_core_field_offset(((struct file_lock___locks *)0)->fl_##member))

/* A file lock has its holder's id in the initial namespace only. This gives the recorder's. */
__u64 known_pids[KNOWN_PIDS];

static __always_inline void remember_pid(const struct task_struct *task)
{
    __u32 global = task->tgid;
    if (constants.pid_namespace)
        known_pids[global % KNOWN_PIDS] = (__u64)global << 32 | task_pid(task);
}

static __always_inline __u32 recall_pid(__u32 global)
{
    __u64 known = known_pids[global % KNOWN_PIDS];
    return !constants.pid_namespace ? global : known >> 32 == global ? (__u32)known : 0;
}

struct current_call {
    long number; /* -1 outside of any */
    __u64 arguments[3];
};

static __always_inline struct current_call call_of(struct task_struct *task)
{
    const struct pt_regs *regs = (const void *)bpf_task_pt_regs(task);
#if defined(__TARGET_ARCH_x86)
    return (struct current_call){(long)regs->orig_ax, {regs->di, regs->si, regs->dx}};
#else
    return (struct current_call){regs->syscallno, {regs->orig_x0, regs->regs[1], regs->regs[2]}};
#endif
}

static __always_inline const struct file___locks *file_of(struct task_struct *task, __u64 fd)
{
    const struct task_struct___locks *owner = (const void *)task;
    const struct fdtable___locks *table = BPF_CORE_READ(owner, files, fdt);
    const struct file___locks *file = NULL;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
    return file;
}

static __always_inline __u64 word_at(__u64 address)
{
    __u64 word = 0;
    bpf_probe_read_kernel(&word, sizeof word, (const void *)address);
    return word;
}

/* The process that took every granted lock that has waiters; -1 if there are several; or 0. */
__noinline int weft_sole_locker(__u64 granted)
{
    int locker = 0;
    __u64 link = word_at(granted);
    for (long step = 0; step < LOCK_STEPS && link != granted; step++, link = word_at(link)) {
        __u64 lock = link - LOCK_OFFSET(list), waiters = lock + LOCK_OFFSET(blocked_requests);
        int pid = word_at(lock + LOCK_OFFSET(pid));
        if (word_at(waiters) == waiters)
            continue;
        if (locker && locker != pid)
            return -1;
        locker = pid;
    }
    return link == granted ? locker : -1;
}

/*
 * Each granted lock is the root of a tree of the requests that wait for it. This walks the trees to
 * find that process's request on that file, and returns the process that took the root; or 0.
 */
__noinline int weft_locker_ahead_of(__u64 granted, __u64 file, int pid)
{
    int root = 0, locker = 0;
    __u64 parent = 0, link = word_at(granted);
    for (long step = 0; step < LOCK_STEPS; step++) {
        if (link == granted)
            return locker;
        if (parent && link == parent + LOCK_OFFSET(blocked_requests)) {
            __u64 above = word_at(parent + LOCK_OFFSET(blocker));
            link = word_at(parent + (above ? LOCK_OFFSET(blocked_member) : LOCK_OFFSET(list)));
            parent = above;
            continue;
        }
        __u64 lock = link - (parent ? LOCK_OFFSET(blocked_member) : LOCK_OFFSET(list));
        int asker = word_at(lock + LOCK_OFFSET(pid));
        if (!parent) {
            root = asker;
        } else if (asker == pid && word_at(lock + LOCK_OFFSET(file)) == file) {
            /* Two of its threads wait, for different processes. */
            if (locker && locker != root)
                return 0;
            locker = root;
        }
        parent = lock;
        link = word_at(lock + LOCK_OFFSET(blocked_requests));
    }
    return 0;
}

static __always_inline void sight_file_lock(struct task_struct *task, struct lock_sight *sight,
                                            __u32 fd, bool is_flock)
{
    const struct file___locks *file = file_of(task, fd);
    const struct file_lock_context___locks *locks = BPF_CORE_READ(file, f_inode, i_flctx);
    sight->kind = is_flock ? LOCK_FLOCK : LOCK_RECORD;
    sight->fd = fd;
    sight->locker = 0;
    if (!locks)
        return;
    __u64 granted = (__u64)locks + (is_flock ? bpf_core_field_offset(locks->flc_flock)
                                             : bpf_core_field_offset(locks->flc_posix));
    int locker = weft_sole_locker(granted);
    if (locker < 0)
        locker = weft_locker_ahead_of(granted, (__u64)file, task->tgid);
    if (locker > 0)
        sight->locker = recall_pid(locker);
}

static __always_inline bool locks_file(const struct current_call *call)
{
    __u32 command = call->arguments[1];
    return call->number == CALL_FLOCK ||
           (call->number == CALL_FCNTL &&
            (command == WAIT_FOR_RECORD_LOCK || command == WAIT_FOR_OPEN_FILE_LOCK));
}

/*
 * The GIL is an interval in microseconds, its holder's state, a flag and a count, followed by a
 * condition variable. That state has the thread's pthread_t and then its id, at a place that
 * depends on the version. Returns the id, or 0 if the memory is anything else.
 */
__noinline int weft_gil_holder(__u64 futex)
{
    /* The futex is 40 bytes into the condition variable, or 32 from glibc 2.41. */
    __u64 words[4];
    if (bpf_probe_read_user(words, sizeof words, (const void *)((futex & ~7ULL) - 72)))
        return 0;
    __u64 holder = (__u32)words[2] == 1 && words[0] - 1 < GIL_INTERVAL_MAX   ? words[1]
                   : (__u32)words[3] == 1 && words[1] - 1 < GIL_INTERVAL_MAX ? words[2]
                                                                             : 0;
    if (holder < LOWEST_ADDRESS || holder % 8 ||
        bpf_probe_read_user(words, sizeof words, (const void *)(holder + THREAD_SELF_3_12 * 8)))
        return 0;
    if (words[0] >> 32 && words[0] % 16 == 0 && words[1] - 1 < FUTEX_TID_MASK)
        return words[1];
    return words[2] >> 32 && words[2] % 16 == 0 && words[3] - 1 < FUTEX_TID_MASK ? words[3] : 0;
}

/* Another thread's memory is out of reach here, so the recorder reads that. */
static __always_inline void sight_lock(struct task_struct *task, struct lock_sight *sight,
                                       const bool is_current)
{
    struct current_call call = call_of(task);
    __u32 operation = call.arguments[1];
    if (locks_file(&call))
        return sight_file_lock(task, sight, call.arguments[0], call.number == CALL_FLOCK);
    if (is_current && call.number == CALL_FUTEX &&
        (operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET &&
        (sight->locker = weft_gil_holder(call.arguments[0]))) {
        sight->kind = LOCK_GIL;
        return;
    }
    if (call.number != CALL_FUTEX || !futex_may_be_lock(operation, call.arguments[2]))
        return;
    sight->address = call.arguments[0];
    sight->operation = operation;
    sight->expected = call.arguments[2];
    const void *word = (const void *)call.arguments[0];
    if (is_current && bpf_probe_read_user(sight->words, sizeof sight->words, word))
        return;
    if (is_current && (operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET)
        bpf_probe_read_user(sight->before, sizeof sight->before, word - sizeof sight->before);
    sight->kind = LOCK_FUTEX;
}

/* Adds the path of one of the current thread's descriptors to the record that is being written. */
__noinline int weft_add_lock_file(__u32 ring_index, __u32 fd)
{
    struct ring *ring = ring_at(ring_index);
    const void *file = file_of(current_task(), fd);
    struct code_piece *path = ring && file ? ring_reserve(ring, sizeof *path) : NULL;
    if (!path)
        return 0;
    code_file_name(file, path);
    ring_add_piece(ring, &path->piece, PART_PIECE, CODE_FILE,
                   __builtin_offsetof(struct code_piece, names) + path->names_size);
    return 0;
}
