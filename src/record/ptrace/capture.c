/*
 * The steps of a plan, for a stopped thread. The pieces are those of steps.bpf.h, but reading from
 * here faults pages in, so nothing has to be copied again at the exit.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/proc.h"
#include "record/ptrace/tracee.h"

#define FIRST_TABLE_SIZE 64U

struct tracee_capture {
    struct tracer *tracer;
    struct tracee *tracee;
    struct draft *draft;
    const uint64_t *operands;
    uint32_t operand;
    uint32_t contents_left;
    bool is_exit;
    bool is_relative; /* the last string */
};

static const void *keep_copy(struct tracee_capture *capture, unsigned kind, ssize_t size,
                             uint32_t flags)
{
    struct memory_piece *memory = draft_room(capture->draft);
    if (size < 0)
        draft_mark(capture->draft, kind, capture->operand | MEMORY_FAULT);
    else
        draft_keep(capture->draft, PART_PIECE, kind, capture->operand | flags,
                   sizeof memory->piece + (size_t)size);
    return size < 0 || capture->draft->has_overflowed ? NULL : memory->bytes;
}

/* One piece with the first `size` bytes of an object of `whole`. Returns the copy, or NULL. */
static const void *copy(struct tracee_capture *capture, unsigned kind, uint64_t address,
                        uint64_t size, uint64_t whole)
{
    struct memory_piece *memory = draft_room(capture->draft);
    size = MIN(size, CHUNK_SIZE);
    bool is_read = tracee_read(capture->tracee, address, memory->bytes, size) == size;
    return keep_copy(capture, kind, is_read ? (ssize_t)size : -1, size < whole ? MEMORY_CUT : 0);
}

static void copy_string(struct tracee_capture *capture, uint64_t address)
{
    struct memory_piece *memory = draft_room(capture->draft);
    ssize_t size =
        tracee_read_string(capture->tracee, address, (char *)memory->bytes, CHUNK_SIZE + 1);
    capture->is_relative = size <= 0 || memory->bytes[0] != '/';
    bool is_cut = size > (ssize_t)CHUNK_SIZE;
    keep_copy(capture, PIECE_MEMORY, size - is_cut, is_cut ? MEMORY_CUT : 0);
}

static void copy_contents(struct tracee_capture *capture, uint64_t address, uint64_t length)
{
    uint32_t most = capture->tracer->wishes->data_bytes;
    uint64_t kept = MIN(length, MIN(most, capture->contents_left));
    capture->contents_left -= (uint32_t)kept;
    for (uint64_t done = 0; most && (!done || done < kept); done += CHUNK_SIZE)
        if (!copy(capture, done ? PIECE_MORE : PIECE_CONTENTS, address + done, kept - done,
                  length - done))
            break;
}

/* Copies the strings of a list that ends with NULL, or only counts them. */
static void walk_strings(struct tracee_capture *capture, uint64_t address, bool only_counts)
{
    uint64_t pointers[64];
    size_t known = 0, next = 0;
    uint32_t index = 0, flags = 0;
    for (;; index++) {
        if (next == known) {
            next = 0;
            known = tracee_read(capture->tracee, address + index * sizeof *pointers, pointers,
                                sizeof pointers) /
                    sizeof *pointers;
        }
        if (!known)
            flags = MEMORY_FAULT;
        else if (!pointers[next])
            break;
        else if (only_counts && index >= ENVIRONMENT_MAX)
            flags = MEMORY_UNKNOWN;
        else if (!only_counts && (index >= STRINGS_MAX || draft_is_over_budget(capture->draft)))
            flags = MEMORY_CUT;
        if (flags)
            break;
        if (!only_counts)
            copy_string(capture, pointers[next]);
        next++;
    }
    if (flags || only_counts)
        draft_mark(capture->draft, PIECE_MORE,
                   capture->operand | flags | index << MEMORY_COUNT_SHIFT);
}

static void note_capacity(struct tracee_capture *capture, size_t index, uint64_t address)
{
    uint32_t room;
    if (tracee_read(capture->tracee, address, &room, sizeof room) == sizeof room)
        capture->tracee->call.capacities[index] = (uint8_t)(MIN(room, SOCKET_ADDRESS_MAX) + 1);
}

/* The kernel reports an object's whole length, but writes no more than there was room for. */
static void copy_filled(struct tracee_capture *capture, size_t index, uint64_t address,
                        uint64_t length, uint64_t most)
{
    uint64_t capacity = capture->tracee->call.capacities[index];
    if (length && !capacity)
        draft_mark(capture->draft, PIECE_MEMORY, capture->operand | MEMORY_UNKNOWN);
    else
        copy(capture, PIECE_MEMORY, address, MIN(MIN(length, most), capacity - 1), length);
}

/* Only the first `filled` bytes of the buffers hold data. */
static void copy_vector(struct tracee_capture *capture, uint64_t address, uint32_t count,
                        uint64_t filled, bool has_data)
{
    uint64_t size = count * sizeof(struct iovec);
    const struct iovec *parts = copy(capture, PIECE_MEMORY, address, size, size);
    for (size_t i = 0; parts && has_data && i < MIN(size, CHUNK_SIZE) / sizeof *parts; i++) {
        uint64_t length = MIN(parts[i].iov_len, filled);
        filled -= length;
        copy_contents(capture, (uintptr_t)parts[i].iov_base, length);
    }
}

static void describe_open(struct tracee_capture *capture, int32_t fd)
{
    if (fd >= 0)
        describe(capture->tracer, capture->tracee, fd);
}

static void copy_control(struct tracee_capture *capture, const struct msghdr *message)
{
    uint64_t whole = message->msg_control ? message->msg_controllen : 0;
    uint64_t size = MIN(whole, CONTROL_MAX);
    const uint8_t *bytes =
        copy(capture, PIECE_MEMORY, (uintptr_t)message->msg_control, size, whole);
    for (size_t at = 0, length; bytes && at + sizeof(struct cmsghdr) <= size;
         at += CMSG_ALIGN(length)) {
        const struct cmsghdr *header = (const void *)(bytes + at);
        length = MIN(header->cmsg_len, size - at);
        if (length < sizeof *header)
            return;
        if (header->cmsg_level != SOL_SOCKET ||
            (header->cmsg_type != SCM_RIGHTS && header->cmsg_type != CONTROL_PIDFD))
            continue;
        const int32_t *passed = (const void *)(header + 1);
        for (size_t i = 0; i < (length - sizeof *header) / sizeof *passed; i++)
            describe_open(capture, passed[i]);
    }
}

/* Each message has exactly three pieces: the address, the control messages and the vector. */
static void copy_message(struct tracee_capture *capture, size_t index, const struct msghdr *message,
                         bool is_one_of_many)
{
    uint64_t name = (uintptr_t)message->msg_name, length = name ? message->msg_namelen : 0;
    uint64_t filled = UINT64_MAX;
    if (capture->is_exit) {
        copy_filled(capture, index % MESSAGES_MAX, name, length, SOCKET_ADDRESS_MAX);
        filled = is_one_of_many ? ((const struct mmsghdr *)message)->msg_len
                                : capture->operands[OPERAND_RESULT];
    } else {
        copy(capture, PIECE_MEMORY, name, MIN(length, SOCKET_ADDRESS_MAX), length);
    }
    copy_control(capture, message);
    /* With this flag, TCP counts the bytes without writing them. */
    bool is_unwritten = capture->is_exit && capture->operands[is_one_of_many ? 3 : 2] & MSG_TRUNC;
    copy_vector(capture, (uintptr_t)message->msg_iov, (uint32_t)message->msg_iovlen, filled,
                !is_unwritten);
}

static void copy_array(struct tracee_capture *capture, const struct step *step, uint64_t address,
                       uint64_t count)
{
    uint64_t kept = MIN(count, step->most), size = kept * step->unit;
    const uint8_t *items = copy(capture, PIECE_MEMORY, address, size, size + (kept < count));
    for (size_t i = 0; items && step->action != ACTION_COPY && i < kept; i++) {
        const void *item = items + i * step->unit;
        if (step->action == ACTION_MESSAGES)
            copy_message(capture, i, item, step->unit == sizeof(struct mmsghdr));
        else if (step->action != ACTION_POLLED || ((const struct pollfd *)item)->revents)
            describe_open(capture, *(const int32_t *)item);
    }
}

/* Like the kernel, looks no further than the descriptor table reaches. It never shrinks. */
static void copy_fd_set(struct tracee_capture *capture, uint64_t address, int32_t count)
{
    struct tracee *tracee = capture->tracee;
    struct proc_status status;
    uint32_t whole = (uint32_t)MAX(count, 0);
    if (whole > MAX(tracee->descriptor_room, FIRST_TABLE_SIZE) &&
        proc_read_status(tracee->pid, tracee->tid, &status)) {
        tracee->descriptor_room = status.descriptor_room;
        whole = MIN(whole, status.descriptor_room);
    }
    uint32_t bits = MIN(whole, SELECT_MAX);
    const uint8_t *set = copy(capture, PIECE_MEMORY, address, (bits + 7) / 8, (whole + 7) / 8);
    for (uint32_t fd = 0; set && fd < bits; fd++)
        if (set[fd / 8] >> fd % 8 & 1)
            describe_open(capture, (int32_t)fd);
}

/* Memory that is only pointed to from inside a structure, or whose length is. */
static void copy_indirectly(struct tracee_capture *capture, const struct step *step,
                            uint64_t address, uint64_t count)
{
    uint64_t word = 0;
    if (step->action == ACTION_FILLED) {
        if (tracee_read(capture->tracee, count, &word, sizeof(uint32_t)) == sizeof(uint32_t))
            copy_filled(capture, 0, address, word, step->most);
    } else if (tracee_read(capture->tracee, address, &word, sizeof word) == sizeof word) {
        copy(capture, PIECE_MEMORY, word, word ? step->unit : 0, 0);
    } else {
        keep_copy(capture, PIECE_MEMORY, -1, 0);
    }
}

static void copy_ready(struct tracee_capture *capture, uint64_t address)
{
    uint64_t ready = capture->operands[OPERAND_RESULT];
    uint64_t count = MIN(ready, CHUNK_SIZE / EPOLL_EVENT_SIZE);
    const uint8_t *entries =
        copy(capture, PIECE_MEMORY, address, count * EPOLL_EVENT_SIZE, ready * EPOLL_EVENT_SIZE);
    if (entries && count)
        epoll_resolve(capture->tracer, capture->tracee, entries, count);
}

static void run_memory_step(struct tracee_capture *capture, const struct step *step,
                            uint64_t address)
{
    uint64_t count =
        step->counted_by == OPERAND_FIXED ? step->most : capture->operands[step->counted_by];
    if (step->is_int)
        count = (uint32_t)count;
    switch (step->action) {
    case ACTION_CAPACITY:
        return note_capacity(capture, 0, count);
    case ACTION_MESSAGE_CAPACITY:
        for (size_t i = 0; i < MIN(count, MESSAGES_MAX); i++)
            note_capacity(capture, i,
                          address + i * step->unit + offsetof(struct msghdr, msg_namelen));
        return;
    case ACTION_COPY_INDIRECT:
    case ACTION_FILLED:
        return copy_indirectly(capture, step, address, count);
    case ACTION_CONTENTS:
        return copy_contents(capture, address, count);
    case ACTION_STRING:
        return copy_string(capture, address);
    case ACTION_STRINGS:
    case ACTION_COUNT_STRINGS:
        return walk_strings(capture, address, step->action == ACTION_COUNT_STRINGS);
    case ACTION_FD_SET:
        return copy_fd_set(capture, address, (int32_t)count);
    case ACTION_VECTOR:
        return copy_vector(capture, address, (uint32_t)count,
                           capture->is_exit ? capture->operands[OPERAND_RESULT] : UINT64_MAX, true);
    case ACTION_EPOLL:
        return copy_ready(capture, address);
    default:
        return copy_array(capture, step, address, count);
    }
}

static void run_step(struct tracee_capture *capture, const struct step *step)
{
    uint64_t operand = capture->operands[step->operand];
    if (step->action == ACTION_DIRECTORY && (int32_t)operand == AT_FDCWD && capture->is_relative) {
        describe(capture->tracer, capture->tracee, AT_FDCWD);
    } else if (step->action == ACTION_DIRECTORY || step->action == ACTION_DESCRIBE) {
        describe_open(capture, (int32_t)operand);
    } else {
        capture->operand = step->operand;
        capture->is_relative = false;
        if (operand)
            run_memory_step(capture, step, operand);
    }
}

void capture_steps(struct tracer *tracer, struct tracee *tracee, const struct plan *plan,
                   enum side side)
{
    struct tracee_capture capture = {
        .tracer = tracer,
        .tracee = tracee,
        .draft = tracer->draft,
        .operands = tracee->call.operands,
        .contents_left = (uint32_t)MIN(CONTENTS_MAX, tracer->draft->budget),
        .is_exit = side == SIDE_EXIT,
    };
    for (size_t i = 0; i < plan->step_count[side]; i++) {
        const struct step *step = &plan->steps[side][i];
        if (side == SIDE_ENTRY ||
            condition_holds(step->condition, (int64_t)capture.operands[OPERAND_RESULT]))
            run_step(&capture, step);
    }
}
