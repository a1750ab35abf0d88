/* Finds the runtimes in each process, and lets them take part in unwinding its stacks. */
#pragma once

#include "base/map.h"
#include "runtimes/runtime.h"

/* What all the processes of a recording share. Starts zeroed, but for `warn` and its context. */
struct runtime_finder {
    void (*warn)(void *context, const char *message);
    void *context;
    void *kernel_table; /* memory that the kernel's programs read as they take items, or NULL */
    struct map class_of_binary;
    struct map shared_by_class;
    struct map said; /* hashes of the warnings */
};

void runtime_finder_deinit(struct runtime_finder *finder);

/* The runtimes of one process. NULL stands for none. */
struct process_runtimes;

bool runtimes_recognise(struct runtime_finder *finder, const struct code_range *object);

/* Offers an object that the process has loaded. Of those of one runtime, the first is taken. */
void runtimes_offer(struct runtime_finder *finder, struct process_runtimes **result, int32_t pid,
                    const struct code_range *object);
void runtimes_destroy(struct process_runtimes *runtimes);

/* Before each stack. The names in a stack last until the process's next one. */
void runtimes_begin_stack(struct process_runtimes *runtimes, int32_t tid, uint64_t ts);

/* The `step` of a struct unwind_request, whose context is a struct process_runtimes. */
enum foreign_result runtimes_step(void *context, struct foreign_step *step);

/* After each stack has been unwound. */
void runtimes_finish_stack(struct process_runtimes *runtimes, struct runtime_stack *stack);
