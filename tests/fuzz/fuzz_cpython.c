/*
 * The input is the memory of a Python process. It is walked, and what the walk gives is woven into
 * a stack. Then the input is taken for the items themselves, as a torn capture might leave them.
 */
#include "base/arena.h"
#include "base/buffer.h"
#include "fuzz.h"
#include "runtimes/cpython/capture.h"
#include "runtimes/cpython/cpython.h"

enum {
    BASE = 0x10000, /* of the memory, which starts with the version and then the thread pointer */
    NATIVE_FRAMES = 8,
    ITEMS_MAX = 4096,
};

struct fake_process {
    const uint8_t *data;
    size_t size;
    struct arena arena;
    size_t item_count;
    struct runtime_item items[ITEMS_MAX];
};

static bool read_memory(void *context, uint64_t address, void *to, size_t size)
{
    const struct fake_process *process = context;
    uint64_t offset = address - BASE;
    return offset <= process->size && size <= process->size - offset &&
           memcpy(to, process->data + offset, size);
}

static bool keep(void *context, const void *item, size_t size)
{
    struct fake_process *process = context;
    void *copy = process->item_count < ITEMS_MAX ? arena_copy(&process->arena, item, size) : NULL;
    if (copy)
        process->items[process->item_count++] = (struct runtime_item){copy, size};
    return copy;
}

static void find_symbols(const struct runtime_image *image, const char *const *names, size_t count,
                         uint64_t *addresses)
{
    (void)image;
    for (size_t i = 0; i < count; i++)
        addresses[i] = strcmp(names[i], "Py_Version") == 0 ? BASE : 0;
}

static void weave(void *state, const struct fake_process *process)
{
    static const struct module module = {"python3"};
    static struct frame frames[UNWIND_FRAMES_MAX];
    cpython_runtime.begin_stack(state);
    for (size_t i = 0; i < NATIVE_FRAMES; i++) {
        struct thread_state registers = {0};
        state_return_to(&registers, i, BASE + i * 256, 0);
        cpython_runtime.step(state, &(struct foreign_step){&registers, .depth = i});
        frames[i] = (struct frame){&module, i << 14};
    }
    struct runtime_stack stack = {frames, NATIVE_FRAMES,  UNWIND_FRAMES_MAX,  process->size % 2,
                                  true,   process->items, process->item_count};
    cpython_runtime.finish_stack(state, &stack);
    for (size_t i = 0; i < stack.count; i++)
        if (frame_language(&frames[i]) &&
            strlen(frames[i].function) + strlen(frames[i].file ?: "") > 1 << 16)
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct fake_process process;
    process.data = data;
    process.size = size;
    struct runtime_target target = {.memory = {read_memory, &process, TARGET_READS_MAX}};
    struct runtime_image image = {.find_symbols = find_symbols,
                                  .shared = cpython_runtime.share(NULL)};
    void *state = cpython_runtime.attach(&target, &image);
    uint64_t thread_pointer;
    if (state && read_memory(&process, BASE + 8, &thread_pointer, sizeof thread_pointer)) {
        process.item_count = 0;
        python_capture_frames(&(struct python_capture){read_memory, keep, &process},
                              thread_pointer);
        weave(state, &process);
        process.item_count = 0;
        for (size_t at = 16; at < size && data[at] < size - at; at += data[at] + 1U)
            keep(&process, data + at + 1, data[at]);
        weave(state, &process);
    }
    cpython_runtime.detach(state);
    cpython_runtime.unshare(image.shared);
    arena_deinit(&process.arena);
    return 0;
}
