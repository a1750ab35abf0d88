/*
 * Finds the descriptor that a ready epoll entry was registered for.
 *
 * The kernel hands back only `data`, and keeps its registrations (struct epitem) in a tree ordered
 * by file. So we index their addresses by set and data: each new one as epoll_ctl returns, and all
 * of a set's when it is first waited on. The index holds nothing but addresses. Every answer is
 * read from the registration itself, after checking that it is still in force, so one that close()
 * removed without a word is never believed, and its place is free again.
 *
 * An untraced process or io_uring may give a registration, unseen, the same data as one that we
 * know. So after an untraced process's epoll_ctl on a set, or when the set has more registrations
 * than we know of, it gives no answers until it has been walked again. What io_uring does cannot be
 * told from its system calls. But the kernel leaves each level-triggered registration that it
 * reports on the ready list, so one of those is believed if it is there. In a process that uses
 * io_uring, any other is believed only if the set was walked at this very wait. A small set is
 * walked at each wait, as far as the time for scans allows.
 */
#pragma once

#include "record/sources/common/registers.bpf.h"
#include "record/sources/syscalls/describe.bpf.h"

#if defined(__TARGET_ARCH_x86)
#define CALL_EPOLL_CTL 233
#else
#define CALL_EPOLL_CTL 21
#endif
#define CALL_URING_SETUP 425 /* io_uring_enter is the next */
#define EPOLL_CTL_ADD 1
#define EPOLL_CTL_DEL 2
#define EPOLLET (1U << 31)
#define EPOLLONESHOT (1U << 30)
#define EPOLL_BUCKETS 32768U
#define BUCKET_PLACES 7
#define WATCHERS_MAX 128 /* sets that watch one file */
#define SCAN_BATCH 256   /* a scan visits up to the square of this */
#define READY_BATCH 32

/* Scans after the first may take one part in this many of the time, and save up for so long. */
#define SCAN_SHARE 1000
#define SCAN_SAVINGS 1000000000ULL
/* A set is small if a scan takes no longer than this. Its routine scans leave half the savings. */
#define SHORT_SCAN 50000
/* An untraced epoll_ctl is seen as it begins, and is taken to be over after this long. */
#define CHANGE_TIME 1000000000ULL
#define URING_USERS 4096U

struct epoll_bucket {
    __u64 items[BUCKET_PLACES];
    __u64 has_overflowed; /* then no answer from it is certain */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, EPOLL_BUCKETS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct epoll_bucket));
} epoll_index SEC(".maps");

struct epoll_set {
    __u64 next_scan;
    __u64 known_count; /* what count_of would say if nothing had been added unseen */
    __u64 scanned_at;
    __u64 changing_until; /* by an untraced process */
    __u32 is_indexed;
    __u32 is_small;
};

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct epoll_set));
} epoll_sets SEC(".maps");

/* By process id, modulo the size: whether a traced process has used io_uring. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, URING_USERS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} uring_users SEC(".maps");

static __always_inline __u32 *uring_user(__u32 pid)
{
    __u32 slot = pid % URING_USERS;
    return bpf_map_lookup_elem(&uring_users, &slot);
}

static __always_inline __u32 bucket_number(__u64 set, __u64 data)
{
    return hash_add(hash_add(0, set), data) & (EPOLL_BUCKETS - 1);
}

/* A registration is on its file's list for just as long as it is in force. */
static __always_inline bool is_in_force(__u64 item)
{
    __u64 back = READ(epitem, item, back);
    /* Unlinking leaves a poison value, which is not worth a fault. Kernel addresses begin 0xf. */
    return back >> 60 == 0xf && READ_AT(__u64, back) == item + OFFSET(epitem, fllink);
}

/* The bucket that the registration belongs in, or -1 if it is no more. */
__noinline int item_bucket(__u64 item)
{
    if (!item || !is_in_force(item))
        return -1;
    return bucket_number(READ(epitem, item, ep), READ(epitem, item, data));
}

static __always_inline bool is_registration(__u64 item, __u64 set, __u64 data)
{
    return READ(epitem, item, data) == data && READ(epitem, item, ep) == set && is_in_force(item);
}

/* The kernel reports only the events that were asked for, but a one-shot then forgets those. */
__noinline int item_matches(__u64 item, __u64 set, __u64 data, __u32 events)
{
    if (!is_registration(item, set, data))
        return false;
    __u32 asked = events ? READ_AS(__u32, epitem, item, events) : 0;
    return !(events & ~asked) || asked & EPOLLONESHOT;
}

__noinline int index_item(__u64 item)
{
    int number = item_bucket(item);
    struct epoll_bucket *bucket = bpf_map_lookup_elem(&epoll_index, &number);
    if (!bucket)
        return 0;
    for (__u32 place = 0; place < BUCKET_PLACES; place++)
        if (bucket->items[place] == item)
            return 0;
    for (__u32 place = 0; place < BUCKET_PLACES; place++) {
        __u64 old = RING_ONCE(bucket->items[place]);
        if (item_bucket(old) != number &&
            __sync_val_compare_and_swap(&bucket->items[place], old, item) == old)
            return 0;
    }
    bucket->has_overflowed = true;
    return 0;
}

static __always_inline __u64 epoll_set_of(__u64 task, __u32 epfd)
{
    __u64 file = descriptor_file(task, epfd);
    return file ? READ(file, file, private_data) : 0;
}

/* From Linux 6.4 on, each registration holds a reference to its set. Before, this is always 0. */
static __always_inline __u64 count_of(__u64 set)
{
    return OFFSET(eventpoll, refcount) ? READ_AS(__u32, eventpoll, set, refcount) : 0;
}

/* Takes note of removals, which close() makes unseen. Returns whether any were added unseen. */
static __always_inline bool has_strangers(struct epoll_set *state, __u64 set)
{
    __u64 known = RING_ONCE(state->known_count), count = count_of(set);
    if (count < known)
        __sync_val_compare_and_swap(&state->known_count, known, count);
    return count > known;
}

/* Indexes the registration if it is the one asked for. Returns the next link, or 0 to stop. */
__noinline long index_if_same(__u64 link, __u64 set, __u32 fd)
{
    __u64 item = link - OFFSET(epitem, fllink);
    if (READ(epitem, item, ep) != set || READ_AS(__u32, epitem, item, fd) != fd)
        return READ(epitem, item, next);
    index_item(item);
    return 0;
}

/* After an epoll_ctl that succeeded. */
__noinline int follow_registration(__u32 epfd, __u32 operation, __u32 fd)
{
    __u64 task = bpf_get_current_task();
    __u64 set = epoll_set_of(task, epfd);
    __u64 file = operation == EPOLL_CTL_DEL ? 0 : descriptor_file(task, fd);
    __u64 watchers = set && file ? READ(file, file, f_ep) : 0;
    __u64 link = watchers ? READ_AT(__u64, watchers) : 0;
    for (__u32 seen = 0; link && seen < WATCHERS_MAX; seen++)
        link = index_if_same(link, set, fd);
    struct epoll_set *state = bpf_map_lookup_elem(&epoll_sets, &set);
    if (!state)
        return 0;
    if (link)
        state->is_indexed = false;
    if (operation == EPOLL_CTL_ADD)
        __sync_fetch_and_add(&state->known_count, 1);
    has_strangers(state, set);
    return 0;
}

__noinline int note_untraced_change(__u32 epfd)
{
    __u64 set = epoll_set_of(bpf_get_current_task(), epfd);
    struct epoll_set *state = bpf_map_lookup_elem(&epoll_sets, &set);
    if (state)
        state->changing_until = bpf_ktime_get_ns() + CHANGE_TIME;
    return 0;
}

/* At the entry of every call on the machine. */
static __always_inline void watch_unseen_changes(const struct pt_regs *regs, __u32 number,
                                                 __u32 pid, bool is_ignored)
{
    if (is_ignored && number == CALL_EPOLL_CTL) {
        note_untraced_change(first_argument(regs));
    } else if (!is_ignored && number - CALL_URING_SETUP < 2) {
        __u32 *user = uring_user(pid);
        if (user && !*user)
            *user = true;
    }
}

static __always_inline void scan_push(struct capture *capture, __u64 node)
{
    if (node)
        capture->epoll.nodes[capture->epoll.depth++ & (TREE_DEPTH_MAX - 1)] = node;
}

__noinline int scan_one(struct capture *capture)
{
    if (!capture || capture->epoll.depth > TREE_DEPTH_MAX - 2)
        return WALK_FAILED;
    if (!capture->epoll.depth)
        return WALK_DONE;
    __u64 top = --capture->epoll.depth;
    OPAQUE(top);
    __u64 item = capture->epoll.nodes[top & (TREE_DEPTH_MAX - 1)] - OFFSET(epitem, rbn);
    if (READ(epitem, item, ep) != capture->epoll.set)
        return WALK_FAILED;
    scan_push(capture, READ(epitem, item, left));
    scan_push(capture, READ(epitem, item, right));
    index_item(item);
    return WALK_ON;
}

__noinline int scan_batch(struct capture *capture)
{
    int result = WALK_ON;
    for (__u32 i = 0; i < SCAN_BATCH && result == WALK_ON; i++)
        result = scan_one(capture);
    return result;
}

/* Scans the set if there is cause, or if `again`, time allowing. Returns whether it is indexed. */
__noinline int index_set(struct capture *capture, int again)
{
    if (!capture || !capture->epoll.set)
        return false;
    __u64 set = capture->epoll.set;
    struct epoll_set *known = bpf_map_lookup_elem(&epoll_sets, &set);
    struct epoll_set state = known ? *known : (struct epoll_set){};
    if (known && (has_strangers(known, set) || state.scanned_at < state.changing_until))
        state.is_indexed = false;
    bool is_routine = state.is_indexed && !again;
    if (is_routine && !state.is_small)
        return true;
    __u64 start = bpf_ktime_get_ns();
    if (start < state.next_scan + (is_routine ? SCAN_SAVINGS / 2 : 0))
        return state.is_indexed;

    state.known_count = count_of(set);
    capture->epoll.depth = 0;
    scan_push(capture, READ(eventpoll, set, root));
    int result = WALK_ON;
    for (__u32 i = 0; i < SCAN_BATCH && result == WALK_ON; i++)
        result = scan_batch(capture);
    if (state.next_scan + SCAN_SAVINGS < start)
        state.next_scan = start - SCAN_SAVINGS;
    __u64 cost = bpf_ktime_get_ns() - start;
    state.next_scan += cost * SCAN_SHARE;
    state.is_small = cost <= SHORT_SCAN;
    state.is_indexed |= result == WALK_DONE;
    state.scanned_at = start;
    capture->epoll.trusts_edges |= result == WALK_DONE;
    if (known) {
        /* In place, so as not to undo a change of `changing_until` meanwhile. */
        known->next_scan = state.next_scan;
        known->known_count = state.known_count;
        known->is_small = state.is_small;
        known->is_indexed = state.is_indexed;
        known->scanned_at = start;
    } else {
        bpf_map_update_elem(&epoll_sets, &set, &state, BPF_ANY);
    }
    return state.is_indexed;
}

enum {
    ITEM_MISSING = 0,
    ITEM_AMBIGUOUS = 1,
};

/* The one registration in the set that can have reported this, or one of the above. */
__noinline long find_item(__u64 set, __u64 data, __u32 events)
{
    __u32 number = bucket_number(set, data);
    const struct epoll_bucket *bucket = bpf_map_lookup_elem(&epoll_index, &number);
    if (!bucket || bucket->has_overflowed)
        return ITEM_AMBIGUOUS;
    __u64 found = ITEM_MISSING;
    /* Places fill from the first, and are never emptied. */
    for (__u32 place = 0; place < BUCKET_PLACES; place++) {
        __u64 item = RING_ONCE(bucket->items[place]);
        if (!item)
            break;
        if (item == found || !item_matches(item, set, data, events))
            continue;
        if (found)
            return ITEM_AMBIGUOUS;
        found = item;
    }
    return found;
}

/* The same, with no call where the bucket has only ever held one. */
static __always_inline __u64 find_lone_item(__u64 set, __u64 data)
{
    __u32 number = bucket_number(set, data);
    const struct epoll_bucket *bucket = bpf_map_lookup_elem(&epoll_index, &number);
    __u64 item = bucket && !bucket->items[1] ? RING_ONCE(bucket->items[0]) : 0;
    return item && is_registration(item, set, data) ? item : find_item(set, data, 0);
}

static __always_inline bool is_edge(__u64 item)
{
    return READ_AS(__u32, epitem, item, events) & (EPOLLET | EPOLLONESHOT);
}

static __always_inline bool may_have_reported(const struct capture *capture, __u64 item)
{
    return is_edge(item) ? capture->epoll.trusts_edges
                         : READ(epitem, item, rdllink) != item + OFFSET(epitem, rdllink);
}

/* WALK_FAILED asks for a scan, after which the same entry is tried once more. */
__noinline int resolve_one(struct capture *capture)
{
    if (!capture || capture->list.next >= capture->list.count)
        return WALK_DONE;
    __u64 end = capture->list.at + (capture->list.next + 1) * (__u64)EPOLL_EVENT_SIZE;
    __u64 data = copied_word(capture, end - sizeof data);
    __u64 item = find_lone_item(capture->epoll.set, data);
    if (item > ITEM_AMBIGUOUS && !may_have_reported(capture, item))
        item = ITEM_MISSING;
    if (item == ITEM_MISSING && !capture->has_scanned)
        return WALK_FAILED;
    /* The events only break a tie, since another thread may have changed what is asked for. */
    if (item == ITEM_AMBIGUOUS) {
        item = find_item(capture->epoll.set, data, copied_word(capture, end - EPOLL_EVENT_SIZE));
        if (item > ITEM_AMBIGUOUS && !capture->epoll.trusts_edges && is_edge(item))
            item = ITEM_MISSING;
    }
    capture->list.next++;
    __s32 fd = item > ITEM_AMBIGUOUS ? READ_AS(__s32, epitem, item, fd) : -1;
    write_mark(capture, PIECE_REGISTERED, fd);
    if (fd >= 0)
        describe(capture, fd, READ(epitem, item, file));
    return WALK_ON;
}

__noinline int resolve_batch(struct capture *capture)
{
    int result = WALK_ON;
    for (__u32 i = 0; i < READY_BATCH && result == WALK_ON; i++)
        result = resolve_one(capture);
    return result;
}

__noinline int copy_ready(struct capture *capture, __u32 operand)
{
    if (!capture)
        return 0;
    capture->operand = operand;
    __u64 address = capture->operands[operand & (OPERANDS - 1)];
    __u64 ready = capture->operands[OPERAND_RESULT];
    __u64 count = at_most(ready, CHUNK_SIZE / EPOLL_EVENT_SIZE);
    if (!copy_memory(capture, PIECE_MEMORY, address, count * EPOLL_EVENT_SIZE,
                     ready * EPOLL_EVENT_SIZE))
        return 0;
    capture->list.at = capture->copied_at;
    capture->list.next = 0;
    capture->list.count = count;
    capture->has_scanned = false;
    capture->epoll.set = epoll_set_of(capture->task, capture->operands[0]);
    const __u32 *user = uring_user(capture->pid);
    capture->epoll.trusts_edges = user && !*user;
    if (!index_set(capture, false))
        return 0;
    for (__u32 i = 0; i < CHUNK_SIZE / EPOLL_EVENT_SIZE / READY_BATCH + 2; i++) {
        int result = resolve_batch(capture);
        if (result == WALK_DONE)
            break;
        if (result == WALK_FAILED) {
            capture->has_scanned = true;
            index_set(capture, true);
        }
    }
    return 0;
}
