/*
 * A goroutine that waits gives its thread to another, so the kernel sees no wait. Four functions of
 * Go's runtime tell the story instead: the goroutine parks, with its stack; another readies it; a
 * thread executes it again; and, before it parks, it may have named a semaphore, which is what a
 * sync.Mutex has. All four are probed at their entries, since Go cannot bear a return probe.
 *
 * The hits are paired here, by the address of the goroutine's `g`. Go reuses those and never frees
 * them, so the table grows only to the most goroutines that the program ever had at once.
 */
#include "record/sources/probes/goroutines.h"

#include "base/maps.h"
#include "base/memory.h"
#include "binary/hash.h"
#include "kernel/stack_wire.h"
#include "model/goroutines.h"
#include "model/own_types.h"
#include "model/task_state.h"
#include "record/sources/probes/specs.h"

enum {
    GOROUTINES_MAX = 1 << 19,
    STACK_BYTES_MAX = 16 << 20,
    SEMAPHORE_CODE_SIZE =
        0x800, /* runtime.semacquire1 is smaller, and its neighbours do not park */
};

enum goroutine_use {
    USE_PARKS = 1 | GOROUTINE_USE_NEEDS_STACK,
    USE_READIES = 2 | GOROUTINE_USE_NEEDS_STACK,
    USE_EXECUTES = 3,
    USE_ACQUIRES = 4,
};

/*
 * A `g`, and three of its words, which hold its status and then its id in every release. The casts
 * keep a user's own spec from matching.
 */
#define G_IN(name)                                                                                 \
    " (u64)(u64)%" name " ((u64*)%" name ")[18] ((u64*)%" name ")[19] ((u64*)%" name ")[20]"

static const struct {
    const char *place;
    enum goroutine_use use;
} functions[] = {
    {":runtime.gopark" G_IN("r14"), USE_PARKS},
    {":runtime.ready" G_IN("rax"), USE_READIES},
    {":runtime.execute" G_IN("rax"), USE_EXECUTES},
    {":runtime.semacquire1" G_IN("r14") " (u64)%rax", USE_ACQUIRES},
};

struct goroutine {
    uint64_t id;
    uint64_t seen_at;
    uint64_t parked_at; /* or 0 */
    const struct stack *stack;
    uint64_t semaphore; /* that it last tried to take */
    uint64_t waker_id;  /* or 0 */
    int32_t waker_tid;  /* or 0 */
    int32_t tid;        /* that it last ran on */
    bool is_on_semaphore;
};

struct go_process {
    struct map goroutines;   /* by the address of their `g` */
    uint64_t semaphore_code; /* the address in the file of its probe */
};

unsigned goroutine_use_of_spec(const char *spec)
{
    const char *place = strrchr(spec, ':');
    for (size_t i = 0; place && i < COUNT_OF(functions); i++)
        if (strcmp(place, functions[i].place) == 0)
            return functions[i].use;
    return 0;
}

typedef ARRAY(struct binary_actions) program_list; /* only their devices and inodes */

/* Adds nothing for a program that is not Go's. */
static struct error *try_program(const struct binary_search *search, const char *path,
                                 program_list *found, struct arena *arena, struct text_list *specs)
{
    const char *own[COUNT_OF(functions)];
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        size_t size = strlen(path) + strlen(functions[i].place) + 1;
        char *spec = arena_allocate(arena, size);
        if (!(own[i] = spec))
            return error_no_memory();
        snprintf(spec, size, "%s%s", path, functions[i].place);
    }
    CLEANUP(probe_set_deinit)
    struct probe_set set = {own, 1, *search, .context = &(struct settings){0},
                            .wants_stack = settings_want_stack};
    AUTO_ERROR struct error *refusal = probe_set_build(&set);
    if (refusal)
        return NULL;
    struct binary_actions file = {NULL, set.binaries.items->device, set.binaries.items->inode};
    for (size_t i = 0; i < found->count; i++)
        if (found->items[i].device == file.device && found->items[i].inode == file.inode)
            return NULL;
    bool has_memory = ARRAY_PUSH(found, file);
    for (size_t i = 0; i < COUNT_OF(functions); i++)
        has_memory &= ARRAY_PUSH(specs, own[i]);
    return has_memory ? NULL : error_no_memory();
}

struct error *goroutines_add_specs(const struct binary_search *search, struct arena *arena,
                                   struct text_list *specs)
{
#if !defined(__x86_64__)
    return error_usage("--goroutines works only on x86-64");
#endif
    program_list found = {0};
    struct error *error =
        search->command ? try_program(search, search->command, &found, arena, specs) : NULL;
    for (size_t i = 0; !error && i < search->pid_count; i++) {
        AUTO_BUFFER struct buffer maps = {0};
        maps_read(&maps, search->pids[i], NULL);
        maps_keep_executable(&maps);
        struct listed_mapping mapping; /* the program itself is mapped first */
        if (maps_next(&maps, &(size_t){0}, &mapping) && *mapping.path == '/')
            error = try_program(search, mapping.path, &found, arena, specs);
    }
    free(found.items);
    return error || found.count
               ? error
               : error_failed("--goroutines found no Go program to probe\n"
                              "it takes a command, or a process given with -p, that is itself one");
}

static void forget_process(struct goroutine_tracker *tracker, struct go_process *process)
{
    tracker->goroutine_count -= process->goroutines.count;
    map_deinit_and_free(&process->goroutines);
    free(process);
}

void goroutines_deinit(struct goroutine_tracker *tracker)
{
    MAP_FOR_EACH (entry, &tracker->processes)
        forget_process(tracker, entry->value);
    map_deinit(&tracker->processes);
    map_deinit(&tracker->stacks);
    arena_deinit(&tracker->stack_arena);
}

/* Runnable, running or waiting, perhaps while the collector scans it. No pointer looks like that.
 */
static bool is_status(const struct value *word)
{
    uint32_t status = (uint32_t)word->u & ~UINT32_C(0x1000);
    return status == 1 || status == 2 || status == 4;
}

/* 0 if the words are not as expected. */
static uint64_t id_of(const struct value *values)
{
    for (size_t i = 0; i < 4; i++)
        if (values[i].state != VALUE_PRESENT)
            return 0;
    return is_status(&values[1]) ? values[2].u : is_status(&values[2]) ? values[3].u : 0;
}

static const struct stack *keep_stack(struct goroutine_tracker *tracker, const struct stack *stack)
{
    uint64_t hash = stack->end;
    for (const struct frame *frame = stack->frames; frame < stack->frames + stack->count; frame++)
        hash = hash_bytes((uint64_t[]){(uintptr_t)frame->module, frame->address}, 16, hash);
    struct stack *kept = map_get(&tracker->stacks, hash);
    if (kept)
        return kept;
    if (tracker->stack_arena.total > memory_fit(STACK_BYTES_MAX)) {
        if (!tracker->told_of_room)
            session_warn(tracker->session, "goroutines have parked with too many different "
                                           "stacks: waits with further ones have no stack");
        tracker->told_of_room = true;
        return NULL;
    }
    kept =
        arena_allocate(&tracker->stack_arena, sizeof *kept + stack->count * sizeof(struct frame));
    if (!kept || !map_put(&tracker->stacks, hash, kept))
        return NULL;
    struct frame *frames = (struct frame *)(kept + 1);
    for (uint32_t i = 0; i < stack->count; i++) /* any names would not last */
        frames[i] = (struct frame){stack->frames[i].module, stack->frames[i].address,
                                   .flags = stack->frames[i].flags & FRAME_RETURN_ADDRESS};
    *kept = (struct stack){frames, stack->count, stack->end};
    return kept;
}

static bool is_parked(const struct goroutine_tracker *tracker, const struct goroutine *goroutine)
{
    return goroutine->parked_at > tracker->trusted_from;
}

static bool has_waited_long(const struct goroutine_tracker *tracker,
                            const struct goroutine *goroutine, uint64_t ts)
{
    uint64_t threshold = session_settings(tracker->session)->wait_threshold;
    return is_parked(tracker, goroutine) && ts > goroutine->parked_at &&
           ts - goroutine->parked_at > (threshold ?: WAIT_THRESHOLD_DEFAULT);
}

static struct value unless_zero(uint64_t number)
{
    return number ? value_unsigned(number) : value_missing(VALUE_ABSENT);
}

static void emit_wait(struct goroutine_tracker *tracker, int32_t pid,
                      const struct goroutine *goroutine, uint64_t ts, int32_t cpu, bool is_open)
{
    if (!has_waited_long(tracker, goroutine, ts))
        return;
    struct session *session = tracker->session;
    int32_t waker = goroutine->waker_tid;
    struct value values[GOROUTINE_WAIT_FIELD_COUNT] = {
        value_unsigned(ts - goroutine->parked_at),
        value_signed(STATE_SLEEPING),
        unless_zero((uint32_t)waker),
        waker ? value_text(session_task(session, pid, waker)->comm) : value_missing(VALUE_ABSENT),
        value_unsigned(is_open),
        unless_zero(goroutine->is_on_semaphore ? goroutine->semaphore : 0),
        value_unsigned(goroutine->id),
        unless_zero(goroutine->waker_id),
    };
    session_emit(session, &(struct event){ts, &goroutine_wait_type, values,
                                          .task = session_task(session, pid, goroutine->tid),
                                          .stack = goroutine->stack, .cpu = cpu});
}

static void on_park(struct goroutine_tracker *tracker, const struct go_process *process,
                    struct goroutine *goroutine, const struct kernel_record *record)
{
    const struct stack *stack = kernel_event(tracker->session, record, NULL, NULL).stack;
    goroutine->parked_at = record->header->ts;
    goroutine->tid = (int32_t)record->header->tid;
    goroutine->waker_id = goroutine->waker_tid = 0;
    goroutine->stack = stack ? keep_stack(tracker, stack) : NULL;
    goroutine->is_on_semaphore =
        stack && stack->count > 1 &&
        stack->frames[1].address - process->semaphore_code < SEMAPHORE_CODE_SIZE;
}

/* runtime.ready runs on the system stack, so only the copy of the stack tells for whom. */
static const struct stack_go_piece *find_go_piece(const struct kernel_record *record)
{
    uint64_t position = record->pieces_start;
    for (const struct piece_header *piece; (piece = kernel_next_piece(record, &position));)
        if (piece->part == PART_STACK && piece->kind == STACK_PIECE_GO)
            return (const void *)piece;
    return NULL;
}

static void on_ready(struct goroutine_tracker *tracker, const struct go_process *process,
                     struct goroutine *goroutine, const struct kernel_record *record)
{
    const struct stack_go_piece *go = find_go_piece(record);
    const struct goroutine *waker = go ? map_get(&process->goroutines, go->goroutine) : NULL;
    goroutine->waker_tid = (int32_t)record->header->tid;
    goroutine->waker_id = waker && waker->seen_at > tracker->trusted_from ? waker->id : 0;
    if (!go || !has_waited_long(tracker, goroutine, record->header->ts))
        return;
    struct value values[GOROUTINE_WAKEUP_FIELD_COUNT] = {value_unsigned(goroutine->id),
                                                         value_unsigned(!go->goroutine)};
    struct event event = kernel_event(tracker->session, record, &goroutine_wakeup_type, values);
    session_emit(tracker->session, &event);
}

static void on_execute(struct goroutine_tracker *tracker, struct goroutine *goroutine,
                       const struct kernel_record *record)
{
    uint64_t ts = record->header->ts;
    goroutine->tid = (int32_t)record->header->tid;
    emit_wait(tracker, (int32_t)record->header->pid, goroutine, ts, record->cpu, false);
    struct value values[GOROUTINE_SWITCH_FIELD_COUNT] = {
        value_unsigned(goroutine->id),
        unless_zero(is_parked(tracker, goroutine) ? ts - MIN(goroutine->parked_at, ts) : 0),
    };
    struct event event = kernel_event(tracker->session, record, &goroutine_switch_type, values);
    session_emit(tracker->session, &event);
    goroutine->parked_at = 0;
}

static struct goroutine *find_goroutine(struct goroutine_tracker *tracker,
                                        struct go_process *process, uint64_t address)
{
    struct goroutine *goroutine = map_get(&process->goroutines, address);
    if (goroutine || tracker->goroutine_count == GOROUTINES_MAX)
        return goroutine;
    goroutine = map_get_or_allocate(&process->goroutines, address, sizeof *goroutine);
    tracker->goroutine_count += goroutine != NULL;
    return goroutine;
}

void goroutines_on_hit(struct goroutine_tracker *tracker, const struct probe_site *site,
                       const struct kernel_record *record, const struct value *values)
{
    const struct record_header *header = record->header;
    enum goroutine_use use = site->layout->probe->goroutine_use;
    uint64_t id = id_of(values);
    struct go_process *process =
        id ? map_get_or_allocate(&tracker->processes, header->pid, sizeof *process) : NULL;
    struct goroutine *goroutine = process ? find_goroutine(tracker, process, values[0].u) : NULL;
    if (!goroutine) {
        session_emit_lost(tracker->session, header->ts, record->cpu, NULL, LOSS_OF_PROBES, 1,
                          id ? "too many goroutines" : "a goroutine could not be read");
        return;
    }
    if (goroutine->id != id)
        *goroutine = (struct goroutine){id};
    goroutine->seen_at = header->ts;
    switch (use) {
    case USE_PARKS:
        on_park(tracker, process, goroutine, record);
        break;
    case USE_READIES:
        on_ready(tracker, process, goroutine, record);
        break;
    case USE_EXECUTES:
        on_execute(tracker, goroutine, record);
        break;
    case USE_ACQUIRES:
        goroutine->semaphore = values[4].state == VALUE_PRESENT ? values[4].u : 0;
        process->semaphore_code = site->site->address;
        break;
    }
}

/* The thread that a goroutine parked on may be gone, so these go to the first. */
static void emit_open_of(struct goroutine_tracker *tracker, int32_t pid,
                         const struct go_process *process, uint64_t ts)
{
    MAP_FOR_EACH (entry, &process->goroutines) {
        struct goroutine goroutine = *(const struct goroutine *)entry->value;
        goroutine.tid = pid;
        emit_wait(tracker, pid, &goroutine, ts, CPU_UNKNOWN, true);
    }
}

void goroutines_emit_open(struct goroutine_tracker *tracker, uint64_t ts)
{
    MAP_FOR_EACH (entry, &tracker->processes)
        emit_open_of(tracker, (int32_t)entry->key, entry->value, ts);
}

void goroutines_process_changed(struct goroutine_tracker *tracker,
                                const struct process_change *change)
{
    if (change->kind != PROCESS_EXITED && change->kind != PROCESS_EXECED)
        return;
    struct go_process *process = map_remove(&tracker->processes, (uint32_t)change->task->pid);
    if (process) {
        emit_open_of(tracker, change->task->pid, process, change->ts);
        forget_process(tracker, process);
    }
}
