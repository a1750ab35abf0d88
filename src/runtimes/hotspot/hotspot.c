/* Java frames, from the HotSpot virtual machine of OpenJDK. */
#include "runtimes/hotspot/hotspot.h"

#include <elf.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "runtimes/hotspot/jvm.h"

enum {
    COPIES_BUDGET = 48 << 20, /* which all JVMs share */
    COPIES_LEAST = 2 << 20,
    STARTS_MAX = 200,
};

struct hotspot_process {
    struct jvm jvm;
    uint64_t symbols[VM_SYMBOL_COUNT];
    uint64_t copy_routines[2];
    const struct binary *library;
    bool has_layout, is_ready;
    unsigned starts;     /* tries to read a JVM that may still be starting */
    uint64_t started_at; /* the last of them */
    bool has_met_java;   /* in the stack in hand */
};

static atomic_size_t process_count;

static bool recognises(struct binary *binary)
{
    return !strncmp(basename(binary->module.path), "libjvm.so", strlen("libjvm.so"));
}

static void drop_copies(struct jvm *jvm)
{
    arena_deinit(&jvm->copies);
    map_deinit(&jvm->methods);
    map_deinit(&jvm->blobs);
    map_deinit(&jvm->blob_of_segment);
    jvm->copies = (struct arena){0};
    jvm->methods = jvm->blobs = jvm->blob_of_segment = (struct map){0};
}

static void detach(void *state)
{
    struct hotspot_process *process = state;
    drop_copies(&process->jvm);
    free(process);
    process_count--;
}

static void begin_stack(void *state)
{
    struct hotspot_process *process = state;
    struct jvm *jvm = &process->jvm;
    size_t size = jvm->copies.total + jvm->blob_of_segment.capacity * sizeof(struct map_entry);
    if (size > COPIES_LEAST && size > memory_fit(COPIES_BUDGET) / process_count)
        drop_copies(jvm);
    if (process->is_ready && jvm->unloading.looked_at < jvm->target->ts)
        jvm_last_unloading(jvm);
    process->has_met_java = false;
}

static void refuse(struct hotspot_process *process)
{
    const struct jvm *jvm = &process->jvm;
    process->starts = STARTS_MAX;
    if (jvm->layout.version)
        runtime_warn(jvm->target,
                     "stacks have no Java frames: this JVM is a build of version %d that Weft "
                     "cannot read; it reads HotSpot 17, 21 and 25",
                     jvm->layout.version);
    else
        runtime_warn(jvm->target, "stacks have no Java frames: this JVM does not describe itself "
                                  "as HotSpot 17, 21 and 25 do");
}

/* A look that failed says nothing new about the events from before it. */
static bool start(struct hotspot_process *process)
{
    struct jvm *jvm = &process->jvm;
    if (process->starts == STARTS_MAX || jvm->target->ts < process->started_at)
        return false;
    process->starts++;
    process->started_at = clock_now();
    if (!process->has_layout) {
        enum hotspot_layout_result result =
            hotspot_layout_read(&jvm->layout, jvm->memory, process->symbols);
        if (result == LAYOUT_UNKNOWN)
            refuse(process);
        if (result != LAYOUT_READ)
            return false;
        process->has_layout = true;
    }
    jvm_watch_unloading(jvm);
    process->is_ready = jvm_read_code_cache(jvm);
    if (!process->is_ready) {
        drop_copies(jvm);
        if (process->starts == STARTS_MAX && !jvm_is_gone(jvm))
            refuse(process);
    }
    return process->is_ready;
}

static void *attach(struct runtime_target *target, const struct runtime_image *image)
{
    if (HOST_MACHINE != EM_X86_64) {
        runtime_warn(target, "stacks have no Java frames: Weft reads HotSpot on x86-64 only");
        return NULL;
    }
    struct hotspot_process *process = calloc(1, sizeof *process);
    if (!process)
        return NULL;
    process->jvm.target = target;
    process->jvm.memory = &target->memory;
    process->library = image->binary;
    image->find_symbols(image, hotspot_symbols, VM_SYMBOL_COUNT, process->symbols);
    static const char *const routines[] = {"_Copy_arrayof_conjoint_bytes",
                                           "_Copy_conjoint_jlongs_atomic"};
    image->find_symbols(image, routines, COUNT_OF(routines), process->copy_routines);
    process_count++;
    /* The sooner unloading is watched, the fewer events are in doubt. The tables may not be filled
     * yet. */
    process->has_layout =
        hotspot_layout_read(&process->jvm.layout, &target->memory, process->symbols) == LAYOUT_READ;
    if (process->has_layout)
        start(process);
    return process;
}

static enum foreign_result step(void *state, struct foreign_step *step)
{
    struct hotspot_process *process = state;
    if (step->range->binary && step->range->binary->is_elf) {
        if (step->range->binary != process->library)
            return FOREIGN_DECLINED;
        /* What the JVM does for the innermost method is worth seeing. How it called it is not. */
        if (process->has_met_java)
            step->native.flags |= FRAME_MACHINERY;
        return process->is_ready
                   ? jvm_step_copy_routine(&process->jvm, step, process->copy_routines[0],
                                           process->copy_routines[1])
                   : FOREIGN_DECLINED;
    }
    if ((!process->is_ready && !start(process)) ||
        !jvm_find_heap(&process->jvm, step->state->values[COLUMN_IP]))
        return FOREIGN_DECLINED;
    process->has_met_java = true;
    return jvm_step(&process->jvm, step);
}

const struct runtime_class hotspot_runtime = {
    .name = "Java",
    .recognises = recognises,
    .attach = attach,
    .detach = detach,
    .begin_stack = begin_stack,
    .step = step,
};
