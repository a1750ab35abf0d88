/* What /proc says of a thread. The id of a process stands for its first thread. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* From /proc/ID/status. What this kernel does not show is zero. */
struct proc_status {
    int32_t pid;
    int32_t own_id; /* the thread's id in its own PID namespace */
    int32_t tracer;
    uid_t real_user;
    uid_t effective_user;
    uid_t file_user;
    gid_t effective_group;
    uint32_t descriptor_room; /* the size of its table */
    uint32_t seccomp_mode;
    bool gains_no_privileges;
    uint64_t capabilities; /* the effective ones */
    /* Signal N is bit N-1. The pending ones are the thread's and the process's. */
    uint64_t pending_signals;
    uint64_t blocked_signals;
    uint64_t ignored_signals;
    uint64_t caught_signals;
};

/* From /proc/ID/stat. The addresses are zero unless this process may read that one's memory. */
struct proc_stat {
    char name[16];
    char state;
    int32_t parent;
    bool is_exiting;
    uint64_t start_tick; /* since boot, in units of _SC_CLK_TCK */
    uint64_t stack_start;
    uint64_t environment_end;
};

/* Both are false if there is no such thread in that process. */
bool proc_read_status(int32_t pid, int32_t tid, struct proc_status *status);
bool proc_read_stat(int32_t pid, int32_t tid, struct proc_stat *stat);

/* The next entry of a folder in /proc whose name is a number, or 0 after the last. */
int32_t proc_next_id(DIR *folder);

/* The folder of the process's threads, or NULL. */
DIR *proc_open_threads(int32_t pid);

/* The number in a file such as /proc/sys/kernel/perf_event_paranoid. */
int64_t proc_read_number(const char *path, int64_t otherwise);

/* The machine's, in bytes. */
uint64_t proc_memory_size(void);
