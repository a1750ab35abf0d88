/* The records of the life cycle. Only kernel programs fill in `comm`, `old_comm` and `is_last`. */
#pragma once

#include "kernel/ring_wire.h"

enum {
    RECORD_FORK = RECORD_BASE_PROCESS,
    RECORD_EXEC,
    RECORD_THREAD_EXIT,
    RECORD_RENAME,
    RECORD_JOIN,       /* a running process was moved into the target cgroup */
    RECORD_LEAVE,      /* or out of it */
    RECORD_PRIVILEGED, /* an exec_record, of a process that only root can follow from here on */
};

/* The `detail` of RECORD_PRIVILEGED. */
enum release_cause {
    RELEASE_PRIVILEGES,
    RELEASE_HIDDEN_EXEC, /* by an undumpable process, so the program may be one with privileges */
    RELEASE_DEBUGGER,
};

struct thread_ids {
    __u32 pid, tid;
};

struct fork_record {
    struct record_header header; /* of the parent; `detail` is the child's id as it knows it */
    __u32 child_pid;
    __u32 child_tid;
    __u64 clone_flags;
    char comm[16];
};

#define OLD_TID_UNKNOWN 0U

struct exec_record {
    struct record_header header; /* `detail` is the thread's id before the exec */
    char comm[16];
    char filename[4096]; /* the record ends after the NUL */
};

#define COMMAND_PIECE_SIZE 4096U
#define COMMAND_PIECES 4U
#define COMMAND_SIZE_MAX (COMMAND_PIECES * COMMAND_PIECE_SIZE)

/* After an exec_record come the new program's words, each with its NUL, in a few of these. */
struct command_piece {
    struct piece_header piece; /* `detail` is 1 if the words go on after it */
    char bytes[COMMAND_PIECE_SIZE];
};

#define EXIT_STATUS_UNKNOWN 0xffffffffU

struct exit_record {
    struct record_header header; /* `detail` is the status, as wait(2) gives it */
    char comm[16];
    __u64 is_last;
};

struct rename_record {
    struct record_header header;
    char old_comm[16];
    char new_comm[16];
};
