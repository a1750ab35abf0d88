/* Makes stacks from what was captured: kernel frames, and then the unwound user frames. */
#pragma once

#include "binary/symbolizer.h"
#include "kernel/stack_wire.h"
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

    /* Of the stack being made. */
    struct mapped_process *process;
    int32_t tid; /* or 0 */
    uint64_t ts;
    struct go_thread go;
    char jit_names[64 << 10];
    struct stack stack;
    struct stack_piece pieces[STACK_PIECES_MAX];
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
const struct stack *stack_from_memory(void *context, int32_t pid, uint64_t ts, uint64_t ip,
                                      uint64_t sp, uint64_t fp, const void *memory, size_t size);
