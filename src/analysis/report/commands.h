/*
 * Processes summed by their command lines. A build runs thousands of processes, and the reader
 * wants the one that took long, `cc1 huge.c`, apart from the many that did not, `199 x cc1`.
 */
#pragma once

#include "base/map.h"
#include "replay/names.h"

struct command_row {
    struct process_name name;
    const struct host *host;
    uint64_t processes;
    uint64_t elapsed, longest; /* the sum and the greatest of their lifetimes within the trace */
    struct thread_totals totals;
};

/* Zero is empty. It takes the `data` of the replay's processes. */
struct command_table {
    ARRAY(struct command_row *) rows;
    struct map by_name;
    struct arena arena;
};

/* For the replay's `thread_end` and `process_end`. Each of these is false without memory. */
bool command_table_add_thread(const struct replay_thread *thread);
bool command_table_add_process(struct command_table *table, struct replay_process *process,
                               uint64_t trace_start, uint64_t now);

/* Sums the minor commands by program, and puts those that ran longest first. */
bool command_table_finish(struct command_table *table);

void command_table_deinit(struct command_table *table);

void command_row_add(struct command_row *sum, const struct command_row *row);
void thread_totals_add(struct thread_totals *sum, const struct thread_totals *totals);
