/*
 * JavaScript frames: the input is a process's memory. Its first words are the version, the
 * instruction pointer and the frame pointer, and its stack follows the header of a heap page.
 */
#include <stdlib.h>

#include "fuzz.h"
#include "runtimes/v8/frames.h"

enum {
    BUILTINS = 0x100000,
    BUILTIN_SIZE = 16,
    MEMORY = 0x400000,
    STACK_START = 64,
    STACK_END = 512,
    FRAMES_MAX = 12,
    INTERRUPTIONS = 24,
};

static bool read_memory(void *context, uint64_t address, void *to, size_t size)
{
    struct cursor memory = *(struct cursor *)context;
    cursor_take(&memory, address - MEMORY);
    struct cursor bytes = cursor_take(&memory, size);
    return !bytes.failed && memcpy(to, bytes.next, size);
}

static bool find_code(void *context, uint64_t address, struct code_range *range)
{
    (void)context;
    uint64_t start = address < MEMORY ? BUILTINS : MEMORY;
    *range = (struct code_range){.start = start, .end = start + 0x10000};
    return address >= range->start && address < range->end;
}

static enum foreign_result step_frame(void *process, struct foreign_step *step)
{
    return v8_step(process, step);
}

static void walk(struct v8_process *process, struct unwinder *unwinder, const uint8_t *data,
                 uint64_t ip, uint64_t fp)
{
    struct unwind_request request = {
        .registers = {.ip = ip,
                      .values = {[UNWIND_SP] = MEMORY + STACK_START, [UNWIND_FP] = fp},
                      .valid = UNWIND_ALL_REGISTERS},
        .pieces = &(struct stack_piece){MEMORY, STACK_END, data},
        .piece_count = 1,
        .find_code = find_code,
        .step = step_frame,
        .step_context = process,
    };
    process->heap.target->memory.reads_left = TARGET_READS_MAX / 16;
    process->heap.bytes_left = 1 << 20;
    struct frame frames[FRAMES_MAX];
    enum stack_end end;
    size_t count = unwind(unwinder, &request, frames, FRAMES_MAX, &end);
    for (size_t i = 0; i < count; i++)
        if (strlen(frames[i].function ?: "") + strlen(frames[i].file ?: "") > 8192)
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct unwinder *unwinder;
    if (size < STACK_END || (!unwinder && unwinder_create(&unwinder)))
        return 0;
    struct cursor memory = cursor_over(data, size), head = memory;
    struct runtime_target target = {.memory = {read_memory, &memory, TARGET_READS_MAX}};
    struct v8_process process = {.heap.target = &target};
    process.heap.layout =
        cursor_unsigned(&head, 8) & 1 ? v8_layout_find(11, 3) : v8_layout_find(10, 2);
    process.functions.heap = &process.heap;
    process.codes.functions = &process.functions;
    memset(&process.codes.sizes, 1, sizeof process.codes.sizes);
    uint64_t ip = cursor_unsigned(&head, 8), fp = cursor_unsigned(&head, 8);

    v8_builtins_read(&process.builtins, &process.heap, &(struct v8_builtin_getters){ip, ip, ip});
    v8_builtins_deinit(&process.builtins);
    process.builtins.start = BUILTINS;
    for (unsigned role = 0; role <= V8_BUILTIN_BARRIER;
         role++, process.builtins.size += BUILTIN_SIZE)
        if (!ARRAY_PUSH(&process.builtins.sorted,
                        (struct v8_builtin){process.builtins.size, role, "builtin"}))
            abort();

    /* Early events use what is kept, and late ones check it again. */
    for (uint64_t i = 0; i < INTERRUPTIONS; i++) {
        target.ts = i % 4 ? 0 : TIME_NEVER;
        walk(&process, unwinder, data, ip + i, fp);
    }
    for (uint64_t offset = 0; offset < process.builtins.size; offset += BUILTIN_SIZE)
        walk(&process, unwinder, data, BUILTINS + offset, fp);

    v8_functions_deinit(&process.functions);
    v8_builtins_deinit(&process.builtins);
    free(process.codes.sorted.items);
    arena_deinit(&process.heap.arena);
    buffer_deinit(&process.heap.scratch);
    return 0;
}
