/* Node's JavaScript engine: finding it in a process, and bounding what is kept of it. */
#include "runtimes/v8/v8.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "binary/data_names.h"
#include "runtimes/v8/frames.h"

enum v8_symbol {
    SYMBOL_SMI_SHIFT,
    SYMBOL_MAJOR,
    SYMBOL_MINOR,
    SYMBOL_BUILTIN_CODE,
    SYMBOL_BUILTIN_DATA,
    SYMBOL_BUILTIN_NAME,
    SYMBOL_BYTECODE_SIZES,
    SYMBOL_COUNT,
};

static const char *const symbol_names[SYMBOL_COUNT] = {
    "v8dbg_SmiShiftSize",
    "_ZN2v88internal7Version6major_E",
    "_ZN2v88internal7Version6minor_E",
    "_ZN2v88internal23DefaultEmbeddedBlobCodeEv",
    "_ZN2v88internal23DefaultEmbeddedBlobDataEv",
    "_ZN2v88internal8Builtins4nameENS0_7BuiltinE",
    "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
};

enum {
    FILE_SIZE_MIN = 12 << 20,
    UNCOMPRESSED_SMI_SHIFT = 31,
    KEPT_MAX = 48 << 20,     /* by all processes together */
    KEPT_ALWAYS = 512 << 10, /* by each */
};

struct v8_reader {
    struct v8_process process;
    const struct binary *binary;
    uint64_t symbols[SYMBOL_COUNT];
    bool is_ready;
    bool is_refused;
    size_t counted; /* its part of kept_bytes */
};

static atomic_size_t kept_bytes;

static bool recognises(struct binary *binary)
{
    uint64_t address = 0;
    if (binary->memsz >= FILE_SIZE_MIN)
        binary_find_symbols(binary, symbol_names, 1, &address);
    return address;
}

static void *attach(struct runtime_target *target, const struct runtime_image *image)
{
#if !defined(__x86_64__)
    runtime_warn(target, "stacks have no JavaScript frames: Node is read on x86-64 only");
    return NULL;
#endif
    struct v8_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return NULL;
    struct v8_process *process = &reader->process;
    process->heap.target = target;
    process->functions.heap = &process->heap;
    process->codes.functions = &process->functions;
    reader->binary = image->binary;
    image->find_symbols(image, symbol_names, SYMBOL_COUNT, reader->symbols);
    return reader;
}

static void forget_heap(struct v8_reader *reader)
{
    struct v8_process *process = &reader->process;
    v8_functions_deinit(&process->functions);
    process->functions = (struct v8_functions){.heap = &process->heap};
    process->codes.sorted.count = 0;
    arena_deinit(&process->heap.arena);
    buffer_deinit(&process->heap.scratch);
    process->heap =
        (struct v8_heap){.target = process->heap.target, .layout = process->heap.layout};
    kept_bytes -= reader->counted;
    reader->counted = 0;
}

static void detach(void *state)
{
    struct v8_reader *reader = state;
    forget_heap(reader);
    free(reader->process.codes.sorted.items);
    v8_builtins_deinit(&reader->process.builtins);
    free(reader);
}

static void begin_stack(void *state)
{
    struct v8_reader *reader = state;
    struct v8_process *process = &reader->process;
    size_t kept = process->heap.arena.total + process->heap.scratch.capacity;
    if (kept != reader->counted) {
        kept_bytes += kept - reader->counted;
        reader->counted = kept;
        if (atomic_load(&kept_bytes) > KEPT_MAX && kept > KEPT_ALWAYS)
            forget_heap(reader);
    }
    process->heap.bytes_left = V8_BYTES_PER_STACK;
    process->callee = NULL;
    process->offset_is_stale = process->has_function = false;
}

/* `has_run` says that the loader is surely done, so that a failure would not go away. */
static void prepare(struct v8_reader *reader, bool has_run)
{
    struct v8_process *process = &reader->process;
    struct runtime_target *target = process->heap.target;
    const uint64_t *symbols = reader->symbols;
    int32_t shift, major = 0, minor = 0;
    if (!target_read(&target->memory, symbols[SYMBOL_SMI_SHIFT], &shift, sizeof shift) ||
        (symbols[SYMBOL_MAJOR] &&
         (!target_read(&target->memory, symbols[SYMBOL_MAJOR], &major, sizeof major) ||
          !target_read(&target->memory, symbols[SYMBOL_MINOR], &minor, sizeof minor))))
        return;
    struct v8_builtin_getters getters = {symbols[SYMBOL_BUILTIN_CODE], symbols[SYMBOL_BUILTIN_DATA],
                                         symbols[SYMBOL_BUILTIN_NAME]};
    process->heap.layout = v8_layout_find(major, minor);
    reader->is_ready = process->heap.layout && shift == UNCOMPRESSED_SMI_SHIFT &&
                       target_read(&target->memory, symbols[SYMBOL_BYTECODE_SIZES],
                                   &process->codes.sizes, sizeof process->codes.sizes) &&
                       v8_builtins_read(&process->builtins, &process->heap, &getters);
    /* It may just have ended. */
    reader->is_refused =
        !reader->is_ready && has_run &&
        target_read(&target->memory, symbols[SYMBOL_SMI_SHIFT], &shift, sizeof shift);
    if (reader->is_refused)
        runtime_warn(target,
                     "stacks have no JavaScript frames: this %s of V8 (%d.%d) is not known\n"
                     "the usual builds of Node 18 and 20 are; start others with --perf-basic-prof",
                     process->heap.layout ? "build" : "version", major, minor);
}

static enum foreign_result step_frame(void *state, struct foreign_step *step)
{
    struct v8_reader *reader = state;
    /* Code of V8's file, or code in no file, means that the program has started. */
    bool has_run =
        !step->range->binary || reader->symbols[SYMBOL_BUILTIN_NAME] - step->range->start <
                                    step->range->end - step->range->start;
    if (!reader->is_ready && !reader->is_refused && (has_run || !step->depth))
        prepare(reader, has_run);
    if (!reader->is_ready)
        return FOREIGN_DECLINED;
    enum foreign_result result = v8_step(&reader->process, step);
    if (result != FOREIGN_DECLINED || !reader->process.has_function ||
        step->range->binary != reader->binary)
        return result;
    /* How Node came to call a function is machinery. What it does for one, as in JSON.parse, is
     * not. */
    step->frames[step->count] = step->native;
    step->frames[step->count++].flags |= FRAME_MACHINERY;
    return FOREIGN_NAMED;
}

const struct runtime_class v8_runtime = {
    .name = "JavaScript",
    .recognises = recognises,
    .attach = attach,
    .detach = detach,
    .begin_stack = begin_stack,
    .step = step_frame,
};
