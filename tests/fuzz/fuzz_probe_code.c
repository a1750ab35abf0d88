/* What the probe source reads from a binary itself: instructions, and USDT's arguments. */
#include <stdlib.h>

#include "fuzz.h"
#include "probe/code/instruction.h"
#include "probe/usdt/usdt.h"

static bool find_symbol(void *context, const char *name, uint64_t *address)
{
    (void)context;
    *address = 0x4000;
    return name[0] == 't';
}

static void read_arguments(const char *text, enum machine machine)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct probe_plan plan = {.can_read_vectors = true, .machine = machine};
    for (int count = 0; *text && count < USDT_ARGUMENTS_MAX; count++) {
        const struct piece *piece =
            usdt_argument(&text, &plan, (struct symbol_finder){find_symbol}, &arena)->pieces;
        int depth = 0;
        for (size_t i = 0; i < piece->operations.count; i++)
            depth += operation_effect(&piece->operations.items[i]);
        if (depth != (piece->kind != PIECE_MISSING))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct instruction instruction;
    for (size_t at = 0; at < size; at++) {
        decode_arm64(data + at, size - at, at, &instruction);
        if (decode_x86_64(data + at, size - at, at, &instruction) &&
            (!instruction.size || instruction.size > size - at))
            abort();
    }
    AUTO_FREE char *text = strndup((const char *)data, size);
    read_arguments(text, MACHINE_X86_64);
    read_arguments(text, MACHINE_ARM64);
    return 0;
}
