#include "record/sources/mappings/stacks.h"

#include <bpf/bpf.h>
#include <elf.h>
#include <stddef.h>

#include "base/clock.h"
#include "binary/unwind_32.h"

/* Where no records tell of mappings, /proc is read again when its account is this old. */
#define SCAN_LIFETIME (20 * MILLISECOND)
/* With them, it is read at most this often for code that is in no known mapping. */
#define SEARCH_INTERVAL SECOND

/* A space that is held is copied when it next changes, so one with more ranges is not held. */
#define HELD_RANGES_MAX 1000

struct held_space {
    struct space space;
    struct held_space *earlier;
};

struct error *stack_maker_init(struct stack_maker *maker, struct mapped_processes *processes)
{
    maker->processes = processes;
    if (session_has_kernel(processes->session)) {
        maker->kernel_text = kernel_text_address();
        maker->kernel = binary_set_kernel(processes->loader.binaries);
        if (!maker->kernel)
            return error_no_memory();
        if (!maker->kernel_text && session_has_stacks(processes->session))
            session_warn(
                processes->session,
                "stacks have no kernel frames: /proc/kallsyms hides the kernel's "
                "addresses\nto have them takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
    }
    return unwinder_create(&maker->unwinder);
}

void stack_maker_deinit(struct stack_maker *maker)
{
    for (size_t i = 0; i < THREADS_MAX; i++) {
        if (maker->finishers[i])
            unwinder_destroy(maker->finishers[i]->unwinder);
        free(maker->finishers[i]);
    }
    arena_deinit(&maker->held_room);
    unwinder_destroy_scoped(&maker->unwinder);
    map_deinit(&maker->tracer_addresses);
}

static bool names_tracer(const char *name)
{
    /* The last is a program whose name the kernel is set not to publish. */
    static const char *const prefixes[] = {
        "bpf_prog_",   "bpf_trace_run",   "__bpf_trace_",   "__traceiter_", "bpf_get_stack",
        "perf_trace_", "bpf_trampoline_", "trace_call_bpf", "0x",
    };
    for (size_t index = 0; index < COUNT_OF(prefixes); index++)
        if (!strncmp(name, prefixes[index], strlen(prefixes[index])))
            return true;
    return false;
}

static bool is_tracer(struct stack_maker *maker, uint64_t return_address)
{
    static bool answers[] = {false, true};
    bool *answer = map_get(&maker->tracer_addresses, return_address);
    if (!answer) {
        uint64_t call[] = {return_address - 1, false};
        LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = call, .ctx_size_in = sizeof call);
        answer = &answers[!bpf_prog_test_run_opts(maker->naming_program, &run) &&
                          names_tracer(maker->kernel_name)];
        map_put(&maker->tracer_addresses, return_address, answer);
    }
    return *answer;
}

/* A sample that fell in the tracer keeps those frames: the time was spent there. */
static size_t find_leaf(struct stack_maker *maker, const struct piece_header *head,
                        const __u64 *addresses, size_t count)
{
    bool is_sample = head->kind == RECORD_BASE_SAMPLES;
    if (is_sample && head->detail == SAMPLE_AT_TICK)
        return 0;
    size_t leaf = 0;
    while (leaf < count && is_tracer(maker, addresses[leaf]))
        leaf++;
    /* Past the interrupt lies the program that made the kernel skip the tick. */
    for (size_t index = leaf; is_sample && index < count; index++)
        if (is_tracer(maker, addresses[index]))
            return index;
    return leaf;
}

static void add_kernel_frames(struct stack_maker *maker, const struct stack_kernel_piece *kernel,
                              const struct piece_header *head)
{
    bool is_sample = head->kind == RECORD_BASE_SAMPLES;
    size_t count = (kernel->piece.size - sizeof kernel->piece) / sizeof kernel->addresses[0];
    if (!maker->kernel_text)
        return;
    size_t given = count && kernel->piece.detail & STACK_LEAF_GIVEN;
    size_t leaf = given + find_leaf(maker, head, kernel->addresses + given, count - given);
    /* The kernel's own frame for it would be a return into its first few instructions. */
    if (given && (leaf == count || kernel->addresses[leaf] - kernel->addresses[0] > 16))
        maker->frames[maker->stack.count++] = (struct frame){
            .module = maker->kernel,
            .address = kernel->addresses[0] - maker->kernel_text,
            .flags = FRAME_RETURN_ADDRESS,
        };
    for (size_t index = leaf; index < count; index++)
        maker->frames[maker->stack.count++] = (struct frame){
            .module = maker->kernel,
            .address = kernel->addresses[index] - maker->kernel_text,
            .flags = index || !is_sample ? FRAME_RETURN_ADDRESS : 0,
        };
}

static struct unwind_registers registers_from(const __u64 saved[SAVED_COUNT])
{
    struct unwind_registers registers = {.ip = saved[SAVED_IP], .valid = UNWIND_ALL_REGISTERS};
#if defined(__x86_64__)
    static const uint8_t places[UNWIND_REGISTER_COUNT] = {10, 12, 11, 5, 13, 14, 4, SAVED_SP,
                                                          9,  8,  7,  6, 3,  2,  1, 0};
    for (size_t number = 0; number < UNWIND_REGISTER_COUNT; number++)
        registers.values[number] = saved[places[number]];
#else
    memcpy(registers.values, saved, sizeof registers.values);
#endif
    return registers;
}

static struct registers_32 registers_32_from(const __u64 saved[SAVED_COUNT])
{
#if defined(__x86_64__)
    static const uint8_t places[] = {10, 11, 12, 5, SAVED_SP, SAVED_FP, 13, 14, SAVED_IP};
    struct registers_32 registers = {EM_386};
#else
    static const uint8_t places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, SAVED_IP};
    struct registers_32 registers = {EM_ARM};
    if (saved[SAVED_MODE] != SAVED_MODE_32_BITS)
        registers.arm_state =
            saved[SAVED_MODE] & ARM_STATUS_THUMB ? ARM_STATE_THUMB : ARM_STATE_ARM;
#endif
    registers.valid = (1U << COUNT_OF(places)) - 1;
    for (size_t number = 0; number < COUNT_OF(places); number++)
        registers.values[number] = (uint32_t)saved[places[number]];
    return registers;
}

static bool find_code(void *context, uint64_t address, struct code_range *range)
{
    struct stack_maker *maker = context;
    if (maker->process)
        return processes_find_code(maker->processes, maker->process, address, range);
    const struct code_range *found = maker->space ? space_find(maker->space, address) : NULL;
    if (found)
        *range = *found;
    return found;
}

static void add_user_frames(struct stack_maker *maker, const struct unwind_registers *registers,
                            size_t piece_count, size_t most)
{
    struct unwind_request request = {*registers, maker->pieces, piece_count, find_code, maker};
    request.go = maker->go;
    struct process_runtimes *runtimes =
        maker->process ? processes_find_runtimes(maker->processes, maker->process) : NULL;
    if (runtimes) {
        runtimes_begin_stack(runtimes, maker->tid, maker->ts);
        request.step = runtimes_step;
        request.step_context = runtimes;
    }
    enum stack_end end;
    struct frame *frames = maker->frames + maker->stack.count;
    size_t count = unwind(maker->unwinder, &request, frames, most, &end);
    if (runtimes) {
        struct runtime_stack whole = {
            frames, count, most, end, maker->is_captured, maker->items, maker->item_count};
        runtimes_finish_stack(runtimes, &whole);
        count = whole.count;
        end = whole.end;
    }
    if (maker->process && maker->process->jit)
        symbolizer_name_jit(maker->symbolizer, frames, count, maker->ts, maker->jit_names,
                            sizeof maker->jit_names);
    maker->stack.count += (uint32_t)count;
    maker->stack.end = end;
}

/*
 * The kernel runs a probed instruction in a page of its own, the last of the address space. Reading
 * /proc for that page would cost the stacks of all the events that are still in the rings.
 */
static bool is_in_uprobe_page(uint64_t address)
{
    return address >> 16 == 0x7fffffff || address >> 16 == 0xffffffff;
}

static void choose_process(struct stack_maker *maker, const struct record_header *header,
                           const __u64 saved[SAVED_COUNT])
{
    struct mapped_process *process =
        processes_get(maker->processes, (int32_t)header->pid, header->ts);
    /* The code came in a way that no record told of, such as shmat. */
    if (process && !process->exited_at && header->ts > process->scanned_at + SEARCH_INTERVAL &&
        !space_find(&process->space, saved[SAVED_IP]) && !is_in_uprobe_page(saved[SAVED_IP]))
        processes_rescan(maker->processes, process, header->ts);
    maker->process = process && header->ts >= process->trusted_from ? process : NULL;
    maker->tid = (int32_t)header->tid;
    maker->ts = header->ts;
}

static void add_captured_frames(struct stack_maker *maker, const __u64 saved[SAVED_COUNT])
{
    if (SAVED_MODE_IS_NATIVE(saved[SAVED_MODE])) {
        struct unwind_registers registers = registers_from(saved);
        add_user_frames(maker, &registers, maker->piece_count, UNWIND_FRAMES_MAX);
        return;
    }
    struct registers_32 registers = registers_32_from(saved);
    struct unwind_request request = {.pieces = maker->pieces, maker->piece_count, find_code, maker};
    struct frame *frames = maker->frames + maker->stack.count;
    enum stack_end end;
    size_t count =
        unwind_32(maker->unwinder, &request, &registers, frames, UNWIND_FRAMES_MAX, &end);
    if (maker->process && maker->process->jit)
        symbolizer_name_jit(maker->symbolizer, frames, count, maker->ts, maker->jit_names,
                            sizeof maker->jit_names);
    maker->stack.count += (uint32_t)count;
    maker->stack.end = end;
}

/* Adds the kernel's frames, unless it is a finisher. Returns the user's registers, or NULL. */
static const __u64 *read_pieces(struct stack_maker *maker, const struct kernel_record *record)
{
    maker->stack = (struct stack){.frames = maker->frames};
    maker->is_captured = true;
    maker->item_count = 0;
    maker->go = (struct go_thread){0};
    const struct stack_registers_piece *registers = NULL;
    size_t piece_count = 0;
    uint64_t position = record->pieces_start;
    for (const struct piece_header *piece; (piece = kernel_next_piece(record, &position));) {
        if (piece->part != PART_STACK)
            continue;
        if (piece->kind == STACK_PIECE_KERNEL) {
            if (!maker->space)
                add_kernel_frames(maker, (const void *)piece, &record->header->piece);
            if (piece->detail & STACK_USER_MISSING)
                maker->stack.end = STACK_NO_MEMORY;
        } else if (piece->kind == STACK_PIECE_REGISTERS) {
            registers = (const void *)piece;
        } else if (piece->kind == STACK_PIECE_RUNTIME) {
            if (maker->item_count < STACK_ITEMS_MAX)
                maker->items[maker->item_count++] =
                    (struct runtime_item){piece + 1, piece->size - sizeof *piece};
        } else if (piece->kind == STACK_PIECE_GO) {
            const struct stack_go_piece *go = (const void *)piece;
            maker->go = (struct go_thread){go->goroutine, go->stack[0], go->stack[1],
                                           go->saved[0],  go->saved[1], go->system_sp};
        } else if (piece_count < STACK_PIECES_MAX) {
            const struct stack_memory_piece *memory = (const void *)piece;
            maker->pieces[piece_count++] = (struct stack_piece){
                memory->address, piece->size - offsetof(struct stack_memory_piece, bytes),
                memory->bytes};
        }
    }
    maker->piece_count = piece_count;
    return registers ? registers->saved : NULL;
}

/*
 * The process's code as it is now, or NULL if its stacks must be unwound in time order: what is
 * known of a runtime or of JIT code grows with each stack.
 */
static const struct space *hold_space(struct stack_maker *maker)
{
    struct mapped_process *process = maker->process;
    if (!process || process->jit || process->may_have_jit ||
        space_range_count(&process->space) > HELD_RANGES_MAX ||
        processes_find_runtimes(maker->processes, process))
        return NULL;
    struct held_space *held = arena_allocate(&maker->held_room, sizeof *held);
    if (!held)
        return NULL;
    space_share(&held->space, &process->space);
    held->earlier = maker->held;
    maker->held = held;
    return &held->space;
}

const struct stack *stack_begin(void *context, const struct kernel_record *record,
                                const void **rest)
{
    struct stack_maker *maker = context;
    const __u64 *saved = read_pieces(maker, record);
    if (saved)
        choose_process(maker, record->header, saved);
    const struct space *space = saved && rest ? hold_space(maker) : NULL;
    if (rest)
        *rest = space;
    if (saved && !space)
        add_captured_frames(maker, saved);
    return &maker->stack;
}

const struct stack *stack_from_record(void *context, const struct kernel_record *record)
{
    return stack_begin(context, record, NULL);
}

static struct stack_maker *create_finisher(struct session *session)
{
    AUTO_FREE struct stack_maker *finisher = calloc(1, sizeof *finisher);
    struct error *error = finisher ? unwinder_create(&finisher->unwinder) : error_no_memory();
    if (!error)
        return TAKE(finisher);
    session_fail(session, error);
    return NULL;
}

const struct stack *stack_finish(void *context, const struct kernel_record *record,
                                 const struct stack *start, const void *rest)
{
    struct stack_maker *maker = context, **slot = &maker->finishers[record->thread - 1];
    if (!*slot && !(*slot = create_finisher(maker->processes->session)))
        return NULL;
    struct stack_maker *finisher = *slot;
    finisher->space = rest;
    const __u64 *saved = read_pieces(finisher, record);
    memcpy(finisher->frames, start->frames, start->count * sizeof *start->frames);
    finisher->stack.count = start->count;
    if (saved)
        add_captured_frames(finisher, saved);
    return &finisher->stack;
}

void stacks_let_go(void *context)
{
    struct stack_maker *maker = context;
    for (; maker->held; maker->held = maker->held->earlier)
        space_deinit(&maker->held->space);
    arena_reset(&maker->held_room);
}

const struct stack *stack_from_memory(void *context, int32_t pid, uint64_t ts, uint64_t ip,
                                      uint64_t sp, uint64_t fp, const void *memory, size_t size)
{
    struct stack_maker *maker = context;
    struct mapped_processes *processes = maker->processes;
    /* What these two emit takes the time of the last event, and so comes before the caller's. */
    struct mapped_process *process = maker->process = processes_get(processes, pid, 0);
    if (process && !process->exited_at && !session_follows_processes(processes->session) &&
        (clock_now() - process->scanned_at > SCAN_LIFETIME || !space_find(&process->space, ip)))
        processes_rescan(processes, process, 0);

    struct unwind_registers registers = {
        .ip = ip,
        .values = {[UNWIND_SP] = sp, [UNWIND_FP] = fp},
        .valid = 1U << UNWIND_SP | 1U << UNWIND_FP,
        .ip_is_after_call = true,
    };
    maker->stack = (struct stack){.frames = maker->frames};
    maker->is_captured = false;
    maker->item_count = 0;
    maker->go = (struct go_thread){0};
    maker->tid = 0;
    maker->ts = ts;
    maker->pieces[0] = (struct stack_piece){sp, size, memory};
    add_user_frames(maker, &registers, 1, UNWIND_FRAMES_MAX);
    return &maker->stack;
}
