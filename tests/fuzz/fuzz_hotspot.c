/* The reader of a JVM's memory. The input is all of it, and begins with the words of `places`. */
#include <stdlib.h>

#include "fuzz.h"
#include "runtimes/hotspot/hotspot.h"
#include "runtimes/hotspot/layout.h"

enum {
    BASE = 0x10000,
    STARTS = 6,
    FRAMES = 16,
};

struct places {
    uint64_t symbols[VM_SYMBOL_COUNT];
    struct {
        uint64_t ip, sp, fp, others;
    } starts[STARTS];
};

static bool read_memory(void *context, uint64_t address, void *to, size_t size)
{
    const struct stack_piece *memory = context;
    uint64_t offset = address - BASE;
    if (offset > memory->size || size > memory->size - offset)
        return false;
    memcpy(to, (const uint8_t *)memory->data + offset, size);
    return true;
}

static void find_symbols(const struct runtime_image *image, const char *const *names, size_t count,
                         uint64_t *addresses)
{
    (void)image;
    (void)names;
    for (size_t i = 0; i < count; i++)
        addresses[i] = BASE + i * sizeof(uint64_t);
}

static void walk(void *jvm, struct thread_state *state)
{
    struct frame frames[FRAMES];
    enum foreign_result result = FOREIGN_STEPPED;
    for (size_t count = 0; count < FRAMES && result == FOREIGN_STEPPED;) {
        struct foreign_step step = {state, &(struct code_range){0}, .is_return = count,
                                    .frames = frames + count, .capacity = FRAMES - count};
        result = hotspot_runtime.step(jvm, &step);
        if (step.count > step.capacity || (result != FOREIGN_DECLINED && !step.count))
            abort();
        for (size_t i = 0; i < step.count; i++)
            if (step.frames[i].function && strlen(step.frames[i].function) > 4096)
                abort();
        count += step.count;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct places places;
    if (size < sizeof places)
        return 0;
    memcpy(&places, data, sizeof places);
    struct stack_piece memory = {BASE, size, data};
    struct runtime_target target = {.memory = {read_memory, &memory}, .ts = INT64_MAX};
    void *jvm =
        hotspot_runtime.attach(&target, &(struct runtime_image){.find_symbols = find_symbols});
    for (size_t i = 0; jvm && i < STARTS; i++) {
        struct thread_state state = {.pieces = &memory, .piece_count = 1};
        for (size_t column = 0; column < COLUMN_COUNT; column++)
            state.values[column] = places.starts[i].others;
        state_return_to(&state, places.starts[i].ip, places.starts[i].sp, places.starts[i].fp);
        state.valid = UINT64_MAX;
        target.memory.reads_left = TARGET_READS_MAX;
        hotspot_runtime.begin_stack(jvm);
        walk(jvm, &state);
    }
    if (jvm)
        hotspot_runtime.detach(jvm);
    return 0;
}
