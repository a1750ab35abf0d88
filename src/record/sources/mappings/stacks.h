/* Makes stacks from what was captured: kernel frames, and then the unwound user frames. */
#pragma once

#include "base/arena.h"
#include "binary/symbolizer.h"
#include "kernel/stack_wire.h"
#include "record/sources/common/spreading.h"
#include "record/sources/mappings/processes.h"

/* An alternate signal stack, the thread's own and a goroutine's, with their partial pages. */
#define STACK_PIECES_MAX (3 * (STACK_COPY_MAX / STACK_PAGE_SIZE + 2))
#define STACK_ITEMS_MAX 16384

struct stack_maker {
    struct mapped_processes *processes;
    struct unwinder *unwinder;
    struct symbolizer *symbolizer;
    const struct module *kernel;
    uint64_t kernel_text;

    /* The kernel program that names an address, and where it leaves the name. */
    int naming_program;
    const char *kernel_name;
    struct map tracer_addresses;

    /* For stacks that other threads finish: their makers, and the code as it was for each stack. */
    struct stack_maker *finishers[THREADS_MAX];
    struct arena held_room;
    struct held_space *held; /* the latest */

    /* Of the stack being made. */
    const struct space *space; /* in place of a process, in a finisher */
    struct mapped_process *process;
    int32_t tid; /* or 0 */
    uint64_t ts;
    struct go_thread go;
    char jit_names[64 << 10];
    struct stack stack;
    struct stack_piece pieces[STACK_PIECES_MAX];
    size_t piece_count;
    bool is_captured;
    size_t item_count;
    struct runtime_item items[STACK_ITEMS_MAX];
    struct frame frames[STACK_KERNEL_DEPTH + UNWIND_FRAMES_MAX];
};

/* The maker starts zeroed. */
struct error *stack_maker_init(struct stack_maker *maker, struct mapped_processes *processes);
void stack_maker_deinit(struct stack_maker *maker);

/* The functions of struct stack_service, whose context is the maker. */
const struct stack *stack_from_record(void *context, const struct kernel_record *record);
const struct stack *stack_begin(void *context, const struct kernel_record *record,
                                const void **rest);
const struct stack *stack_finish(void *context, const struct kernel_record *record,
                                 const struct stack *start, const void *rest);
void stacks_let_go(void *context);
const struct stack *stack_from_memory(void *context, int32_t pid, uint64_t ts, uint64_t ip,
                                      uint64_t sp, uint64_t fp, const void *memory, size_t size);
