#include "runtimes/runtimes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "binary/data_names.h"
#include "binary/hash.h"
#include "runtimes/table.h"

enum {
    RUNTIMES_MAX = 4, /* in one process */
    WARNINGS_MAX = 64,
};

struct attached_runtime {
    const struct runtime_class *class;
    void *state; /* NULL if it declined */
};

struct process_runtimes {
    struct runtime_target target;
    int memory_file;
    size_t count;
    struct attached_runtime attached[RUNTIMES_MAX];
};

void runtime_finder_deinit(struct runtime_finder *finder)
{
    for (const struct runtime_class *const *class = runtime_classes; *class; class ++) {
        void *shared = map_get(&finder->shared_by_class, (uintptr_t) * class);
        if (shared)
            (*class)->unshare(shared);
    }
    map_deinit(&finder->shared_by_class);
    map_deinit(&finder->class_of_binary);
    map_deinit(&finder->said);
}

static void warn_once(void *context, const char *message)
{
    struct runtime_finder *finder = context;
    uint64_t key = hash_bytes(message, strlen(message), 0);
    if (finder->said.count < WARNINGS_MAX && !map_get(&finder->said, key) &&
        map_put(&finder->said, key, finder))
        finder->warn(finder->context, message);
}

static const struct runtime_class *class_of(struct runtime_finder *finder, struct binary *binary)
{
    const struct runtime_class *const *class = map_get(&finder->class_of_binary, (uintptr_t)binary);
    if (!class) {
        for (class = runtime_classes; *class && !(*class)->recognises(binary);)
            class ++;
        map_put(&finder->class_of_binary, (uintptr_t)binary, (void *)class);
    }
    return *class;
}

/* The file stays with the memory that it was opened on, through an exec or the reuse of a pid. */
static bool read_memory(void *context, uint64_t address, void *to, size_t size)
{
    const struct process_runtimes *runtimes = context;
    return pread(runtimes->memory_file, to, size, (off_t)address) == (ssize_t)size;
}

static struct process_runtimes *create(struct runtime_finder *finder, int32_t pid, const char *name)
{
    struct process_runtimes *runtimes = calloc(1, sizeof *runtimes);
    if (!runtimes)
        return NULL;
    runtimes->target = (struct runtime_target){
        .pid = pid,
        .memory = {read_memory, runtimes},
        .warn = warn_once,
        .warn_context = finder,
    };
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    runtimes->memory_file = open(path, O_RDONLY | O_CLOEXEC);
    if (runtimes->memory_file < 0 && errno != ENOENT && errno != ESRCH)
        runtime_warn(&runtimes->target,
                     "stacks have no %s frames: cannot read the program's memory: %s\n"
                     "that takes the right to ptrace it: see kernel.yama.ptrace_scope",
                     name, strerror(errno));
    return runtimes;
}

static void find_symbols(const struct runtime_image *image, const char *const *names, size_t count,
                         uint64_t *addresses)
{
    binary_find_symbols(image->binary, names, count, addresses);
    for (size_t i = 0; i < count; i++)
        addresses[i] += addresses[i] ? image->bias : 0;
}

static void *shared_by(struct runtime_finder *finder, const struct runtime_class *class)
{
    void *shared = map_get(&finder->shared_by_class, (uintptr_t) class);
    if (shared || !class->share || !(shared = class->share(finder->kernel_table)) ||
        map_put(&finder->shared_by_class, (uintptr_t) class, shared))
        return shared;
    class->unshare(shared);
    return NULL;
}

bool runtimes_recognise(struct runtime_finder *finder, const struct code_range *object)
{
    return object->binary && object->binary->is_elf && class_of(finder, object->binary);
}

void runtimes_offer(struct runtime_finder *finder, struct process_runtimes **result, int32_t pid,
                    const struct code_range *object)
{
    const struct runtime_class *class =
        runtimes_recognise(finder, object) ? class_of(finder, object->binary) : NULL;
    if (!class || (!*result && !(*result = create(finder, pid, class->name))))
        return;
    struct process_runtimes *runtimes = *result;
    for (size_t i = 0; i < runtimes->count; i++)
        if (runtimes->attached[i].class == class)
            return;
    if (runtimes->count == RUNTIMES_MAX)
        return;
    runtimes->target.memory.reads_left = TARGET_READS_MAX;
    struct runtime_image image = {object->binary, object->bias, find_symbols};
    image.shared = shared_by(finder, class);
    void *state = class->attach(&runtimes->target, &image);
    runtimes->attached[runtimes->count++] = (struct attached_runtime){class, state};
}

void runtimes_destroy(struct process_runtimes *runtimes)
{
    if (!runtimes)
        return;
    for (size_t i = 0; i < runtimes->count; i++)
        if (runtimes->attached[i].state)
            runtimes->attached[i].class->detach(runtimes->attached[i].state);
    if (runtimes->memory_file >= 0)
        close(runtimes->memory_file);
    free(runtimes);
}

void runtimes_begin_stack(struct process_runtimes *runtimes, int32_t tid, uint64_t ts)
{
    runtimes->target.tid = tid;
    runtimes->target.ts = ts;
    runtimes->target.memory.reads_left = TARGET_READS_MAX;
    for (size_t i = 0; i < runtimes->count; i++) {
        const struct attached_runtime *runtime = &runtimes->attached[i];
        if (runtime->state && runtime->class->begin_stack)
            runtime->class->begin_stack(runtime->state);
    }
}

enum foreign_result runtimes_step(void *context, struct foreign_step *step)
{
    struct process_runtimes *runtimes = context;
    enum foreign_result result = FOREIGN_DECLINED;
    for (size_t i = 0; i < runtimes->count && result == FOREIGN_DECLINED; i++) {
        const struct attached_runtime *runtime = &runtimes->attached[i];
        if (runtime->state && runtime->class->step)
            result = runtime->class->step(runtime->state, step);
    }
    return result;
}

void runtimes_finish_stack(struct process_runtimes *runtimes, struct runtime_stack *stack)
{
    for (size_t i = 0; i < runtimes->count; i++) {
        const struct attached_runtime *runtime = &runtimes->attached[i];
        if (runtime->state && runtime->class->finish_stack)
            runtime->class->finish_stack(runtime->state, stack);
    }
}
