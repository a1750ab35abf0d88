/*
 * The walk for 32-bit programs. It takes its rules from the same cache as unwind.c, but its words
 * and registers are another machine's, and no language runtime has a part in it.
 *
 * Many of its rules come from reading instructions, so every return address has to follow a call.
 * A stack that was walked by a frame pointer is always marked, since that may skip a caller.
 */
#include "binary/code_32.h"

#include "binary/rules.h"

enum {
    ARM_KEPT_BY_CALLS = 0x0ff0 | 1 << ARM_SP | 1 << ARM_PC,
    ARM_STATUS_OFFSET = 4 * REGISTERS_32_COUNT, /* from the CFA of a signal frame */
};

struct walk_32 {
    struct rule_cache *rules;
    const struct unwind_request *request;
    unsigned machine;
    unsigned sp, ip; /* their columns */
    struct thread_state state;
    struct code_range range;
    enum arm_state arm_state;
    bool is_return;
    bool may_have_skipped;
    enum stack_end end;
};

bool state_read_32(const struct thread_state *state, uint64_t address, uint64_t *word)
{
    uint32_t value;
    for (size_t i = 0; i < state->piece_count; i++) {
        const struct stack_piece *piece = &state->pieces[i];
        uint64_t offset = (uint32_t)address - piece->address;
        if (offset < piece->size && piece->size - offset >= sizeof value) {
            memcpy(&value, (const uint8_t *)piece->data + offset, sizeof value);
            *word = value;
            return true;
        }
    }
    return false;
}

static bool stop(struct walk_32 *walk, enum stack_end end)
{
    walk->end = end;
    return false;
}

static void set_column(struct thread_state *state, unsigned column, uint64_t value)
{
    state->values[column] = (uint32_t)value;
    state->valid |= COLUMN_BIT(column);
}

/* `cfa` is NULL for the step that finds it. */
static bool evaluate(const struct walk_32 *walk, const struct rule_draft *rule,
                     const struct unwind_step *step, const uint64_t *cfa, uint64_t *value,
                     enum stack_end *failure)
{
    const struct thread_state *state = &walk->state;
    *failure = STACK_NO_RULE;
    if (step->kind == STEP_REGISTER) {
        *value = state->values[step->source] + (uint32_t)step->offset;
        *failure = state_lack(state, step->source);
        return state_has(state, step->source);
    }
    if (step->kind == STEP_SAVED_EXPRESSION || step->kind == STEP_VALUE_EXPRESSION) {
        struct cursor code = cursor_over(rule->expressions + step->offset, step->source);
        if (!expression_evaluate_32(state, code, cfa, value, failure))
            return false;
    } else if (cfa && (step->kind == STEP_SAVED || step->kind == STEP_VALUE)) {
        *value = *cfa + (uint32_t)step->offset;
    } else {
        return false;
    }
    *failure = STACK_NO_MEMORY;
    if (step->kind == STEP_VALUE || step->kind == STEP_VALUE_EXPRESSION)
        return true;
    /* A slot below the stack pointer was popped, and its value is back in the register. */
    if ((uint32_t)*value < state->values[walk->sp] && step->kind == STEP_SAVED &&
        step->column != walk->ip) {
        *value = state->values[step->column];
        return state_has(state, step->column);
    }
    return state_read_32(state, *value, value);
}

/* Takes the state of the instruction set from the return address, or from what a signal saved. */
static void enter_arm_caller(struct walk_32 *walk, uint64_t cfa)
{
    struct thread_state *state = &walk->state;
    uint64_t status;
    if (walk->is_return) {
        walk->arm_state = state->values[ARM_PC] & 1 ? ARM_STATE_THUMB : ARM_STATE_ARM;
        state->valid &= ARM_KEPT_BY_CALLS;
    } else if (state_read_32(state, cfa + ARM_STATUS_OFFSET, &status)) {
        walk->arm_state = status & ARM_STATUS_THUMB ? ARM_STATE_THUMB : ARM_STATE_ARM;
    } else {
        walk->arm_state = ARM_STATE_UNKNOWN;
    }
    state->values[ARM_PC] &= ~UINT64_C(1);
}

static bool follow_steps(struct walk_32 *walk, const struct rule_draft *rule)
{
    struct thread_state caller = walk->state;
    uint64_t cfa, value;
    if (!evaluate(walk, rule, &rule->head.cfa, NULL, &cfa, &walk->end))
        return false;
    caller.valid &= ~COLUMN_BIT(walk->ip);
    set_column(&caller, walk->sp, cfa);
    for (size_t i = 0; i < rule->head.step_count; i++) {
        const struct unwind_step *step = &rule->steps[i];
        enum stack_end failure;
        caller.valid &= ~COLUMN_BIT(step->column);
        caller.unreadable &= ~COLUMN_BIT(step->column);
        if (evaluate(walk, rule, step, &cfa, &value, &failure))
            set_column(&caller, step->column, value);
        else if (failure == STACK_NO_MEMORY)
            caller.unreadable |= COLUMN_BIT(step->column);
    }
    if (!state_has(&caller, rule->head.return_column))
        return stop(walk, state_lack(&caller, rule->head.return_column));
    /* Only a function that has called nothing can be without a frame. */
    if (!rule->head.is_signal_frame &&
        caller.values[walk->sp] < walk->state.values[walk->sp] + walk->is_return)
        return stop(walk, STACK_NO_RULE);
    set_column(&caller, walk->ip, caller.values[rule->head.return_column]);
    walk->state = caller;
    walk->is_return = !rule->head.is_signal_frame;
    if (walk->machine == EM_ARM)
        enter_arm_caller(walk, cfa);
    return true;
}

static bool follow_frame_pointer(struct walk_32 *walk)
{
    struct rule_draft rule;
    rule_start(&rule, I386_EIP, 8);
    rule.head.cfa.source = I386_EBP;
    rule_add_saved(&rule, I386_EBP, -8);
    rule_add_saved(&rule, I386_EIP, -4);
    walk->may_have_skipped = true;
    if (!follow_steps(walk, &rule))
        return stop(walk, STACK_NO_RULE);
    walk->state.valid &= COLUMN_BIT(I386_ESP) | COLUMN_BIT(I386_EBP) | COLUMN_BIT(I386_EIP);
    return true;
}

static bool follow(struct walk_32 *walk, const struct unwind_rule *found)
{
    enum rule_kind kind = found->head.kind;
    /* The result of a system call is in register 0 on both machines. */
    if (kind == RULE_AFTER_CLONE && state_has(&walk->state, 0))
        kind = walk->state.values[0] ? RULE_STEPS : RULE_ROOT;
    if (kind == RULE_FRAME_POINTER)
        return follow_frame_pointer(walk);
    if (kind != RULE_STEPS)
        return stop(walk, kind == RULE_ROOT ? STACK_ROOT : STACK_NO_RULE);
    struct rule_draft rule;
    rule.head = found->head;
    memcpy(rule.steps, found->steps, found->head.step_count * sizeof *rule.steps);
    memcpy(rule.expressions, found->steps + found->head.step_count, found->head.expression_size);
    return follow_steps(walk, &rule);
}

/*
 * The vDSO's image is read from a process, and a brief one may be gone by then. Its entry for
 * system calls pushes ecx, edx and ebp, and the first two still have those values.
 */
static bool leave_unread_vdso(struct walk_32 *walk)
{
    const struct thread_state *state = &walk->state;
    uint64_t sp = state->values[I386_ESP], ecx, edx;
    if (walk->machine != EM_386 || walk->is_return || !walk->range.module ||
        strcmp(walk->range.module->path, "[vdso]") != 0 || !state_read_32(state, sp + 4, &edx) ||
        !state_read_32(state, sp + 8, &ecx) || edx != state->values[I386_EDX] ||
        ecx != state->values[I386_ECX])
        return stop(walk, STACK_NO_RULE);
    struct rule_draft rule;
    rule_start(&rule, I386_EIP, 16);
    rule.head.cfa.source = I386_ESP;
    rule_add_saved(&rule, I386_EBP, -16);
    rule_add_saved(&rule, I386_EIP, -4);
    return follow_steps(walk, &rule);
}

/* NULL for code that is in no readable file for this machine. */
static const struct unwind_rule *find_rule(struct walk_32 *walk, uint64_t address)
{
    if (!walk->range.binary)
        return NULL;
    struct binary_record *record = CONTAINER_OF(walk->range.binary, struct binary_record, binary);
    if (record->layout->is_64_bit || record->layout->machine != walk->machine)
        return NULL;
    if (walk->machine == EM_ARM && walk->arm_state == ARM_STATE_UNKNOWN) {
        CLEANUP(elf_file_deinit) struct elf_file elf = {0};
        if (!binary_open_elf(record, &elf) ||
            (walk->arm_state = arm_guess_state(&elf, (uint32_t)address)) == ARM_STATE_UNKNOWN)
            return NULL;
    }
    return rules_get(walk->rules, record, address | (walk->arm_state == ARM_STATE_THUMB),
                     walk->is_return);
}

static size_t walk_frames(struct walk_32 *walk, struct frame *frames, size_t capacity)
{
    struct code_range *range = &walk->range;
    for (size_t count = 0; count < capacity;) {
        uint64_t ip = walk->state.values[walk->ip], within = ip - walk->is_return;
        if ((within < range->start || within >= range->end) &&
            !walk->request->find_code(walk->request->context, within, range)) {
            walk->end = walk->may_have_skipped ? STACK_NO_RULE : STACK_NO_MAPPING;
            if (!count)
                frames[count++] = (struct frame){.module = &unknown_module, .address = ip};
            return count;
        }
        const struct unwind_rule *rule = find_rule(walk, ip - range->bias);
        bool is_called = walk->is_return && !(rule && rule->head.is_signal_frame);
        if (is_called && rule && !rule->follows_call) {
            walk->end = STACK_NO_RULE;
            return count;
        }
        frames[count++] = (struct frame){
            .module = range->binary ? &range->binary->module : range->module ?: &unknown_module,
            .address = ip - range->bias,
            .flags = is_called ? FRAME_RETURN_ADDRESS : 0,
        };
        if (!(rule ? follow(walk, rule) : leave_unread_vdso(walk)))
            return count;
    }
    walk->end = STACK_TOO_DEEP;
    return capacity;
}

size_t unwind_32(struct unwinder *unwinder, const struct unwind_request *request,
                 const struct registers_32 *registers, struct frame *frames, size_t capacity,
                 enum stack_end *end)
{
    bool is_arm = registers->machine == EM_ARM;
    struct walk_32 walk = {
        .rules = unwinder_rules(unwinder),
        .request = request,
        .machine = registers->machine,
        .sp = is_arm ? ARM_SP : I386_ESP,
        .ip = is_arm ? ARM_PC : I386_EIP,
        .state = {.valid = registers->valid,
                  .pieces = request->pieces,
                  .piece_count = request->piece_count},
        .arm_state = is_arm ? registers->arm_state : ARM_STATE_UNKNOWN,
    };
    for (size_t number = 0; number < REGISTERS_32_COUNT; number++)
        walk.state.values[number] = registers->values[number];
    size_t count = walk_frames(&walk, frames, capacity);
    *end = walk.end == STACK_ROOT && walk.may_have_skipped ? STACK_CALLER_UNSURE : walk.end;
    return count;
}
