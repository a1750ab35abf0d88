/* The routines that a probe's emitted program calls, beside the common ones. */
#include "probe/program/wire.h"
#include "record/sources/common/contents.bpf.h"
#include "record/sources/common/routines.bpf.h"
#include "record/sources/probes/vectors.bpf.h"

#define PAGE_SIZE_LEAST 4096
#define STATE_TRUNCATED 1
#define STATE_UNREADABLE 4

/* The sizes of both are set before loading. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(key_size, sizeof(__u32));
} workspaces SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(struct call_key));
} calls SEC(".maps");

/* How many calls found no room. */
__u64 calls_refused;

/* The number of the point that was hit, or -1 if this hit is not one to report. */
ROUTINE long weft_user_point(void *context)
{
    __u64 cookie = bpf_get_attach_cookie(context);
    __u32 owner = cookie >> COOKIE_OWNER_SHIFT;
    __u32 pid = task_pid(current_task());
    /* A process that shares the memory of another, as after vfork, runs into its probes too. */
    if (!is_traced(pid) || (owner && owner != pid))
        return -1;
    return (__u32)cookie;
}

ROUTINE int weft_lose(void)
{
    struct ring *ring = ring_begin(RING_BULK, 1);
    return ring ? ring_abandon(ring, 1) : 0;
}

/* Global, so that its loop is verified once. */
__noinline int weft_claim_workspace(void)
{
    __u32 first = bpf_get_smp_processor_id() * WORKSPACES_PER_CPU;
    for (__u32 step = 0; step < WORKSPACES_SHARED; step++) {
        __u32 index = first + step;
        struct workspace *workspace = bpf_map_lookup_elem(&workspaces, &index);
        if (workspace && !__sync_val_compare_and_swap(&workspace->busy, 0, 1))
            return index;
    }
    return -1;
}

ROUTINE struct workspace *weft_take(void)
{
    __u32 index = weft_claim_workspace();
    return bpf_map_lookup_elem(&workspaces, &index);
}

ROUTINE int weft_release(struct workspace *workspace)
{
    __atomic_exchange_n(&workspace->busy, 0, __ATOMIC_SEQ_CST);
    return 0;
}

static __always_inline struct call_key key_of(__u64 stack, __u32 site)
{
    return (struct call_key){stack, task_tid(current_task()), site};
}

/* Forgets a call. Not 0 if there was none. */
ROUTINE long weft_end_call(__u64 stack, __u64 site)
{
    struct call_key key = key_of(stack, site);
    return bpf_map_delete_elem(&calls, &key);
}

/* Stores the workspace as a call that has begun. Not 0 if there is no room. */
ROUTINE long weft_begin_call(__u64 stack, __u64 site, struct workspace *workspace)
{
    struct call_key key = key_of(stack, site);
    workspace->entry_time = bpf_ktime_get_ns();
    if (!bpf_map_update_elem(&calls, &key, &workspace->entry_time, BPF_ANY))
        return 0;
    __sync_fetch_and_add(&calls_refused, 1);
    /* An earlier call at this depth must not be taken for it. */
    bpf_map_delete_elem(&calls, &key);
    return -1;
}

ROUTINE void *weft_find_call(__u64 stack, __u64 site)
{
    struct call_key key = key_of(stack, site);
    return bpf_map_lookup_elem(&calls, &key);
}

/* A kernel function's pointers may lead to either side. */
ROUTINE long weft_read_any(void *target, __u64 size, const void *address)
{
    return (__s64)address < 0 ? bpf_probe_read_kernel(target, size, address)
                              : bpf_probe_read_user(target, size, address);
}

/* These read a string into `size` bytes and one spare, and return its enum value_state. */
static __always_inline long end_string(char *target, __u64 size, long length)
{
    target[size - 1] = 0;
    return length <= 0 ? STATE_UNREADABLE : length > size ? STATE_TRUNCATED : 0;
}

ROUTINE long weft_string_any(char *target, __u64 size, const char *address)
{
    return end_string(target, size,
                      (__s64)address < 0 ? bpf_probe_read_kernel_str(target, size + 1, address)
                                         : bpf_probe_read_user_str(target, size + 1, address));
}

ROUTINE long weft_string_user(char *target, __u64 size, const char *address)
{
    return end_string(target, size, bpf_probe_read_user_str(target, size + 1, address));
}

/* Brings in the pages that the process has not touched yet, as those of a literal often are. */
ROUTINE long weft_string_paging(char *target, __u64 size, const char *address)
{
    long length = bpf_probe_read_user_str(target, size + 1, address);
    if (length < 0 && !bpf_copy_from_user(target, 1, address)) {
        length = bpf_probe_read_user_str(target, size + 1, address);
        const char *next_page = (const char *)((__u64)address | (PAGE_SIZE_LEAST - 1)) + 1;
        if (length < 0 && !bpf_copy_from_user(target, 1, next_page))
            length = bpf_probe_read_user_str(target, size + 1, address);
    }
    return end_string(target, size, length);
}

/*
 * For a kprobe on arm64, whose stack begins with its own address, which is no return address. At a
 * function's entry it also lacks the caller, which is then only in the link register.
 */
ROUTINE int weft_stack_linked(struct ring *ring, __u64 *registers, __u64 is_entry)
{
    struct stack_kernel_piece *kernel = ring_reserve(ring, sizeof *kernel);
    if (!kernel)
        return weft_stack(ring, registers, 1);
    __u64 known = 1 + is_entry;
    kernel->addresses[0] = registers[SAVED_IP] + 4;
    kernel->addresses[1] = registers[LINK_REGISTER];
    long size = bpf_get_stack(registers, kernel->addresses + known,
                              (STACK_KERNEL_DEPTH - 2) * sizeof(__u64), 1);
    stack_add_kernel(ring, kernel, known * sizeof(__u64) + (size > 0 ? size : 0), 0);
    if (!stack_capture_user(ring))
        kernel->piece.detail = STACK_USER_MISSING;
    return 0;
}

/* For fentry and fexit. A kernel that jumps to them leaves no trace of the function on the stack.
 */
ROUTINE int weft_stack_of_function(struct ring *ring, void *context)
{
    struct stack_kernel_piece *kernel = ring_reserve(ring, sizeof *kernel);
    if (!kernel)
        return weft_stack(ring, context, 0);
    kernel->addresses[0] = bpf_get_func_ip(context) + 1;
    long size =
        bpf_get_stack(context, kernel->addresses + 1, (STACK_KERNEL_DEPTH - 1) * sizeof(__u64), 0);
    stack_add_kernel(ring, kernel, sizeof(__u64) + (size > 0 ? size : 0), STACK_LEAF_GIVEN);
    if (!stack_capture_user(ring))
        kernel->piece.detail |= STACK_USER_MISSING;
    return 0;
}

ROUTINE __u64 weft_thread_pointer(void)
{
    return THREAD_POINTER((const struct task_struct___stack *)current_task());
}

/*
 * In place of an event, for the probes of --tls. The payload has a state for each of four values,
 * and then those: the stream, the buffer, where a size may be written, and the result.
 */
ROUTINE int weft_plain_text(const struct workspace *workspace, __u64 use)
{
    const __u64 *values = (const __u64 *)workspace->payload + 1;
    __u64 size = 0;
    if (!(use & PLAIN_TEXT_ENDS) && !workspace->payload[3]) {
        if ((__s32)values[3] <= 0)
            return 0;
        size = (__u32)values[3];
        if (use & PLAIN_TEXT_COUNTS_APART)
            bpf_probe_read_user(&size, sizeof size, (const void *)values[2]);
    }
    struct ring *ring = ring_begin(RING_BULK, 0);
    if (!ring)
        return 0;
    struct plain_text_record *record = ring_reserve(ring, sizeof *record);
    if (!record)
        return ring_abandon(ring, 0);
    record->stream = values[0];
    record->began = workspace->entry_time;
    record->size = size;
    weft_head(ring, &record->header, RECORD_PLAIN_TEXT, sizeof *record, use);
    copy_contents(ring->index, values[1], size, 0, false);
    return ring_commit(ring);
}

// clang-format off
ROUTINES(COMMON_ROUTINES
         NAMED(weft_user_point) NAMED(weft_lose) NAMED(weft_take) NAMED(weft_release)
         NAMED(weft_begin_call) NAMED(weft_find_call) NAMED(weft_end_call)
         NAMED(weft_read_any) NAMED(weft_string_any) NAMED(weft_string_user)
         NAMED(weft_string_paging) NAMED(weft_thread_pointer) NAMED(weft_vectors)
         NAMED(weft_stack_linked) NAMED(weft_stack_of_function) NAMED(weft_plain_text))
// clang-format on
