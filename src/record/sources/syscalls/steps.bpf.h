/* Carries out the steps of a plan. A step that meets a list leaves it to be worked through. */
#pragma once

#include "record/sources/syscalls/epoll.bpf.h"
#include "record/sources/syscalls/rare_steps.bpf.h"

#define LIST_BATCH 72 /* a list has up to the square of this many turns */
#define SOL_SOCKET 1
#define SCM_RIGHTS 1
#define MSG_TRUNC 0x20

/* Each member of struct mmsghdr takes one of the program's words. struct msghdr lacks the last. */
enum message_word {
    WORD_NAME,
    WORD_NAME_LENGTH,
    WORD_VECTOR,
    WORD_VECTOR_LENGTH,
    WORD_CONTROL,
    WORD_CONTROL_LENGTH,
    WORD_FLAGS,
    WORD_TRANSFERRED,
    MESSAGE_WORDS,
};

#define MESSAGE_WORD(capture, at, index)                                                           \
    copied_pointer(capture, (at) + (index) * (__u64)(capture)->word_size)

static __always_inline void start_list(struct capture *capture, enum action action, __u64 at,
                                       __u32 unit, __u32 count)
{
    capture->list.action = action;
    capture->list.at = at;
    capture->list.unit = unit;
    capture->list.next = 0;
    capture->list.count = count;
}

static __always_inline void note_capacity(struct capture *capture, __u32 index, __u64 address)
{
    __u32 room;
    if (!bpf_probe_read_user(&room, sizeof room, (const void *)address))
        capture->memo.capacities |= (at_most(room, SOCKET_ADDRESS_MAX) + 1) << index * 8;
}

/* The kernel reports an object's whole length, but writes no more than there was room for. */
static __always_inline int copy_filled(struct capture *capture, __u32 index, __u64 address,
                                       __u64 length, __u64 most)
{
    __u8 capacity = capture->memo.capacities >> index * 8;
    if (length && !capacity)
        return add_mark(capture, PIECE_MEMORY, capture->operand | MEMORY_UNKNOWN);
    return copy_memory(capture, PIECE_MEMORY, address,
                       at_most(at_most(length, most), capacity - 1ULL), length);
}

static __always_inline bool is_written(const struct capture *capture)
{
    return capture->is_exit && !capture->is_retry;
}

/* Of a vector that the kernel wrote, only the first `written` bytes hold data. */
static __always_inline int copy_vector(struct capture *capture, __u64 address, __u32 count,
                                       __u64 written)
{
    const __u64 unit = 2ULL * capture->word_size;
    if (copy_memory(capture, PIECE_MEMORY, address, count * unit, count * unit) &&
        settings.data_bytes) {
        start_list(capture, ACTION_VECTOR, capture->copied_at, unit, capture->copied / unit);
        capture->list.unread = is_written(capture) ? written : -1;
    }
    return 0;
}

/*
 * Control messages are walked as a list of ints. `unread` is the index at which the descriptors of
 * the message in hand end; what comes then is the next message's header.
 */
static __always_inline void list_control(struct capture *capture)
{
    start_list(capture, ACTION_CONTROL, capture->copied_at, sizeof(int),
               capture->copied / sizeof(int));
    capture->list.unread = 0;
}

static __always_inline void enter_control_message(struct capture *capture, __u32 index)
{
    const __u32 word = capture->word_size / sizeof(int), header = word + 2;
    index += index & (word - 1);
    __u64 at = capture->list.at + index * sizeof(int);
    __u64 length = at_most(copied_pointer(capture, at), CONTROL_MAX);
    __u64 kind = copied_word(capture, at + capture->word_size);
    if (index + header > capture->list.count || length < header * sizeof(int)) {
        capture->list.count = 0;
    } else if (kind == (SOL_SOCKET | (__u64)SCM_RIGHTS << 32) ||
               kind == (SOL_SOCKET | (__u64)CONTROL_PIDFD << 32)) {
        capture->list.next = index + header;
        capture->list.unread = index + length / sizeof(int);
    } else {
        capture->list.next = index + (length + sizeof(int) - 1) / sizeof(int);
    }
}

static __always_inline void copy_name_and_control(struct capture *capture, __u32 index, __u64 at)
{
    __u64 name = MESSAGE_WORD(capture, at, WORD_NAME);
    __u32 length = name ? MESSAGE_WORD(capture, at, WORD_NAME_LENGTH) : 0;
    if (is_written(capture))
        copy_filled(capture, index & (MESSAGES_MAX - 1), name, length, SOCKET_ADDRESS_MAX);
    else
        copy_memory(capture, PIECE_MEMORY, name, at_most(length, SOCKET_ADDRESS_MAX), length);
    __u64 control = MESSAGE_WORD(capture, at, WORD_CONTROL);
    __u64 size = control ? MESSAGE_WORD(capture, at, WORD_CONTROL_LENGTH) : 0;
    if (copy_memory(capture, PIECE_MEMORY, control, at_most(size, CONTROL_MAX), size))
        list_control(capture);
}

/*
 * After the headers, each message has exactly three pieces: the address, the control messages and
 * the vector. It takes two turns, since each of the last two may start a list.
 */
__noinline int copy_message(struct capture *capture)
{
    if (!capture)
        return 0;
    __u64 at = capture->messages.at + capture->messages.next * (__u64)capture->messages.unit;
    if ((capture->messages.is_half_done ^= 1)) {
        copy_name_and_control(capture, capture->messages.next, at);
        return 0;
    }
    capture->messages.next++;
    bool is_one_of_many = capture->messages.unit == MESSAGE_WORDS * capture->word_size;
    __u64 total = is_one_of_many ? (__u32)MESSAGE_WORD(capture, at, WORD_TRANSFERRED)
                                 : capture->operands[OPERAND_RESULT];
    copy_vector(capture, MESSAGE_WORD(capture, at, WORD_VECTOR),
                MESSAGE_WORD(capture, at, WORD_VECTOR_LENGTH), total);
    /* With this flag, TCP counts the bytes without writing them. */
    if (is_written(capture) &&
        (is_one_of_many ? capture->operands[3] : capture->operands[2]) & MSG_TRUNC)
        capture->list.count = 0;
    return 0;
}

/* A list of strings ends with a mark if it is not whole. */
static __always_inline void next_string(struct capture *capture, __u32 index, __u64 at)
{
    __u64 address;
    bool failed = !read_pointer(&address, at, capture->list.unit);
    if (address && index < STRINGS_MAX && !is_over_budget(capture)) {
        copy_string(capture, address, index);
        return;
    }
    capture->list.count = 0;
    if (failed)
        capture->memo.faults |= 1U << capture->operand;
    if (failed || address)
        add_mark(capture, PIECE_MORE, capture->operand | (failed ? MEMORY_FAULT : MEMORY_CUT));
    else
        capture->memo.string_count = index;
}

/* The count is the detail of a mark, above the flags. */
static __always_inline void count_string(struct capture *capture, __u32 index, __u64 at)
{
    __u64 address;
    bool failed = !read_pointer(&address, at, capture->list.unit);
    if (address && index < ENVIRONMENT_MAX)
        return;
    capture->list.count = 0;
    __u32 flags = failed ? MEMORY_FAULT : address ? MEMORY_UNKNOWN : 0;
    add_mark(capture, PIECE_MORE, capture->operand | flags | index << MEMORY_COUNT_SHIFT);
}

/* Returns whether there may be more. */
__noinline int next_in_list(struct capture *capture)
{
    if (!capture || capture->is_full)
        return false;
    if (capture->list.next >= capture->list.count) {
        if (capture->messages.next >= capture->messages.count)
            return false;
        copy_message(capture);
        return true;
    }
    __u32 index = capture->list.next++;
    __u64 at = capture->list.at + index * (__u64)capture->list.unit;
    switch (capture->list.action) {
    case ACTION_STRINGS:
        next_string(capture, index, at);
        break;
    case ACTION_COUNT_STRINGS:
        count_string(capture, index, at);
        break;
    case ACTION_COUNT_ENTRIES:
        count_entry(capture, index);
        break;
    case ACTION_FD_SET: {
        __u64 bits = copied_word(capture, capture->list.at + index / 64 * 8) >> index % 64;
        if (bits & 1)
            describe(capture, index, 0);
        else if (!bits)
            capture->list.next = (index | 63) + 1;
        break;
    }
    case ACTION_VECTOR: {
        __u64 length =
            at_most(copied_pointer(capture, at + capture->word_size), capture->list.unread);
        capture->list.unread -= length;
        copy_contents(capture, copied_pointer(capture, at), length);
        break;
    }
    case ACTION_CONTROL:
        if (index >= capture->list.unread) {
            enter_control_message(capture, index);
            break;
        }
        __attribute__((fallthrough));
    default: {
        __u64 word = copied_word(capture, at);
        if (capture->list.action != ACTION_POLLED || word >> 48)
            describe(capture, word, 0);
    }
    }
    return true;
}

__noinline int next_batch(struct capture *capture)
{
    for (__u32 i = 0; i < LIST_BATCH; i++)
        if (!next_in_list(capture))
            return false;
    return true;
}

static __always_inline int finish_list(struct capture *capture)
{
    for (__u32 i = 0; i < LIST_BATCH && next_batch(capture); i++)
        ;
    return 0;
}

/* Like the kernel, looks no further than the descriptor table reaches. */
static __always_inline void copy_fd_set(struct capture *capture, __u64 address, __s32 count)
{
    __u64 whole = at_most(count < 0 ? 0 : count,
                          READ_AS(__u32, fdtable, descriptor_table(capture->task), max_fds));
    __u64 bits = at_most(whole, SELECT_MAX);
    if (copy_memory(capture, PIECE_MEMORY, address, (bits + 7) / 8, (whole + 7) / 8))
        start_list(capture, ACTION_FD_SET, capture->copied_at, 0, bits);
}

/* The actions that begin by copying an array. */
static __always_inline void copy_array(struct capture *capture, const struct step *step,
                                       __u64 address, __u64 count)
{
    __u64 kept = at_most(count, step->most);
    if (!copy_memory(capture, PIECE_MEMORY, address, kept * step->unit,
                     kept * step->unit + (kept < count)))
        return;
    if (step->action == ACTION_MESSAGES) {
        capture->messages.at = capture->copied_at;
        capture->messages.unit = step->unit;
        capture->messages.next = capture->messages.is_half_done = 0;
        capture->messages.count = kept;
    } else if (step->action != ACTION_COPY) {
        start_list(capture, step->action, capture->copied_at, step->unit, kept);
    }
}

/* Memory that is only pointed to from inside a structure, or whose length is. */
static __always_inline void copy_indirectly(struct capture *capture, const struct step *step,
                                            __u64 address, __u64 count)
{
    __u64 word = 0;
    if (step->action == ACTION_FILLED) {
        if (!bpf_probe_read_user(&word, sizeof(__u32), (const void *)count))
            copy_filled(capture, 0, address, word, step->most);
    } else {
        bool failed = !read_pointer(&word, address, step->word_size);
        __u64 size = failed || word ? step->unit : 0;
        copy_memory(capture, PIECE_MEMORY, word, size, size);
    }
}

static __always_inline int start_step(struct capture *capture, const struct step *step)
{
    capture->operands[OPERAND_FIXED] = step->most;
    __u64 operand = capture->operands[step->operand & (OPERANDS - 1)];
    __u64 count = capture->operands[step->counted_by & (OPERANDS - 1)];
    if (step->is_int)
        count = (__u32)count;
    capture->is_relative = false;
    if (!operand)
        return 0;
    switch (step->action) {
    case ACTION_CAPACITY:
        note_capacity(capture, 0, count);
        break;
    case ACTION_MESSAGE_CAPACITY:
        /* Linux 6.1 refuses a loop whose last instruction falls into its first. */
#pragma unroll
        for (__u32 i = 0; i < MESSAGES_MAX; i++)
            if (i < count)
                note_capacity(capture, i, operand + i * (__u64)step->unit + step->word_size);
        break;
    case ACTION_COPY_INDIRECT:
    case ACTION_FILLED:
        copy_indirectly(capture, step, operand, count);
        break;
    case ACTION_CONTENTS:
        return copy_contents(capture, operand, count);
    case ACTION_STRING:
        capture->memo.is_plain_path = !step->operand || (__s32)capture->operands[0] == AT_FDCWD;
        return copy_string(capture, operand, 0);
    case ACTION_STRINGS:
    case ACTION_COUNT_STRINGS:
        start_list(capture, step->action, operand, step->word_size, -1);
        break;
    case ACTION_COUNT_ENTRIES:
        start_list(capture, step->action, operand + step->unit, 0, -1);
        capture->list.unread = count;
        break;
    case ACTION_NETLINK:
    case ACTION_NETLINK_MESSAGE:
        return copy_netlink(capture, step->action == ACTION_NETLINK_MESSAGE);
    case ACTION_FD_SET:
        copy_fd_set(capture, operand, count);
        break;
    case ACTION_VECTOR:
        return copy_vector(capture, operand, count, capture->operands[OPERAND_RESULT]);
    default:
        copy_array(capture, step, operand, count);
    }
    return 0;
}

__noinline int run_other_step(struct capture *capture, const struct step *step)
{
    if (!capture || !step)
        return 0;
    if (step->action == ACTION_DIRECTORY)
        return describe_directory(capture, capture->operands[step->operand & (OPERANDS - 1)]);
    capture->operand = step->tag;
    capture->word_size = step->word_size;
    capture->list.count = capture->messages.count = 0;
    start_step(capture, step);
    if (capture->list.count | capture->messages.count)
        finish_list(capture);
    return 0;
}

static __always_inline void run_step(struct capture *capture, const struct step *step)
{
    if (step->action == ACTION_DESCRIBE)
        describe(capture, capture->operands[step->operand & (OPERANDS - 1)], 0);
    else
        run_other_step(capture, step);
}

static __always_inline void run_exit_step(struct capture *capture, const struct step *step)
{
    if (!condition_holds(step->condition, capture->operands[OPERAND_RESULT]))
        return;
    if (step->action == ACTION_EPOLL)
        copy_ready(capture, step->operand);
    else
        run_step(capture, step);
}

/*
 * The old program's memory is gone, but the kernel has just copied the path and the arguments to
 * the new stack. It rewrites a path that starts from a descriptor, and an interpreter puts words
 * of its own in place of argv[0].
 */
static __always_inline void retry_after_exec(struct capture *capture, const struct step *step)
{
    __u64 mm = READ(task_struct, capture->task, mm);
    if (step->action == ACTION_STRING && capture->memo.is_plain_path)
        copy_string(capture, READ(mm_struct, mm, env_end), 0);
    if (step->action != ACTION_STRINGS || !capture->memo.string_count)
        return;
    __u64 stack = READ(mm_struct, mm, start_stack), count = 0;
    bpf_probe_read_user(&count, sizeof count, (const void *)stack);
    /* If the new program's words are 32 bits wide, the upper half is its argv[0]. */
    __u64 word = count >> 32 ? sizeof(__u32) : sizeof count;
    __u64 added = (__u64)(__u32)count - capture->memo.string_count;
    if (added > STRINGS_MAX)
        return;
    capture->messages.count = 0;
    start_list(capture, ACTION_STRINGS, stack + (1 + added) * word, word, -1);
    if (added) {
        add_mark(capture, PIECE_MEMORY, capture->operand | MEMORY_UNKNOWN);
        capture->list.next = 1;
    }
    finish_list(capture);
}

/*
 * What could not be read at entry has since been faulted in by the call itself. Returns whether the
 * step should simply be run again.
 */
__noinline int prepare_retry(struct capture *capture, const struct step *step, __u32 flags)
{
    if (!capture || !step || !step->may_retry || !(capture->memo.faults >> step->operand & 1))
        return false;
    capture->operand = step->operand;
    if (flags & PLAN_EXEC && !capture->operands[OPERAND_RESULT]) {
        retry_after_exec(capture, step);
        return false;
    }
    /* In nanosleep(&t, &t) and the like, the input is no longer there. */
    __u64 address = capture->operands[step->operand & (OPERANDS - 1)];
    for (__u32 i = step->operand + 1; step->action == ACTION_COPY && i < ARGUMENTS_MAX; i++)
        if (capture->operands[i] == address && flags & PLAN_WRITES)
            return false;
    return true;
}
