/*
 * SIGCONT wakes every traced thread of a process, whatever they block or ignore, so the shield is
 * no help against it. A transfer that has done part of its work then returns early, where an
 * untraced one would have gone on.
 *
 * The kernel tells of that wake-up with a trap, which comes after the call's exit and before the
 * thread runs on. There the tracer saves the registers, and has the thread make the call again for
 * the remainder. When that is done, or a signal comes that would have ended the call anyway, the
 * registers are put back with the sum as the result. The trace shows each call that was made.
 *
 * A vector is finished an element at a time, from a copy below the stack's red zone, since the
 * program's own may be in use by another thread.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "base/proc.h"
#include "base/text.h"
#include "record/ptrace/tracee.h"

/* The most that one call moves: the kernel's MAX_RW_COUNT. */
#define TRANSFER_MAX ((uint64_t)INT_MAX & ~UINT64_C(4095))
#define ERESTART_FIRST 512
#define ERESTART_LAST 516
/* With any other flag, two calls do not add up to one. */
#define PLAIN_FLAGS (MSG_NOSIGNAL | MSG_MORE | MSG_WAITALL | MSG_CMSG_CLOEXEC)
#define NONE ARGUMENTS_MAX

#if defined(__x86_64__)
enum {
    SAVED_RESULT = 10,
    SAVED_NUMBER = 15,
    CALL_INSTRUCTION_SIZE = 2,
};
static const uint8_t saved_operands[ARGUMENTS_MAX] = {14, 13, 12, 7, 9, 8};
#else
enum {
    SAVED_RESULT = 0,
    CALL_INSTRUCTION_SIZE = 4,
};
static const uint8_t saved_operands[ARGUMENTS_MAX] = {0, 1, 2, 3, 4, 5};
#endif

enum transfer_form {
    FORM_BUFFER,
    FORM_VECTOR,
    FORM_MESSAGE,
};

enum transfer_way {
    WAY_OUT,
    WAY_IN,
    WAY_NO_STREAM, /* its first operand is no descriptor that could make it wait */
};

/* The numbers are those of operands. */
struct transfer_call {
    long number;
    enum transfer_form form;
    enum transfer_way way;
    uint8_t address, size, flags;
};

static const struct transfer_call transfer_calls[] = {
    {SYS_write, FORM_BUFFER, WAY_OUT, 1, 2, NONE},
    {SYS_sendto, FORM_BUFFER, WAY_OUT, 1, 2, 3},
    {SYS_writev, FORM_VECTOR, WAY_OUT, 1, 2, NONE},
    {SYS_sendmsg, FORM_MESSAGE, WAY_OUT, 1, NONE, 2},
    {SYS_sendfile, FORM_BUFFER, WAY_OUT, NONE, 3, NONE},
    {SYS_read, FORM_BUFFER, WAY_IN, 1, 2, NONE},
    {SYS_readv, FORM_VECTOR, WAY_IN, 1, 2, NONE},
    {SYS_recvfrom, FORM_BUFFER, WAY_IN, 1, 2, 3},
    {SYS_recvmsg, FORM_MESSAGE, WAY_IN, 1, NONE, 2},
    {SYS_copy_file_range, FORM_BUFFER, WAY_NO_STREAM, NONE, 4, NONE},
    {SYS_getrandom, FORM_BUFFER, WAY_NO_STREAM, 0, 1, NONE},
};

struct scratch_message {
    struct iovec element;
    struct msghdr header;
};

static const struct transfer_call *find_transfer(long number)
{
    for (size_t i = 0; i < COUNT_OF(transfer_calls); i++)
        if (transfer_calls[i].number == number)
            return &transfer_calls[i];
    return NULL;
}

static bool write_registers(const struct tracee *tracee, __u64 saved[SAVED_COUNT])
{
    struct iovec all = {saved, SAVED_COUNT * sizeof *saved};
    return ptrace(PTRACE_SETREGSET, tracee->tid, NT_PRSTATUS, &all) == 0;
}

static bool is_blocking(struct tracer *tracer, const struct tracee *tracee, int32_t fd)
{
    if (read_file(&tracer->text, "/proc/%d/fdinfo/%d", tracee->tid, fd) != 0)
        return false;
    const char *flags = strstr(buffer_text(&tracer->text), "flags:");
    return flags && !(strtoul(flags + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

/* This needs no copy of the socket, which a container may refuse. */
static bool is_stream_socket(const struct tracee *tracee, int32_t fd)
{
    char path[64], protocol[32] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tracee->tid, fd);
    return getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) > 0 &&
           (starts_with(protocol, "TCP") || starts_with(protocol, "MPTCP") ||
            !strcmp(protocol, "UNIX-STREAM"));
}

/* The count below which the call does not return by itself. */
static uint64_t find_goal(struct tracer *tracer, struct tracee *tracee)
{
    const struct remainder *rest = &tracee->remainder;
    const struct transfer_call *call = rest->call;
    int32_t fd = (int32_t)rest->operands[0];
    uint32_t flags = call->flags == NONE ? 0 : (uint32_t)rest->operands[call->flags];
    if (call->way == WAY_NO_STREAM)
        return TRANSFER_MAX;
    struct statx file;
    if (flags & ~(uint32_t)PLAIN_FLAGS || !tracee_stat(tracee, fd, &file))
        return 0;
    if (S_ISCHR(file.stx_mode) && file.stx_rdev_major == MEM_MAJOR)
        return file.stx_rdev_minor < 11 ? TRANSFER_MAX : 0; /* 11 is kmsg, which gives records */
    if (call->number == SYS_sendfile ? S_ISFIFO(file.stx_mode) : S_ISREG(file.stx_mode))
        return 0;
    if (!is_blocking(tracer, tracee, fd))
        return 0;
    if (call->way == WAY_OUT)
        return TRANSFER_MAX;
    if (!is_stream_socket(tracee, fd))
        return 0;
    if (flags & MSG_WAITALL)
        return TRANSFER_MAX;
    const struct known_mark *mark = &tracer->low_marks[file.stx_ino % SOCKET_SLOTS];
    return describe_low_mark(tracee, fd) ?: mark->inode == file.stx_ino ? mark->size : 0;
}

/* The unfinished part of the element in which the vector has stopped. False if there is none. */
static bool find_element(const struct tracee *tracee, struct iovec *element)
{
    const struct remainder *rest = &tracee->remainder;
    uint64_t vector = rest->operands[1], count = rest->operands[2];
    if (rest->call->form == FORM_MESSAGE) {
        struct msghdr header;
        /* How much room a receiver had for control messages is no longer known. */
        if (tracee_read(tracee, vector, &header, sizeof header) != sizeof header ||
            (rest->call->way == WAY_IN && header.msg_control))
            return false;
        vector = (uintptr_t)header.msg_iov;
        count = header.msg_iovlen;
    }
    struct iovec all[IOV_MAX];
    count = tracee_read(tracee, vector, all, MIN(count, COUNT_OF(all)) * sizeof *all) / sizeof *all;
    for (uint64_t i = 0, passed = rest->done; i < count; passed -= all[i++].iov_len) {
        if (passed < all[i].iov_len) {
            *element = (struct iovec){(char *)all[i].iov_base + passed, all[i].iov_len - passed};
            return true;
        }
    }
    return false;
}

static void *far_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr): the tracee's */
}

/* These change the operands to those of the next piece, and return its size, or 0. */
static uint64_t aim_at_element(const struct tracee *tracee, uint64_t *operands)
{
    const struct remainder *rest = &tracee->remainder;
    struct scratch_message scratch = {0};
    if (!find_element(tracee, &scratch.element))
        return 0;
    uint64_t place = (rest->saved[SAVED_SP] - STACK_RED_ZONE - sizeof scratch) & ~UINT64_C(15);
    scratch.element.iov_len = MIN(scratch.element.iov_len, rest->goal - rest->done);
    scratch.header = (struct msghdr){.msg_iov = far_pointer(place), .msg_iovlen = 1};
    if (rest->call->form == FORM_MESSAGE) {
        operands[1] = place + offsetof(struct scratch_message, header);
    } else {
        operands[1] = place;
        operands[2] = 1;
    }
    struct iovec from = {&scratch, sizeof scratch}, to = {far_pointer(place), sizeof scratch};
    return process_vm_writev(tracee->tid, &from, 1, &to, 1, 0) == sizeof scratch
               ? scratch.element.iov_len
               : 0;
}

static uint64_t aim_at_buffer(const struct remainder *rest, uint64_t *operands)
{
    const struct transfer_call *call = rest->call;
    if (call->address != NONE)
        operands[call->address] += rest->done;
    return operands[call->size] = MIN(operands[call->size], rest->goal) - rest->done;
}

/* Puts the thread before a call for the next piece. False if there is none. */
static bool begin_piece(struct tracee *tracee)
{
    struct remainder *rest = &tracee->remainder;
    uint64_t operands[ARGUMENTS_MAX];
    memcpy(operands, rest->operands, sizeof operands);
    if (rest->done >= rest->goal)
        return false;
    rest->piece = rest->call->form == FORM_BUFFER ? aim_at_buffer(rest, operands)
                                                  : aim_at_element(tracee, operands);
    __u64 saved[SAVED_COUNT];
    memcpy(saved, rest->saved, sizeof saved);
    saved[SAVED_IP] -= CALL_INSTRUCTION_SIZE;
#if defined(__x86_64__)
    saved[SAVED_RESULT] = (uint64_t)rest->call->number;
    saved[SAVED_NUMBER] = UINT64_MAX;
#endif
    for (size_t i = 0; i < ARGUMENTS_MAX; i++)
        saved[saved_operands[i]] = operands[i];
    return rest->piece && write_registers(tracee, saved);
}

static void put_back(struct tracee *tracee, enum remainder_state next)
{
    struct remainder *rest = &tracee->remainder;
    rest->saved[SAVED_RESULT] = rest->done;
    write_registers(tracee, rest->saved);
    rest->state = next;
}

/* A tracer that is ending lets go at a call's exit, unless it knows that the trap will follow. */
static enum remainder_state state_when_short(const struct tracer *tracer,
                                             const struct tracee *tracee)
{
    struct proc_status status;
    return tracer->end_by && proc_read_status(tracee->pid, tracee->tid, &status) &&
                   status.pending_signals >> (SIGCONT - 1) & 1 && !tracee_has_real_signal(tracee) &&
                   ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0) == 0
               ? REMAINDER_EXPECTED
               : REMAINDER_POSSIBLE;
}

static void note_low_mark(struct tracer *tracer, struct tracee *tracee)
{
    const uint64_t *operands = tracee->call.operands;
    struct statx file;
    uint32_t size;
    if ((int)operands[1] == SOL_SOCKET && (int)operands[2] == SO_RCVLOWAT &&
        tracee_stat(tracee, (int32_t)operands[0], &file) &&
        tracee_read(tracee, operands[3], &size, sizeof size) == sizeof size)
        tracer->low_marks[file.stx_ino % SOCKET_SLOTS] = (struct known_mark){file.stx_ino, size};
}

void remainder_after_call(struct tracer *tracer, struct tracee *tracee, uint64_t ip)
{
    struct remainder *rest = &tracee->remainder;
    const uint64_t *operands = tracee->call.operands;
    int64_t result = (int64_t)operands[OPERAND_RESULT];
    if (UNLIKELY(rest->state == REMAINDER_RUNNING)) {
        if (result <= -ERESTART_FIRST && result >= -ERESTART_LAST)
            return;
        rest->done += (uint64_t)MAX(result, 0);
        bool is_whole = (uint64_t)result == rest->piece;
        if (!is_whole || !begin_piece(tracee))
            put_back(tracee,
                     !is_whole && result > 0 ? state_when_short(tracer, tracee) : REMAINDER_NONE);
        return;
    }
    if (native_number(&tracee->call) == SYS_setsockopt && !result)
        note_low_mark(tracer, tracee);
    const struct transfer_call *call =
        result > 0 ? find_transfer(native_number(&tracee->call)) : NULL;
    rest->state = REMAINDER_NONE;
    if (!call || (call->form == FORM_BUFFER && (uint64_t)result >= operands[call->size]))
        return;
    rest->state = state_when_short(tracer, tracee);
    rest->call = call;
    rest->done = (uint64_t)result;
    rest->ip = ip;
    memcpy(rest->operands, operands, sizeof rest->operands);
}

static bool begin(struct tracer *tracer, struct tracee *tracee)
{
    struct remainder *rest = &tracee->remainder;
    /* The timer's trap looks the same, but may find the thread further on. */
    if (!tracee_read_registers(tracee, rest->saved) || rest->saved[SAVED_IP] != rest->ip ||
        rest->saved[SAVED_RESULT] != rest->done)
        return false;
    rest->goal = MIN(find_goal(tracer, tracee), TRANSFER_MAX);
    return rest->done < rest->goal && !tracee_has_real_signal(tracee) && begin_piece(tracee);
}

static bool is_ignored(const struct tracee *tracee, int signal)
{
    struct proc_status status;
    return signal > 0 && signal < NSIG && proc_read_status(tracee->pid, tracee->tid, &status) &&
           signals_ignored(&status) >> (signal - 1) & 1;
}

bool remainder_at_stop(struct tracer *tracer, struct tracee *tracee, int stop)
{
    struct remainder *rest = &tracee->remainder;
    bool is_wanted_elsewhere = tracee->fate == FATE_HAND_OVER;
    if (stop == CALL_STOP) {
        if (rest->state != REMAINDER_RUNNING && (tracee->is_in_call || tracee->is_postponed))
            rest->state = REMAINDER_NONE;
        /* At an entry the registers cannot be put back, so bring about a stop where they can. */
        if (rest->state == REMAINDER_RUNNING && is_wanted_elsewhere)
            ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
    } else if (rest->state != REMAINDER_RUNNING) {
        rest->state = stop == INTERRUPT_STOP && !is_wanted_elsewhere && begin(tracer, tracee)
                          ? REMAINDER_RUNNING
                          : REMAINDER_NONE;
    } else if (is_wanted_elsewhere || (stop != INTERRUPT_STOP && !is_ignored(tracee, stop))) {
        put_back(tracee, REMAINDER_NONE);
    }
    return remainder_needs_tracer(rest);
}
