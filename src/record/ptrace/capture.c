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
    const __u64 *operands;
    uint32_t operand;
    size_t word_size;
    uint32_t contents_left;
    bool is_exit;
    bool is_relative; /* the last string */
};

/* One of the pointers or lengths in a copy of the program's memory. */
static uint64_t word_at(const struct tracee_capture *capture, const uint8_t *bytes, size_t index)
{
    uint64_t word = 0;
    memcpy(&word, bytes + index * capture->word_size, capture->word_size);
    return word;
}

/* Each member of these structures takes one word, whatever the program's words are. */
#define MEMBER(capture, bytes, type, member)                                                       \
    word_at(capture, bytes, offsetof(struct type, member) / sizeof(void *))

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
    uint8_t pointers[512];
    size_t known = 0, next = 0, word = capture->word_size;
    uint32_t index = 0, flags = 0;
    for (;; index++) {
        if (next == known) {
            next = 0;
            known =
                tracee_read(capture->tracee, address + index * word, pointers, sizeof pointers) /
                word;
        }
        if (!known)
            flags = MEMORY_FAULT;
        else if (!word_at(capture, pointers, next))
            break;
        else if (only_counts && index >= ENVIRONMENT_MAX)
            flags = MEMORY_UNKNOWN;
        else if (!only_counts && (index >= STRINGS_MAX || draft_is_over_budget(capture->draft)))
            flags = MEMORY_CUT;
        if (flags)
            break;
        if (!only_counts)
            copy_string(capture, word_at(capture, pointers, next));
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
    uint64_t unit = 2 * capture->word_size, size = count * unit;
    const uint8_t *parts = copy(capture, PIECE_MEMORY, address, size, size);
    for (size_t at = 0; parts && has_data && at < MIN(size, CHUNK_SIZE); at += unit) {
        uint64_t length = MIN(MEMBER(capture, parts + at, iovec, iov_len), filled);
        filled -= length;
        copy_contents(capture, MEMBER(capture, parts + at, iovec, iov_base), length);
    }
}

static void describe_open(struct tracee_capture *capture, int32_t fd)
{
    if (fd >= 0)
        describe(capture->tracer, capture->tracee, fd);
}

/* A control message has a word for its length, and an int each for its level and its type. */
static void copy_control(struct tracee_capture *capture, const uint8_t *message)
{
    uint64_t address = MEMBER(capture, message, msghdr, msg_control);
    uint64_t whole = address ? MEMBER(capture, message, msghdr, msg_controllen) : 0;
    uint64_t size = MIN(whole, CONTROL_MAX), header = capture->word_size + 2 * sizeof(int);
    const uint8_t *bytes = copy(capture, PIECE_MEMORY, address, size, whole);
    for (size_t at = 0, length; bytes && at + header <= size;
         at += ALIGN_UP(length, capture->word_size)) {
        length = MIN(word_at(capture, bytes + at, 0), size - at);
        if (length < header)
            return;
        const int32_t *kind = (const void *)(bytes + at + capture->word_size), *passed = kind + 2;
        if (kind[0] != SOL_SOCKET || (kind[1] != SCM_RIGHTS && kind[1] != CONTROL_PIDFD))
            continue;
        for (size_t i = 0; i < (length - header) / sizeof *passed; i++)
            describe_open(capture, passed[i]);
    }
}

/* Each message has exactly three pieces: the address, the control messages and the vector. */
static void copy_message(struct tracee_capture *capture, size_t index, const uint8_t *message,
                         bool is_one_of_many)
{
    uint64_t name = MEMBER(capture, message, msghdr, msg_name);
    uint32_t length = name ? (uint32_t)MEMBER(capture, message, msghdr, msg_namelen) : 0;
    uint64_t filled = UINT64_MAX;
    if (capture->is_exit) {
        copy_filled(capture, index % MESSAGES_MAX, name, length, SOCKET_ADDRESS_MAX);
        filled = is_one_of_many ? (uint32_t)MEMBER(capture, message, mmsghdr, msg_len)
                                : capture->operands[OPERAND_RESULT];
    } else {
        copy(capture, PIECE_MEMORY, name, MIN(length, SOCKET_ADDRESS_MAX), length);
    }
    copy_control(capture, message);
    /* With this flag, TCP counts the bytes without writing them. */
    bool is_unwritten = capture->is_exit && capture->operands[is_one_of_many ? 3 : 2] & MSG_TRUNC;
    copy_vector(capture, MEMBER(capture, message, msghdr, msg_iov),
                (uint32_t)MEMBER(capture, message, msghdr, msg_iovlen), filled, !is_unwritten);
}

static void copy_array(struct tracee_capture *capture, const struct step *step, uint64_t address,
                       uint64_t count)
{
    uint64_t kept = MIN(count, step->most), size = kept * step->unit;
    const uint8_t *items = copy(capture, PIECE_MEMORY, address, size, size + (kept < count));
    for (size_t i = 0; items && step->action != ACTION_COPY && i < kept; i++) {
        const void *item = items + i * step->unit;
        if (step->action == ACTION_MESSAGES)
            copy_message(capture, i, item,
                         step->unit / capture->word_size ==
                             sizeof(struct mmsghdr) / sizeof(void *));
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
    } else if (tracee_read(capture->tracee, address, &word, step->word_size) == step->word_size) {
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

/* `address` is where the first entry has its length, and `left` is the length of them all. */
static void count_entries(struct tracee_capture *capture, uint64_t address, uint64_t left)
{
    uint8_t bytes[CHUNK_SIZE];
    uint32_t count = 0;
    for (size_t at = 0, known = 0; left && count < DIRECTORY_ENTRIES_MAX; count++) {
        uint16_t length = 0;
        if (at + sizeof length > known) {
            address += at, at = 0;
            known = tracee_read(capture->tracee, address, bytes, MIN(left, sizeof bytes));
        }
        memcpy(&length, bytes + at, MIN(known, sizeof length));
        if (!length || length > left)
            break;
        at += length, left -= length;
    }
    draft_mark(capture->draft, PIECE_MORE,
               capture->operand | (left ? MEMORY_UNKNOWN : 0) | count << MEMORY_COUNT_SHIFT);
}

/* A mark with the protocol, then the contents. Of a struct msghdr, those of its first buffer. */
static void copy_netlink(struct tracee_capture *capture, uint64_t address, bool is_message)
{
    int protocol =
        describe_netlink(capture->tracer, capture->tracee, (int32_t)capture->operands[0]);
    uint64_t length = protocol < 0 ? 0 : capture->operands[2];
    if (protocol >= 0 && is_message) {
        uint8_t message[sizeof(struct msghdr)] = {0}, part[sizeof(struct iovec)] = {0};
        tracee_read(capture->tracee, address, message, sizeof message);
        if (MEMBER(capture, message, msghdr, msg_iovlen))
            tracee_read(capture->tracee, MEMBER(capture, message, msghdr, msg_iov), part,
                        sizeof part);
        address = MEMBER(capture, part, iovec, iov_base);
        length = MEMBER(capture, part, iovec, iov_len);
    }
    if (capture->is_exit)
        length = MIN(length, capture->operands[OPERAND_RESULT]);
    if (length)
        draft_mark(capture->draft, PIECE_MORE,
                   capture->operand | (uint32_t)protocol << MEMORY_COUNT_SHIFT);
    for (uint64_t done = 0; done < MIN(length, NETLINK_MAX); done += CHUNK_SIZE)
        if (!copy(capture, done ? PIECE_MORE : PIECE_CONTENTS, address + done, length - done,
                  length - done) ||
            draft_is_over_budget(capture->draft))
            break;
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
            note_capacity(capture, i, address + i * step->unit + step->word_size);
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
    case ACTION_COUNT_ENTRIES:
        return count_entries(capture, address + step->unit, count);
    case ACTION_NETLINK:
    case ACTION_NETLINK_MESSAGE:
        return copy_netlink(capture, address, step->action == ACTION_NETLINK_MESSAGE);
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
        capture->operand = step->tag;
        capture->word_size = step->word_size;
        capture->is_relative = false;
        if (operand)
            run_memory_step(capture, step, operand);
    }
}

void capture_steps(struct tracer *tracer, struct tracee *tracee, const __u64 *operands,
                   const struct plan *plan, enum side side)
{
    struct tracee_capture capture = {
        .tracer = tracer,
        .tracee = tracee,
        .draft = tracer->draft,
        .operands = operands,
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
