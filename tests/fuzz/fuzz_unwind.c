/* Unwind tables, symbols and line tables: the input is an ELF file that a target has mapped. */
#include <elf.h>

#include "binary/symbolizer.h"
#include "binary/unwind_32.h"
#include "fuzz.h"

enum {
    CODE_START = 0x1000,
    CODE_SIZE = 0x200,
    STRIDE = 7,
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
    uint64_t stack[STACK_WORDS];
    for (uint64_t i = 0; i < STACK_WORDS; i++)
        stack[i] = i % 3 ? CODE_START + i * 5 % CODE_SIZE : STACK_ADDRESS + (i + 4) * sizeof i;
    struct unwind_request request = {
        .registers.valid = UNWIND_ALL_REGISTERS,
        .pieces = &(struct stack_piece){STACK_ADDRESS, sizeof stack, stack},
        .piece_count = 1,
        .find_code = find_code,
        .context = binary,
    };
    for (size_t i = 0; i < UNWIND_REGISTER_COUNT; i++)
        request.registers.values[i] = STACK_ADDRESS + i * sizeof(uint64_t);
    for (uint64_t ip = CODE_START; ip < CODE_START + CODE_SIZE; ip += STRIDE) {
        struct frame frames[FRAMES_MAX], named[INLINE_DEPTH_MAX];
        enum stack_end end;
        request.registers.ip = ip;
        unwind(unwinder, &request, frames, FRAMES_MAX, &end);
        namer.name(namer.context, &frames[0], named);
    }
}

static void walk_32_from_everywhere(struct binary *binary, struct unwinder *unwinder,
                                    uint16_t machine)
{
    uint32_t stack[STACK_WORDS];
    for (uint32_t i = 0; i < STACK_WORDS; i++)
        stack[i] = i % 3 ? CODE_START + i * 5 % CODE_SIZE : STACK_ADDRESS + (i + 4) * 4;
    struct unwind_request request = {
        .pieces = &(struct stack_piece){STACK_ADDRESS, sizeof stack, stack},
        .piece_count = 1,
        .find_code = find_code,
        .context = binary,
    };
    struct registers_32 registers = {machine, .valid = UINT16_MAX};
    for (uint32_t i = 0; i < REGISTERS_32_COUNT; i++)
        registers.values[i] = STACK_ADDRESS + i * 4;
    for (uint32_t ip = CODE_START; ip < CODE_START + CODE_SIZE; ip += 2 * STRIDE) {
        struct frame frames[FRAMES_MAX];
        enum stack_end end;
        registers.values[machine == EM_ARM ? ARM_PC : I386_EIP] = ip;
        registers.arm_state = (enum arm_state)(ip % 3);
        unwind_32(unwinder, &request, &registers, frames, FRAMES_MAX, &end);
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
    if (!binary)
        return 0;
    walk_from_everywhere(binary, unwinder, symbolizer_namer(symbolizer));
    walk_32_from_everywhere(binary, unwinder, EM_386);
    walk_32_from_everywhere(binary, unwinder, EM_ARM);
    return 0;
}
