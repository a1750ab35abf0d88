/* The inside of the tracer, for the files that run in that process. */
#pragma once

#include <signal.h>
#include <sys/ptrace.h>

#include "base/buffer.h"
#include "base/map.h"
#include "record/ptrace/records.h"
#include "record/ptrace/restart.h"
#include "record/ptrace/timed_processes.h"
#include "record/ptrace/user_ring.h"
#include "record/sources/common/rootless.h"
#include "record/sources/syscalls/wire.h"

/* The longest that the tracer waits for its tracees before it exits. */
#define ENDING_TIME (3 * SECOND)

#define CALL_STOP (SIGTRAP | 0x80)
#define INTERRUPT_STOP (SIGTRAP | PTRACE_EVENT_STOP << 8)

/* What the recorder can see of the tracer. */
struct tracer_signs {
    uint64_t current_stop; /* the time of the one being served, or 0 */
    bool is_done;
    bool lingers; /* it records no more, but cannot exit yet: see ending.c */
};

struct tracee_call {
    uint64_t operands[OPERANDS];
    uint64_t entered_at;
    uint32_t number;
    uint32_t plan; /* before any variant is chosen */
    /* For each address that the call may write, the room that it was offered, plus one. */
    uint8_t capacities[MESSAGES_MAX];
};

/* What becomes of a thread at its next stop. */
enum fate {
    FATE_STAY,
    FATE_LET_GO,
    FATE_HAND_OVER, /* to another tracer; that is reported once its whole process has gone */
};

struct signal_shield {
    uint64_t added;    /* the signals that the tracer has blocked, or 0 */
    uint64_t own_mask; /* to be put back */
    uint64_t ignored;
    uint64_t era; /* the tracer's signal_era when `ignored` was read, plus one */
    uint64_t
        plain_fds; /* a bit for each low descriptor that is known to need no shield to be read */
    uint64_t plain_era; /* the tracer's descriptor_era for which that holds */
    bool is_on_terminal;
};

enum remainder_state {
    REMAINDER_NONE,
    REMAINDER_POSSIBLE, /* the last call was a transfer that may have been cut short */
    REMAINDER_EXPECTED, /* and the next stop is the trap */
    REMAINDER_RUNNING,  /* the registers are not the program's own */
};

/* Of a transfer that SIGCONT has cut short. The sizes are in bytes. */
struct remainder {
    enum remainder_state state;
    const struct transfer_call *call;
    uint64_t operands[ARGUMENTS_MAX];
    uint64_t ip;
    uint64_t done, goal, piece;
    __u64 saved[SAVED_COUNT];
};

static inline bool remainder_needs_tracer(const struct remainder *rest)
{
    return rest->state >= REMAINDER_EXPECTED;
}

struct tracee {
    int32_t pid; /* 0 for a new thread that is held until its parent tells of it */
    int32_t tid;
    bool is_armed; /* a launched command, traced from its exec on */
    bool is_in_call;
    bool has_exited;
    bool follows_open; /* the call before this one opened a file */
    bool is_waiting;   /* at a call's entry, until no thread is left to hand over */
    bool is_awaited;   /* the tracer is ending, but not before this thread has stopped */
    enum fate fate;
    int held_stop;
    struct tracee_call call;

    /* Opened or read when first needed, and forgotten at an exec. */
    int descriptors; /* its folder in /proc */
    int pidfd;
    uint32_t descriptor_room;
    uint64_t stack_start;

    /* Of a call that was started again. */
    unsigned restarts;
    uint64_t deadline; /* or 0 */
    int64_t result_at_deadline;

    struct signal_shield shield;

    /* For sampling by a timer. */
    bool is_asleep;
    bool is_interrupted; /* outside a call, since its last stop */
    bool is_postponed;   /* its last call */
    const struct dry_run *dry_run;
    uint32_t ticks;
    uint64_t cpu_time; /* up to which samples have been taken */

    struct remainder remainder;
};

#define SOCKET_SLOTS 1024U
#define EPOLL_SLOTS 16U

struct known_socket {
    uint64_t inode;
    uint64_t era;
    bool is_stream;       /* of TCP or Unix */
    int netlink_protocol; /* or -1 */
    union {
        struct piece_header piece;
        struct named_piece named;
        struct inet_piece inet;
        struct unix_piece local;
    };
};

struct epoll_registration {
    uint64_t data;
    uint64_t inode;
    uint32_t events;
    int32_t fd;
};

struct known_epoll_set {
    int32_t pid;
    int32_t fd;
    uint64_t era;
    uint64_t next_reading;
    size_t last_count;
    ARRAY(struct epoll_registration) registrations; /* in order of data */
};

struct tracer {
    const struct rootless_wishes *wishes;
    struct user_ring *ring;
    struct draft *draft;
    struct tracer_signs *signs;
    struct timed_processes *timed; /* NULL unless perf events sample all other processes */
    struct map tracees;
    size_t held_count;
    int descriptors_kept; /* those from this number on are closed after each stop */
    uint64_t now;         /* when the stop in hand was seen */
    uint64_t next_tick;
    uint64_t rest_until; /* ticks until then are saved up */
    bool has_new_deadline;
    bool has_waiters;
    bool has_patient_sockets;      /* SO_RCVLOWAT or SO_LINGER has been set on some socket */
    bool leaves_sockets_alone;     /* a copy would move a socket to the copier's network class */
    bool has_unseen_registrations; /* an untraced process or io_uring may change an epoll set */
    int lifeline;
    uint64_t end_by; /* 0 until it is ending */
    struct buffer text;

    /* What is known holds until a call begins a new era. */
    uint64_t socket_era;
    uint64_t descriptor_era;
    uint64_t signal_era;
    struct known_socket sockets[SOCKET_SLOTS];
    uint64_t introduced_sockets[SOCKET_SLOTS]; /* inodes that records of requests have named */
    uint64_t pipelining_sockets[SOCKET_SLOTS]; /* inodes: see may_begin_pipeline */
    struct known_mark {
        uint64_t inode;
        uint64_t size;
    } low_marks[SOCKET_SLOTS]; /* as they were set, for where a socket cannot be asked */
    struct known_epoll_set sets[EPOLL_SLOTS];
    uint8_t stack[STACK_COPY_MAX + STACK_RED_ZONE];
};

static inline struct moment moment_of(const struct tracer *tracer, const struct tracee *tracee)
{
    return (struct moment){tracee->pid, tracee->tid, tracer->now};
}

/* The native call's number, or -1. */
static inline long native_number(const struct tracee_call *call)
{
    return call->plan < PLAN_UNKNOWN ? (long)call->number : -1;
}

/* stops.c: the loop. Attaching returns 0 or an errno value; serving ends with the last tracee. */
int stops_attach(struct tracer *tracer, int32_t pid, bool is_armed);
void stops_serve(struct tracer *tracer);

/* tracee.c: the table, and looking into a stopped thread. */
struct tracee *tracee_add(struct tracer *tracer, int32_t pid, int32_t tid);
void tracee_remove(struct tracer *tracer, struct tracee *tracee);
void tracee_forget_program(struct tracee *tracee);
/* Returns how many bytes could be read, from the first on. */
size_t tracee_read(const struct tracee *tracee, uint64_t address, void *bytes, size_t size);
/* Returns the length without the NUL, `most` if there is none within that, or -1. */
ssize_t tracee_read_string(const struct tracee *tracee, uint64_t address, char *text, size_t most);
bool tracee_read_registers(const struct tracee *tracee, __u64 saved[SAVED_COUNT]);
bool tracee_set_result(const struct tracee *tracee, int64_t result);
/* Any but the first, which on arm64 shares its register with the result. */
void tracee_set_operand(const struct tracee *tracee, unsigned index, uint64_t value);
/* At a call's exit: gives it a result that tells the kernel to start it again. */
bool tracee_restart_call(const struct tracee *tracee, int64_t result);
/* At a call's entry: skips it, and puts the thread before it. False unless that takes one step. */
bool tracee_step_back(const struct tracee *tracee);
/* What /proc shows for a descriptor, or for AT_FDCWD. Returns the length, or 0; adds no NUL. */
size_t tracee_read_link(struct tracee *tracee, int32_t fd, char *text, size_t most);
/* The status of the file that a descriptor stands for. False if it cannot be had. */
struct statx;
bool tracee_stat(struct tracee *tracee, int32_t fd, struct statx *status);
void tracee_add_stack(struct tracer *tracer, struct tracee *tracee);
/* Publishes the draft as an event, with a stack if records of its kind are to have one. */
void tracee_publish(struct tracer *tracer, struct tracee *tracee, bool is_vital);

/* calls.c: a stop at a call's entry or exit. */
void calls_serve(struct tracer *tracer, struct tracee *tracee);
/* A thread that is killed in a call makes no stop at its exit, so the result is unknown. */
void calls_abandon(struct tracer *tracer, struct tracee *tracee);
/* Makes the draft of an entry or an exit, without a stack. NULL if the call is not selected. */
const struct plan *calls_draft(struct tracer *tracer, struct tracee *tracee, enum side side,
                               uint32_t flags);
bool call_may_fork(const struct tracee_call *call);

/* capture.c: carries out a plan's steps, as the kernel programs do. */
void capture_steps(struct tracer *tracer, struct tracee *tracee, const __u64 *operands,
                   const struct plan *plan, enum side side);

/* describe.c: names a descriptor, or the working directory for AT_FDCWD. */
void describe(struct tracer *tracer, struct tracee *tracee, int32_t fd);

/* Valid until the next call. */
const struct known_socket *describe_socket(struct tracer *tracer, struct tracee *tracee, int32_t fd,
                                           uint64_t inode);

/* The protocol of a netlink socket; -1 for any other descriptor. */
int describe_netlink(struct tracer *tracer, struct tracee *tracee, int32_t fd);

/* A socket's SO_RCVTIMEO or SO_SNDTIMEO; 0 if it has none, or that cannot be found out. */
uint64_t describe_timeout(struct tracee *tracee, int32_t fd, int option, int *family);

/* A socket's SO_RCVLOWAT; 0 if that cannot be found out. */
uint64_t describe_low_mark(struct tracee *tracee, int32_t fd);

/* sockets.c: what a call does with a stream socket. */
void sockets_before_call(struct tracer *tracer, struct tracee *tracee);
void sockets_after_call(struct tracer *tracer, struct tracee *tracee, int64_t result);

/* epoll.c: finds the registrations of the ready entries. */
void epoll_before_call(struct tracer *tracer, const struct tracee *tracee);
void epoll_resolve(struct tracer *tracer, struct tracee *tracee, const uint8_t *entries,
                   size_t count);

/* code.c: where a process has code. */
void code_after_exec(struct tracer *tracer, struct tracee *tracee);
void code_after_call(struct tracer *tracer, struct tracee *tracee);

/* life.c: the life cycle, and signals. */
void life_report_exec(struct tracer *tracer, struct tracee *tracee, int32_t old_tid);
void life_report_exit(struct tracer *tracer, struct tracee *tracee, int status);
void life_report_signal(struct tracer *tracer, struct tracee *tracee, int signal);
void life_after_call(struct tracer *tracer, struct tracee *tracee);

/* leave.c: at a call's entry, decides the fate of the threads that it concerns. */
void leave_consider(struct tracer *tracer, struct tracee *tracee);
/* Has the thread handed over at its next stop, and brings that about. */
void leave_mark(struct tracee *tracee);
void leave_now(struct tracer *tracer, struct tracee *tracee, int signal);
/* A thread that need wait no longer, or NULL. */
struct tracee *leave_take_waiter(struct tracer *tracer);

/* restart.c: undoes the interruptions that only ptrace causes. */
void restart_after_call(struct tracer *tracer, struct tracee *tracee);
/* Whether a signal is pending that would interrupt the thread if it were not traced. */
bool tracee_has_real_signal(const struct tracee *tracee);
/* The signals that an untraced thread would never notice. */
struct proc_status;
uint64_t signals_ignored(const struct proc_status *status);

/* shield.c: at a call's entry. True if a signal has come already, so that it must be postponed. */
bool shield_raise(struct tracer *tracer, struct tracee *tracee);
void shield_lower(struct tracee *tracee);
/* Interrupts a thread whose shield holds back a signal that is no longer ignored. */
void shield_check(struct tracee *tracee);

/* remainder.c: finishes a transfer that SIGCONT has cut short. */
void remainder_after_call(struct tracer *tracer, struct tracee *tracee, uint64_t ip);
/* Before the thread is sent on, unless its state is REMAINDER_NONE. True if it must stay traced. */
bool remainder_at_stop(struct tracer *tracer, struct tracee *tracee, int stop);

/* postpone.c: at a call's entry. False if the call is made all the same. */
bool postpone_call(struct tracee *tracee);
/* At the exit of a dry run. False if it failed before it came to the operand, as the call would. */
bool postpone_finish(struct tracee *tracee, int64_t result);

/* ending.c: once the lifeline is cut, makes ready to leave. True when it is time to exit. */
void ending_prepare(void);
bool ending_is_due(struct tracer *tracer);

/* timer.c: samples where there are no perf events, and the deadlines of restarted calls. */
void timer_begin(struct tracer *tracer);
void timer_serve(struct tracer *tracer);
/* Ends each wait for a stop from now on. A signal's handler may call it. */
void timer_keep_ringing(void);
void timer_ring_slowly(void);
/* For a thread that is in no call. If it has just entered one, that is postponed. */
void timer_interrupt(struct tracee *tracee);
void timer_take_samples(struct tracer *tracer, struct tracee *tracee);

/* timed_processes.c: which processes the timer samples, where it does not sample all. */
void timed_note_code(struct tracer *tracer, int32_t pid, const char *path);
void timed_note_attach(struct tracer *tracer, int32_t pid);
void timed_note_fork(struct tracer *tracer, int32_t parent, int32_t child);
void timed_note_end(struct tracer *tracer, int32_t pid);
