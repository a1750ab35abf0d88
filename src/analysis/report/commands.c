#include "analysis/report/commands.h"

#include <stdio.h>
#include <xxhash.h>

#include "base/clock.h"

enum {
    OWN_ROW_PARTS = 20, /* a command with one such part of all the CPU time has a row of its own */
};

struct process_totals {
    struct thread_totals totals;
    char comm[COMM_SIZE]; /* for a trace without command lines */
};

void thread_totals_add(struct thread_totals *sum, const struct thread_totals *totals)
{
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        sum->times[state] += totals->times[state];
    sum->switches += totals->switches;
    sum->samples += totals->samples;
    sum->calls += totals->calls;
}

bool command_table_add_thread(const struct replay_thread *thread)
{
    struct replay_process *process = thread->process;
    if (!process)
        return true;
    struct process_totals *sum = process->data = process->data ?: calloc(1, sizeof *sum);
    if (!sum)
        return false;
    thread_totals_add(&sum->totals, &thread->totals);
    if (!*sum->comm || thread->task.tid == process->pid)
        memcpy(sum->comm, thread->task.comm, COMM_SIZE);
    return true;
}

static uint64_t key_of(const char *name, const struct host *host)
{
    return XXH3_64bits_withSeed(name, strlen(name), host ? host->index + 1U : 0);
}

void command_row_add(struct command_row *sum, const struct command_row *row)
{
    sum->processes += row->processes;
    sum->elapsed += row->elapsed;
    sum->longest = MAX(sum->longest, row->longest);
    thread_totals_add(&sum->totals, &row->totals);
}

bool command_table_add_process(struct command_table *table, struct replay_process *process,
                               uint64_t trace_start, uint64_t now)
{
    AUTO_FREE struct process_totals *sum = TAKE(process->data);
    if (!sum)
        return true;
    const struct host *host = process->host;
    uint64_t start = MAX(process->start, host ? host->start : trace_start);
    uint64_t end = MIN(process->end, host ? MIN(host->end, now) : now);
    uint64_t lifetime = end - MIN(start, end);
    struct command_row added = {process_name_of(process), host, 1, lifetime, lifetime, sum->totals};
    if (!*added.name.text) {
        snprintf(added.name.program, sizeof added.name.program, "%s", sum->comm);
        snprintf(added.name.text, sizeof added.name.text, "%s", sum->comm);
    }
    uint64_t key = key_of(added.name.text, host);
    struct command_row *row = map_get(&table->by_name, key);
    if (row) {
        command_row_add(row, &added);
        return true;
    }
    return (row = arena_copy(&table->arena, &added, sizeof added)) &&
           ARRAY_PUSH(&table->rows, row) && map_put(&table->by_name, key, row);
}

/* Samples stand in for the running time in a trace without switches. */
static uint64_t weight_of(const struct thread_totals *totals)
{
    return totals->times[THREAD_RUNNING] + totals->samples;
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct command_row *left = *(struct command_row *const *)left_pointer;
    const struct command_row *right = *(struct command_row *const *)right_pointer;
    if (weight_of(&left->totals) != weight_of(&right->totals))
        return weight_of(&left->totals) > weight_of(&right->totals) ? -1 : 1;
    if (left->elapsed != right->elapsed)
        return left->elapsed > right->elapsed ? -1 : 1;
    return strcmp(left->name.text, right->name.text);
}

bool command_table_finish(struct command_table *table)
{
    uint64_t whole = 0;
    for (size_t i = 0; i < table->rows.count; i++)
        whole += weight_of(&table->rows.items[i]->totals);
    map_clear(&table->by_name);
    size_t kept = 0;
    for (size_t i = 0; i < table->rows.count; i++) {
        struct command_row *row = table->rows.items[i];
        bool stands_alone = strcmp(row->name.text, row->name.program) != 0 &&
                            weight_of(&row->totals) > whole / OWN_ROW_PARTS;
        uint64_t key = key_of(row->name.program, row->host);
        struct command_row *sum = stands_alone ? NULL : map_get(&table->by_name, key);
        if (sum) {
            command_row_add(sum, row);
            memcpy(sum->name.text, row->name.program, sizeof row->name.program);
            continue;
        }
        table->rows.items[kept++] = row;
        if (!stands_alone && !map_put(&table->by_name, key, row))
            return false;
    }
    if ((table->rows.count = kept))
        qsort(table->rows.items, kept, sizeof(void *), compare_rows);
    return true;
}

void command_table_deinit(struct command_table *table)
{
    free(table->rows.items);
    map_deinit(&table->by_name);
    arena_deinit(&table->arena);
}
