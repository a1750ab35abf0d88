#include "input/perf_data/machine.h"

#include <linux/perf_event.h>

#define KERNEL_PREFIX "[kernel.kallsyms]"

enum {
    MISC_VARIANT = 1 << 13, /* a mapping of data; a COMM of an exec; a FORK that perf made up */
    MISC_BUILD_ID = 1 << 14,
    RANGES_MAX = 1 << 24, /* of all processes together */
};

struct perf_thread *perf_machine_thread(struct perf_machine *machine, int32_t pid, int32_t tid)
{
    struct perf_thread *thread = map_get(&machine->threads, (uint32_t)tid);
    if (UNLIKELY(!thread)) {
        thread = map_get_or_allocate(&machine->threads, (uint32_t)tid, sizeof *thread);
        if (!thread)
            return NULL;
        *thread = (struct perf_thread){{.tid = tid}, tid};
        if (!tid)
            strcpy(thread->task.comm, "swapper");
    }
    thread->task.pid = pid;
    return thread;
}

/* Counts the change in a space that had `before` ranges. */
static struct error *count_ranges(struct perf_machine *machine, const struct space *space,
                                  size_t before)
{
    machine->range_count += space_range_count(space) - before;
    if (machine->range_count > RANGES_MAX)
        return error_failed("%s has more than %d mappings, which is not supported",
                            machine->images.file->name, RANGES_MAX);
    return NULL;
}

static struct error *put_range(struct perf_machine *machine, struct space *space,
                               struct code_range range)
{
    size_t before = space_range_count(space);
    if (range.start < range.end &&
        !space_replace(space, range.start, range.end, &(code_range_list){&range, 1, 1}, NULL))
        return error_no_memory();
    return count_ranges(machine, space, before);
}

static struct perf_process *process_of(struct perf_machine *machine, int32_t pid)
{
    return map_get_or_allocate(&machine->processes, (uint32_t)pid, sizeof(struct perf_process));
}

/* Returns whether the mapping holds code. */
static bool take_identity(const struct perf_record *record, struct perf_words *body,
                          struct perf_image *image)
{
    if (record->type == RECORD_MMAP)
        return !(record->misc & MISC_VARIANT);
    struct perf_words identity = words_take(body, 24, 1);
    if (record->misc & MISC_BUILD_ID && !identity.in.failed) {
        image->id.size = MIN(identity.in.next[0], sizeof image->id.bytes);
        memcpy(image->id.bytes, identity.in.next + 4, image->id.size);
    } else {
        words_skip(&identity, 8); /* the device, which stat does not always agree on */
        image->inode = words_u64(&identity);
        image->generation = words_u64(&identity);
    }
    words_skip(body, 8); /* prot and flags */
    return !(record->misc & MISC_VARIANT);
}

static bool is_anonymous(const char *path, size_t length)
{
    static const char *const prefixes[] = {"//anon", "/dev/zero", "/anon_hugepage", "[heap]",
                                           "[stack", "[anon",     "/SYSV"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (length >= strlen(prefixes[i]) && !memcmp(path, prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

/* Its name ends with that of a symbol, whose address stands in the place of a file offset. */
static struct error *map_kernel(struct perf_images *images, const struct perf_image *image,
                                size_t length, const struct code_range *range, uint64_t offset)
{
    struct kernel_image *kernel = &images->kernel;
    if (kernel->anchor)
        return NULL;
    size_t skip = strlen(KERNEL_PREFIX);
    kernel->anchor = arena_copy(&images->arena, image->module.path + skip, length - skip);
    kernel->anchor_address = offset;
    kernel->id = image->id;
    kernel->start = range->start;
    kernel->end = range->end;
    return kernel->anchor ? NULL : error_no_memory();
}

static struct error *replay_mapping(struct perf_machine *machine, const struct perf_record *record)
{
    struct perf_words body = record->body;
    int32_t pid = (int32_t)words_u32(&body);
    words_u32(&body);
    struct code_range range = {.start = words_u64(&body)};
    if (__builtin_add_overflow(range.start, words_u64(&body), &range.end))
        range.end = UINT64_MAX;
    uint64_t offset = words_u64(&body);
    struct perf_image wanted = {0};
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    bool is_kernel = mode == PERF_RECORD_MISC_KERNEL;
    if (!take_identity(record, &body, &wanted) || body.in.failed || range.start >= range.end ||
        mode > PERF_RECORD_MISC_USER)
        return NULL;
    const char *path = wanted.module.path = (const char *)body.in.next;
    size_t length = words_text_length(&body);
    if (is_kernel && length >= strlen(KERNEL_PREFIX) &&
        !memcmp(path, KERNEL_PREFIX, strlen(KERNEL_PREFIX)))
        return map_kernel(&machine->images, &wanted, length, &range, offset);
    wanted.module.kind = is_kernel                    ? MODULE_KERNEL
                         : is_anonymous(path, length) ? MODULE_ANONYMOUS
                                                      : MODULE_ELF;
    wanted.load_address = is_kernel ? range.start : 0;
    wanted.jit_pid = wanted.module.kind == MODULE_ANONYMOUS ? pid : 0;
    struct perf_image *image = images_intern(&machine->images, &wanted, length);
    struct perf_process *process = process_of(machine, pid);
    if (!image || !process)
        return error_no_memory();
    range.module = &image->module;
    if (wanted.module.kind != MODULE_ANONYMOUS)
        range.bias = range.start - (is_kernel ? 0 : offset);
    return put_range(machine, is_kernel ? &machine->kernel_modules : &process->space, range);
}

/* A BPF program, or another piece of code that the kernel made. */
static struct error *replay_kernel_symbol(struct perf_machine *machine,
                                          const struct perf_record *record)
{
    struct perf_words body = record->body;
    struct code_range range = {.start = words_u64(&body)};
    range.end = range.start + words_u32(&body);
    words_skip(&body, 4); /* its kind, and whether it came or went: other code will replace it */
    struct perf_image wanted = {{(const char *)body.in.next, MODULE_KERNEL},
                                .is_one_function = true};
    size_t length = body.in.failed ? 0 : words_text_length(&body);
    if (!length)
        return NULL;
    struct perf_image *image = images_intern(&machine->images, &wanted, length);
    if (!image)
        return error_no_memory();
    range.module = &image->module;
    range.bias = range.start;
    return put_range(machine, &machine->kernel_modules, range);
}

static struct error *replay_name(struct perf_machine *machine, const struct perf_record *record)
{
    struct perf_words body = record->body;
    int32_t pid = (int32_t)words_u32(&body);
    struct perf_thread *thread = perf_machine_thread(machine, pid, (int32_t)words_u32(&body));
    if (!thread)
        return error_no_memory();
    memset(thread->task.comm, 0, COMM_SIZE);
    memcpy(thread->task.comm, body.in.next, MIN(words_text_length(&body), COMM_SIZE - 1U));
    /* After an exec the old mappings stay, as its own samples have the old program's stack. */
    struct perf_process *process = map_get(&machine->processes, (uint32_t)pid);
    if (process && record->misc & MISC_VARIANT)
        *process = (struct perf_process){process->space};
    return NULL;
}

struct perf_lineage lineage_of(const struct perf_record *record)
{
    struct perf_words body = record->body;
    struct perf_lineage lineage = {(int32_t)words_u32(&body)};
    lineage.parent_pid = (int32_t)words_u32(&body);
    lineage.tid = (int32_t)words_u32(&body);
    lineage.parent_tid = (int32_t)words_u32(&body);
    return lineage;
}

static struct error *replay_fork(struct perf_machine *machine, const struct perf_record *record)
{
    struct perf_lineage lineage = lineage_of(record);
    const struct perf_thread *parent = map_get(&machine->threads, (uint32_t)lineage.parent_tid);
    struct perf_thread *child = perf_machine_thread(machine, lineage.pid, lineage.tid);
    struct perf_process *process = process_of(machine, lineage.pid);
    if (!child || !process)
        return error_no_memory();
    process->other_threads += lineage.tid != lineage.pid;
    if (child == parent)
        return NULL;
    *child = (struct perf_thread){{lineage.pid, lineage.tid}, lineage.tid};
    if (parent && parent->task.tid)
        memcpy(child->task.comm, parent->task.comm, COMM_SIZE);
    if (lineage.pid == lineage.parent_pid)
        return NULL;
    *process = (struct perf_process){process->space};
    const struct perf_process *original =
        map_get(&machine->processes, (uint32_t)lineage.parent_pid);
    bool inherits = original && !(record->misc & MISC_VARIANT);
    size_t before = space_range_count(&process->space);
    space_share(&process->space, inherits ? &original->space : &(struct space){0});
    return count_ranges(machine, &process->space, before);
}

static bool has_ended(const struct perf_process *process)
{
    return process && process->has_leader_exited && process->other_threads <= 0;
}

static void forget_process(struct perf_machine *machine, int32_t pid)
{
    struct perf_process *process = map_get(&machine->processes, (uint32_t)pid);
    if (!has_ended(process)) /* its id has been given out again */
        return;
    machine->range_count -= space_range_count(&process->space);
    space_deinit(&process->space);
    free(map_remove(&machine->processes, (uint32_t)pid));
    free(map_remove(&machine->threads, (uint32_t)pid));
}

static void replay_exit(struct perf_machine *machine, const struct perf_record *record)
{
    struct perf_lineage lineage = lineage_of(record);
    struct perf_process *process = map_get(&machine->processes, (uint32_t)lineage.pid);
    if (!process)
        return;
    process->other_threads -= lineage.tid != lineage.pid;
    process->has_leader_exited |= lineage.tid == lineage.pid;
    if (!has_ended(process))
        return;
    int32_t *oldest = &machine->ended[machine->ended_count++ % ENDED_KEPT];
    if (machine->ended_count > ENDED_KEPT && *oldest != lineage.pid)
        forget_process(machine, *oldest);
    *oldest = lineage.pid;
}

struct error *perf_machine_replay(struct perf_machine *machine, const struct perf_record *record)
{
    switch (record->type) {
    case RECORD_MMAP:
    case RECORD_MMAP2:
        return replay_mapping(machine, record);
    case RECORD_KSYMBOL:
        return replay_kernel_symbol(machine, record);
    case RECORD_COMM:
        return replay_name(machine, record);
    case RECORD_EXIT:
        replay_exit(machine, record);
        return NULL;
    case RECORD_FORK:
        return replay_fork(machine, record);
    default:
        return NULL;
    }
}

void perf_machine_deinit(struct perf_machine *machine)
{
    MAP_FOR_EACH (entry, &machine->processes)
        space_deinit(&((struct perf_process *)entry->value)->space);
    map_deinit_and_free(&machine->processes);
    map_deinit_and_free(&machine->threads);
    space_deinit(&machine->kernel_modules);
    images_deinit(&machine->images);
}
