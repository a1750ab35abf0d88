/*
 * How long a cgroup's CPU quota kept a thread off the CPUs.
 *
 * No tracepoint tells of throttling, and a throttled thread looks like any other that waits for a
 * CPU. But the kernel has a queue for each cgroup and CPU, with a clock that runs only while that
 * queue is throttled, by its own quota or a parent's. So that clock is read when a thread becomes
 * runnable, and again when it gets a CPU or moves to another queue. The rest of the wait was
 * competition.
 *
 * Until Linux 6.17, throttling holds every thread of the queue. Since then, a thread runs on until
 * it is about to leave the kernel, and only there is it marked and held.
 */
#pragma once

#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/sched/records.h"

/* Events give a priority as LTTng does: 20 for nice 0, and below 0 for real time. */
#define REAL_TIME_PRIORITIES 100
#define HELD_THREADS_MAX 4096
#define KNOWN_QUEUES 2048

struct kernfs_node___quota {
    const char *name;
    struct kernfs_node___quota *parent; /* until Linux 6.14 */
    struct kernfs_node___quota *__parent;
} KERNEL_TYPE;

struct cgroup___quota {
    struct kernfs_node___quota *kn;
} KERNEL_TYPE;

struct task_group___quota {
    struct {
        struct cgroup___quota *cgroup;
    } css;
    struct {
        int nr_throttled;
    } cfs_bandwidth;
} KERNEL_TYPE;

struct rq___quota {
    __u64 clock, clock_pelt;
    unsigned long lost_idle_time;
    int cpu;
} KERNEL_TYPE;

struct cfs_rq___quota {
    struct rq___quota *rq;
    struct task_group___quota *tg;
    int runtime_enabled, throttled, throttle_count;
    __u64 throttled_clock_self, throttled_clock_self_time; /* from Linux 6.6 */
    __u64 throttled_clock_pelt, throttled_clock_pelt_time;
    __u64 throttled_clock_task, throttled_clock_task_time; /* their names in early 5.15 */
} KERNEL_TYPE;

struct sched_entity___quota {
    struct sched_entity___quota *parent;
    struct cfs_rq___quota *cfs_rq;
} KERNEL_TYPE;

struct task_struct___quota {
    struct sched_entity___quota se;
    unsigned long nvcsw, nivcsw;
    bool throttled;
} KERNEL_TYPE;

struct quota_wait {
    __u64 since;    /* 0 unless the thread is waiting for a CPU */
    __u64 switches; /* the thread's, which tell a wait whose end was missed */
    __u64 queue;    /* 0 if throttling does not count at present */
    __u64 reading;  /* of that queue's clock */
    __u64 earlier;  /* the time in other queues */
    __u64 group;    /* whose quota it is, if that was seen */
};

/* By the task's address. Nothing may be allocated under the scheduler's locks. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, HELD_THREADS_MAX);
    __type(key, __u64);
    __type(value, struct quota_wait);
} quota_waits SEC(".maps");

/* A migration's tracepoint comes before the thread has its new queue. These were seen before. */
__u64 known_queues[KNOWN_QUEUES];

static __always_inline __u64 *queue_slot(const void *group, __u32 cpu)
{
    __u64 index = (((__u64)group * 0x9e3779b97f4a7c15ULL >> 40) + cpu) % KNOWN_QUEUES;
    CLAMP(index, KNOWN_QUEUES - 1);
    return &known_queues[index];
}

/* `now` is a reading of some CPU's clock, for when the queue's own may be old; or 0. */
static __always_inline __u64 throttled_time(const struct cfs_rq___quota *queue, __u64 now)
{
    const struct rq___quota *cpu = BPF_CORE_READ(queue, rq);
    __u64 clock = BPF_CORE_READ(cpu, clock), age = now > clock ? now - clock : 0;
    if (bpf_core_field_exists(queue->throttled_clock_self)) {
        __u64 since = BPF_CORE_READ(queue, throttled_clock_self);
        return BPF_CORE_READ(queue, throttled_clock_self_time) + (since ? clock + age - since : 0);
    }
    bool is_renamed = bpf_core_field_exists(queue->throttled_clock_pelt);
    __u64 total = is_renamed ? BPF_CORE_READ(queue, throttled_clock_pelt_time)
                             : BPF_CORE_READ(queue, throttled_clock_task_time);
    if (!BPF_CORE_READ(queue, throttle_count))
        return total;
    if (!is_renamed)
        return total + clock + age - BPF_CORE_READ(queue, throttled_clock_task);
    return total + BPF_CORE_READ(cpu, clock_pelt) - BPF_CORE_READ(cpu, lost_idle_time) + age -
           BPF_CORE_READ(queue, throttled_clock_pelt);
}

/* This is all that a thread without a quota pays for. */
static __always_inline bool has_quota(const struct task_struct *task)
{
    const struct sched_entity___quota *entity = &((const struct task_struct___quota *)task)->se;
    if (!bpf_core_field_exists(entity->cfs_rq->runtime_enabled))
        return false;
    /* A quota that was lifted may have held the thread until then. */
    if (bpf_core_field_exists(entity->cfs_rq->throttled_clock_self_time) &&
        entity->cfs_rq->throttled_clock_self_time)
        return true;
    for (int depth = 0; depth < GROUP_DEPTH_MAX && entity; depth++, entity = entity->parent)
        if (entity->cfs_rq->runtime_enabled)
            return true;
    return false;
}

/* The innermost group above the thread that is throttled now, or 0. */
__noinline __u64 weft_throttled_group(__u64 first)
{
    const struct sched_entity___quota *entity = (const void *)first;
    if (!bpf_core_field_exists(entity->cfs_rq->runtime_enabled))
        return 0;
    for (int depth = 0; depth < GROUP_DEPTH_MAX && entity; depth++) {
        const struct cfs_rq___quota *queue = BPF_CORE_READ(entity, cfs_rq);
        if (BPF_CORE_READ_BITFIELD_PROBED(queue, throttled))
            return (__u64)BPF_CORE_READ(queue, tg);
        entity = BPF_CORE_READ(entity, parent);
    }
    return 0;
}

/* The only group above the thread that has ever used up its quota, or 0. */
__noinline __u64 weft_sole_limited_group(__u64 first)
{
    const struct sched_entity___quota *entity = (const void *)first;
    const struct task_group___quota *found = NULL;
    if (!bpf_core_field_exists(entity->cfs_rq->runtime_enabled))
        return 0;
    for (int depth = 0; depth < GROUP_DEPTH_MAX && entity; depth++) {
        const struct task_group___quota *group = BPF_CORE_READ(entity, cfs_rq, tg);
        if (BPF_CORE_READ(group, cfs_bandwidth.nr_throttled)) {
            if (found)
                return 0;
            found = group;
        }
        entity = BPF_CORE_READ(entity, parent);
    }
    return (__u64)found;
}

/* As a plain number, which is all that the verifier lets a global function take. */
static __always_inline __u64 entity_address(const struct task_struct___quota *task)
{
    const void *entity = &task->se;
    __u64 address = 0;
    bpf_probe_read_kernel(&address, sizeof address, &entity);
    return address;
}

static __always_inline __u64 switch_count(const struct task_struct___quota *task)
{
    return task->nvcsw + task->nivcsw;
}

/* The thread has become runnable, or has left the CPU and still is. */
static __always_inline void quota_wait_begin(const struct task_struct *task, __u64 now)
{
    const struct task_struct___quota *waiter = (const void *)task;
    if (task->prio < REAL_TIME_PRIORITIES ||
        (bpf_core_field_exists(waiter->throttled) && !waiter->throttled) || !has_quota(task))
        return;
    const struct cfs_rq___quota *queue = BPF_CORE_READ(waiter, se.cfs_rq);
    struct quota_wait wait = {
        .since = bpf_ktime_get_ns(),
        .switches = switch_count(waiter),
        .queue = (__u64)queue,
        .reading = throttled_time(queue, now),
        .group =
            BPF_CORE_READ(queue, throttle_count) ? weft_throttled_group(entity_address(waiter)) : 0,
    };
    __u64 key = (__u64)task;
    struct quota_wait *known = bpf_map_lookup_elem(&quota_waits, &key);
    /* A thread that was preempted on its way to sleep is woken while it waits. */
    if (known && !(known->since && known->switches == wait.switches))
        *known = wait;
    else if (!known)
        bpf_map_update_elem(&quota_waits, &key, &wait, BPF_NOEXIST);
    __u64 *slot = queue_slot(BPF_CORE_READ(queue, tg), BPF_CORE_READ(queue, rq, cpu));
    if (*slot != wait.queue)
        *slot = wait.queue;
}

static __always_inline struct quota_wait *quota_wait_find(const struct task_struct *task)
{
    __u64 key = (__u64)task;
    struct quota_wait *wait = has_quota(task) ? bpf_map_lookup_elem(&quota_waits, &key) : NULL;
    return wait && wait->since && wait->switches == switch_count((const void *)task) ? wait : NULL;
}

/* If the thread was moved to another cgroup, its former queue may be gone. */
static __always_inline __u64 quota_wait_so_far(const struct task_struct___quota *waiter,
                                               const struct quota_wait *wait, __u64 now)
{
    const struct cfs_rq___quota *queue = BPF_CORE_READ(waiter, se.cfs_rq);
    __s64 more = (__u64)queue == wait->queue ? throttled_time(queue, now) - wait->reading : 0;
    return wait->earlier + (more > 0 ? more : 0);
}

static __always_inline void quota_wait_migrate(const struct task_struct *task, __u32 cpu)
{
    const struct task_struct___quota *waiter = (const void *)task;
    struct quota_wait *wait = quota_wait_find(task);
    if (!wait)
        return;
    wait->earlier = quota_wait_so_far(waiter, wait, 0);
    const struct task_group___quota *group = BPF_CORE_READ(waiter, se.cfs_rq, tg);
    const struct cfs_rq___quota *queue = (const void *)*queue_slot(group, cpu);
    bool counts = (!bpf_core_field_exists(waiter->throttled) || waiter->throttled) &&
                  BPF_CORE_READ(queue, tg) == group && BPF_CORE_READ(queue, rq, cpu) == (int)cpu;
    wait->queue = counts ? (__u64)queue : 0;
    wait->reading = throttled_time(queue, 0);
}

/* Adds the names of the group and of its parents to the record. False if that is not all of them.
 */
__noinline int weft_add_group(__u32 ring_index, __u64 address)
{
    const struct task_group___quota *group = (const void *)address;
    struct ring *ring = ring_at(ring_index);
    if (!ring || !bpf_core_field_exists(group->css))
        return false;
    const struct kernfs_node___quota *node = BPF_CORE_READ(group, css.cgroup, kn);
    for (int depth = 0; depth <= GROUP_DEPTH_MAX && node; depth++) {
        const struct kernfs_node___quota *parent = bpf_core_field_exists(node->__parent)
                                                       ? BPF_CORE_READ(node, __parent)
                                                       : BPF_CORE_READ(node, parent);
        if (!parent)
            return depth > 0;
        struct group_name_piece *piece = ring_reserve(ring, sizeof *piece);
        long size = piece ? bpf_probe_read_kernel_str(piece->name, sizeof piece->name,
                                                      BPF_CORE_READ(node, name))
                          : 0;
        if (size <= 0)
            return false;
        ring_add_piece(ring, &piece->piece, PART_PIECE, 0, sizeof piece->piece + size);
        node = parent;
    }
    return false;
}

/* The thread is about to run, or the recording ends. */
static __always_inline void quota_wait_end(const struct task_struct *task, __u64 now)
{
    const struct task_struct___quota *waiter = (const void *)task;
    struct quota_wait *wait = quota_wait_find(task);
    if (!wait)
        return;
    __u64 since = wait->since, duration = quota_wait_so_far(waiter, wait, now);
    wait->since = 0;
    struct ring *ring = duration ? ring_begin(RING_BULK, 1) : NULL;
    if (!ring)
        return;
    struct throttled_record *record = ring_reserve(ring, sizeof *record);
    if (!record) {
        ring_abandon(ring, 1);
        return;
    }
    record->duration = duration < ring->now - since ? duration : ring->now - since;
    ring_add_head(ring, &record->header, RECORD_THROTTLED, sizeof *record, task_pid(task),
                  task_tid(task));
    __u64 group = wait->group ?: weft_sole_limited_group(entity_address(waiter));
    record->header.piece.detail = group && weft_add_group(ring->index, group);
    ring_commit(ring);
}
