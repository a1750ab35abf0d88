/* Go's table of functions: the input is a program, and is unwound and named from every place. */
#include "binary/symbolizer.h"
#include "binary/unwind.h"
#include "fuzz.h"

enum {
    CODE_START = 0x100000, /* as in seed_go.py */
    CODE_SIZE = 0x400,
    STRIDE = 13,
    STACK_ADDRESS = 0x7000000,
    STACK_WORDS = 128,
    FRAMES_MAX = 16,
};

static bool find_code(void *binary, uint64_t address, struct code_range *range)
{
    *range = (struct code_range){.end = STACK_ADDRESS, .binary = binary};
    return address < range->end;
}

static void walk_from_everywhere(struct binary *binary, struct unwinder *unwinder,
                                 struct frame_namer namer)
{
    uint64_t stack[STACK_WORDS], middle = STACK_ADDRESS + sizeof stack / 2;
    for (uint64_t i = 0; i < STACK_WORDS; i++)
        stack[i] = i % 7 ? CODE_START + i * 37 % CODE_SIZE : STACK_ADDRESS + i % 5 * 64;
    struct unwind_request request = {
        .registers.valid = UNWIND_ALL_REGISTERS,
        .pieces = &(struct stack_piece){STACK_ADDRESS, sizeof stack, stack},
        .piece_count = 1,
        .find_code = find_code,
        .context = binary,
        .go = {STACK_ADDRESS, middle, STACK_ADDRESS + sizeof stack, middle + 16, CODE_START + 9,
               STACK_ADDRESS + 16},
    };
    for (uint64_t ip = CODE_START; ip < CODE_START + CODE_SIZE; ip += STRIDE) {
        struct frame frames[FRAMES_MAX], named[INLINE_DEPTH_MAX];
        enum stack_end end;
        request.registers.ip = ip;
        request.registers.values[UNWIND_SP] = (ip % 2 ? middle : STACK_ADDRESS) + ip % 3 * 8;
        unwind(unwinder, &request, frames, FRAMES_MAX, &end);
        namer.name(namer.context, &frames[0], named);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(binary_set_destroy_scoped) struct binary_set *set = NULL;
    CLEANUP(unwinder_destroy_scoped) struct unwinder *unwinder = NULL;
    CLEANUP(symbolizer_destroy_scoped) struct symbolizer *symbolizer = NULL;
    if (binary_set_create(&set) || unwinder_create(&unwinder) ||
        symbolizer_create(set, &symbolizer))
        abort();
    struct binary *binary = binary_set_open_memory(set, data, size, "fuzz");
    if (binary)
        walk_from_everywhere(binary, unwinder, symbolizer_namer(symbolizer));
    return 0;
}
