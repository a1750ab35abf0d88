/* What people call a process: a few words of its command line. */
#pragma once

#include "replay/facts.h"

/* Not yet safe for a terminal. */
struct process_name {
    char program[48]; /* "cc1", "nginx", or for an interpreter its script: "app.py" */
    char text[96];    /* that, and the file that it works on, if there is one: "cc1 huge.c" */
    bool is_own;      /* of a thread: it has named itself, and both are that name */
};

/* Both are empty if the command line is not known. */
struct process_name process_name_of(const struct replay_process *process);

/* A thread goes by its process's name, unless it has given itself another. */
struct process_name thread_name_of(const struct replay_thread *thread);
