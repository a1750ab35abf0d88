/*
 * Go's table gives the size of the frame at every instruction, which is all that ordinary code
 * needs. But a thread has two stacks: the goroutine's, and a system stack on which it runs the
 * scheduler, the collector, C code and the vDSO. A few assembly functions move between the two, and
 * each leaves the old stack pointer in a place of its own. Those are recognised by name and given a
 * role, which the walk plays before it follows the frame's size.
 */
#include "binary/go_rules.h"

#include "base/macros.h"

#if defined(__x86_64__)

enum {
    PROLOGUE_SIZE = 16,
    CGO_CALL_SIZE_MAX = 512,
    /* What runtime.asmcgocall takes of the system stack, and where it leaves its note there. */
    CGO_ROOM_OLD = 64,
    CGO_NOTE_OLD = 40,
    CGO_ROOM = 16,
};

static bool is_any_of(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (!strcmp(name, *names))
            return true;
    return false;
}
#define IS_ANY_OF(name, ...) is_any_of(name, (const char *const[]){__VA_ARGS__, NULL})

static bool read_code(const struct elf_file *elf, uint64_t address, void *bytes, size_t size)
{
    const struct segment *segment = elf_segment_at(&elf->layout, address);
    return segment &&
           file_read(elf->file, segment->offset + (address - segment->address), bytes, size);
}

/* Looks for: sub $room,%rsp; and $-16,%rsp */
static enum go_role role_of_cgo_call(const struct elf_file *elf, const struct go_function *function)
{
    uint8_t code[CGO_CALL_SIZE_MAX];
    size_t size = MIN(function->end - function->entry, sizeof code);
    if (!read_code(elf, function->entry, code, size))
        return GO_PLAIN;
    if (memmem(code, size, "\x48\x83\xec\x40\x48\x83\xe4\xf0", 8))
        return GO_CALLS_C_OLD;
    return memmem(code, size, "\x48\x83\xec\x10\x48\x83\xe4\xf0", 8) ? GO_CALLS_C : GO_PLAIN;
}

static enum go_role role_of(const struct elf_file *elf, const struct go_function *function,
                            const char *name)
{
    if (IS_ANY_OF(name, "runtime.schedule", "runtime.execute"))
        return GO_SCHEDULES;
    if (!function->sets_stack_pointer)
        return GO_PLAIN;
    if (!strcmp(name, "runtime.systemstack"))
        return GO_CALLS_ON_SYSTEM_STACK;
    if (!strcmp(name, "runtime.morestack"))
        return GO_GROWS_STACK;
    if (!strcmp(name, "runtime.mcall"))
        return GO_LEAVES_GOROUTINE;
    if (!strcmp(name, "runtime.cgocallback"))
        return GO_CALLED_FROM_C;
    return strcmp(name, "runtime.asmcgocall") ? GO_PLAIN : role_of_cgo_call(elf, function);
}

/* For the other functions that set the stack pointer. False if their frame cannot be found. */
static bool adapt_to_moved_pointer(const struct elf_file *elf, const struct go_function *function,
                                   const char *name, uint64_t address, bool is_return,
                                   struct rule_draft *rule)
{
    uint8_t code[5]; /* from two bytes before the address */
    if (!read_code(elf, address - 2, code, sizeof code))
        return false;
    if (!strcmp(name, "runtime.clone")) {
        rule->head.kind = RULE_AFTER_CLONE;
        return !is_return && !memcmp(code, "\x0f\x05", 2);
    }
    /* These call the vDSO or the C library, and keep their frame pointer meanwhile. */
    if (!IS_ANY_OF(name, "runtime.nanotime1", "runtime.walltime", "time.now", "runtime.vgetrandom1",
                   "runtime.callCgoMmap", "runtime.callCgoMunmap", "runtime.callCgoSigaction") &&
        !(is_return && !strcmp(name, "runtime.sigfwd")))
        return false;
    /* add $size,%rsp; pop %rbp; ret */
    bool is_leaving = !memcmp(code + 2, "\x48\x83\xc4", 3) || code[2] == 0x5d || code[2] == 0xc3;
    if (is_return || (address - function->entry >= PROLOGUE_SIZE && !is_leaving))
        rule->head.cfa = (struct unwind_step){0, STEP_REGISTER, UNWIND_FP, 16};
    return true;
}

bool go_draft_rule(const struct go_table *table, const struct elf_file *elf, uint64_t address,
                   bool is_return, struct rule_draft *rule)
{
    struct go_function function;
    int32_t size;
    char name[GO_NAME_SIZE];
    if (!go_function_at(table, elf, address - is_return, &function) ||
        !go_frame_size(table, elf, &function, address - is_return, &size))
        return false;
    if (!go_function_name(table, elf, &function, name))
        *name = 0;
    /* Go's own tracebacks end at a signal handler. Ours go on to what it interrupted. */
    if ((function.is_root && strcmp(name, "runtime.sigtramp") != 0) ||
        IS_ANY_OF(name, "_rt0_amd64_linux", "_rt0_amd64")) {
        rule->head = (struct rule_head){RULE_ROOT};
        return true;
    }
    /* vfork's child would overwrite the return address, so it is kept in r12. */
    if (size == -8 && !strcmp(name, "syscall.rawVforkSyscall")) {
        rule_start(rule, UNWIND_R8 + 4, 0);
        return true;
    }
    if (size < 0 || size > INT32_MAX - 8) {
        rule->head = (struct rule_head){RULE_NONE};
        return true;
    }
    rule_start(rule, COLUMN_IP, size + 8);
    rule_add_saved(rule, COLUMN_IP, -8);
    /* Only C code further out needs the frame pointer, and some return address lies before that. */
    if (size && is_return)
        rule_add_saved(rule, UNWIND_FP, -16);
    if (!strcmp(name, "crosscall2")) {
        rule->steps[rule->head.step_count++] = (struct unwind_step){UNWIND_RBX, STEP_UNDEFINED};
        for (unsigned column = UNWIND_R8 + 4; column < UNWIND_REGISTER_COUNT; column++)
            rule->steps[rule->head.step_count++] =
                (struct unwind_step){(uint8_t)column, STEP_UNDEFINED};
    }
    rule->head.go_role = role_of(elf, &function, name);
    rule->head.is_injected =
        IS_ANY_OF(name, "runtime.asyncPreempt", "runtime.sigpanic", "runtime.sigpanic0");
    if (rule->head.go_role != GO_PLAIN)
        return true;
    if (!function.sets_stack_pointer)
        rule->head.is_hidden = is_return && go_is_wrapper(table, elf, &function, address - 1);
    else if (!adapt_to_moved_pointer(elf, &function, name, address, is_return, rule))
        rule->head = (struct rule_head){RULE_NONE};
    return true;
}

static bool is_on_goroutine(const struct go_thread *thread, uint64_t sp)
{
    return sp >= thread->low && sp < thread->high;
}

static enum go_outcome stop(enum stack_end *end, enum stack_end reason)
{
    *end = reason;
    return GO_STOP;
}

static enum go_outcome move_to_goroutine(const struct go_thread *thread, uint64_t sp,
                                         struct thread_state *state, enum stack_end *end)
{
    state->values[UNWIND_SP] = sp;
    return is_on_goroutine(thread, sp) ? GO_FOLLOW_STEPS : stop(end, STACK_NO_RULE);
}

/*
 * The note is two words: how deep the goroutine's stack was, since a callback may move it, and the
 * goroutine. If the caller was on the system stack already, they are its stack pointer and zero.
 */
static enum go_outcome return_from_c(const struct go_thread *thread, uint64_t note,
                                     struct thread_state *state, enum stack_end *end)
{
    uint64_t depth, goroutine;
    if (!state_read(state, note, &depth) || !state_read(state, note + 8, &goroutine) ||
        (goroutine && goroutine != thread->goroutine))
        return stop(end, STACK_NO_MEMORY);
    if (goroutine)
        return move_to_goroutine(thread, thread->high - depth, state, end);
    state->values[UNWIND_SP] = depth;
    return GO_FOLLOW_STEPS;
}

/* runtime.cgocallback has a frame on each stack. The C caller is above that on the system stack. */
static enum go_outcome return_to_c(struct go_thread *thread, struct thread_state *state,
                                   enum stack_end *end)
{
    uint64_t *sp = &state->values[UNWIND_SP];
    if (is_on_goroutine(thread, *sp))
        *sp = thread->system_sp;
    if (*sp == thread->system_sp && !state_read(state, *sp, &thread->system_sp))
        return stop(end, STACK_NO_MEMORY);
    return GO_FOLLOW_STEPS;
}

enum go_outcome go_switch_stack(struct go_walk *walk, enum go_role role, bool is_return,
                                struct thread_state *state, enum stack_end *end)
{
    struct go_thread *thread = &walk->thread;
    uint64_t sp = state->values[UNWIND_SP];
    if (role == GO_SCHEDULES) {
        walk->has_left_goroutine = true;
        return GO_FOLLOW_STEPS;
    }
    if (!state_has(state, UNWIND_SP))
        return stop(end, STACK_NO_RULE);
    if (is_return &&
        (role == GO_LEAVES_GOROUTINE || (role == GO_GROWS_STACK && walk->has_left_goroutine)))
        return stop(end, STACK_ROOT);
    if (is_return && (role == GO_CALLS_C || role == GO_CALLS_C_OLD))
        return return_from_c(thread, sp + (role == GO_CALLS_C ? 0 : CGO_NOTE_OLD), state, end);
    if (!thread->system_sp)
        return stop(end, STACK_NO_MEMORY);
    if (role == GO_CALLED_FROM_C)
        return return_to_c(thread, state, end);
    if (is_on_goroutine(thread, sp)) /* it has yet to switch, or is back */
        return GO_FOLLOW_STEPS;
    if (role == GO_LEAVES_GOROUTINE || (role == GO_GROWS_STACK && !thread->goroutine))
        return stop(end, STACK_ROOT);
    /* Anywhere else, it was called on the system stack and is in the middle of finding that out. */
    uint64_t room = role == GO_CALLS_C ? CGO_ROOM : CGO_ROOM_OLD;
    if (sp != thread->system_sp && !((role == GO_CALLS_C || role == GO_CALLS_C_OLD) &&
                                     sp == ((thread->system_sp - room) & ~UINT64_C(15))))
        return stop(end, STACK_NO_RULE);
    enum go_outcome outcome = move_to_goroutine(thread, thread->saved_sp, state, end);
    if (outcome == GO_STOP || role != GO_GROWS_STACK)
        return outcome;
    state->values[COLUMN_IP] = thread->saved_ip;
    return GO_MOVED;
}

#else

bool go_draft_rule(const struct go_table *table, const struct elf_file *elf, uint64_t address,
                   bool is_return, struct rule_draft *rule)
{
    (void)table, (void)elf, (void)address, (void)is_return, (void)rule;
    return false;
}

enum go_outcome go_switch_stack(struct go_walk *walk, enum go_role role, bool is_return,
                                struct thread_state *state, enum stack_end *end)
{
    (void)walk, (void)role, (void)is_return, (void)state, (void)end;
    return GO_FOLLOW_STEPS;
}

#endif
