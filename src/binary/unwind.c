/*
 * Each step takes the rule for the current address and gives the caller's registers. A rule from
 * CFI is exact. Without one there is only the frame pointer, which is right if the function has set
 * it up. If the function has not, the pointer is still its caller's, and following it skips that
 * caller without any sign of trouble. So before such a step the walk looks for a return address
 * that it would pass over. One that is proven to be the function's own is followed instead; one
 * that may be, marks the stack as STACK_CALLER_UNSURE.
 */
#include "binary/unwind.h"

#include "binary/go_rules.h"
#include "binary/hash.h"
#include "binary/rules.h"
#include "binary/thread_state.h"

enum {
    FRAME_WORDS_MAX = 512,      /* looked at for a return address */
    FRAME_SIZE_USUAL = 1 << 20, /* a saved frame pointer points less far up the stack */
    FRAMED_PLACES = 1 << 12,
    ENTRY_ALIGNMENT = 32,
    LOWEST_CODE = 1 << 16,
};

struct unwinder {
    struct rule_cache rules;
    /* Places, with the sizes of their frames, at which a frame was once seen to hide no caller. */
    uint64_t framed[FRAMED_PLACES];
};

struct stack_walk {
    struct unwinder *unwinder;
    const struct unwind_request *request;
    struct thread_state state;
    struct code_range range; /* the last that was found */
    bool is_return;          /* the instruction pointer is a return address */
    bool is_guess;           /* it came from a frame pointer, so it has to be checked */
    bool may_have_skipped;   /* a caller */
    uint64_t floor;          /* the stack pointer, or where that is unknown a bound below it */
    struct go_walk go;
    enum stack_end end;
};

struct error *unwinder_create(struct unwinder **unwinder)
{
    *unwinder = calloc(1, sizeof **unwinder);
    return *unwinder ? NULL : error_no_memory();
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    rules_deinit(&unwinder->rules);
    free(unwinder);
}

struct rule_cache *unwinder_rules(struct unwinder *unwinder)
{
    return &unwinder->rules;
}

static bool stop(struct stack_walk *walk, enum stack_end end)
{
    walk->end = end;
    return false;
}

/* Pointer authentication signs a return address in the bits above those of a user address. */
static uint64_t strip_signature(uint64_t address)
{
#if defined(__aarch64__)
    register uint64_t link __asm__("x30") = address;
    __asm__("hint #7" : "+r"(link)); /* xpaclri, which does nothing on a CPU that does not sign */
    return link;
#else
    return address;
#endif
}

static void set_column(struct thread_state *state, unsigned column, uint64_t value)
{
    state->values[column] = value;
    state->valid |= COLUMN_BIT(column);
}

/* `cfa` is NULL for the step that finds it. */
static bool evaluate(const struct thread_state *state, const struct unwind_rule *rule,
                     const struct unwind_step *step, const uint64_t *cfa, uint64_t *value,
                     enum stack_end *failure)
{
    if (step->kind == STEP_REGISTER) {
        *value = state->values[step->source] + (uint64_t)(int64_t)step->offset;
        *failure = state_lack(state, step->source);
        return state_has(state, step->source);
    }
    *failure = STACK_NO_RULE;
    if (step->kind == STEP_VALUE && cfa) {
        *value = *cfa + (uint64_t)(int64_t)step->offset;
        return true;
    }
    if (step->kind != STEP_SAVED_EXPRESSION && step->kind != STEP_VALUE_EXPRESSION)
        return false;
    const uint8_t *expressions = (const uint8_t *)(rule->steps + rule->head.step_count);
    struct cursor code = cursor_over(expressions + step->offset, step->source);
    if (!expression_evaluate(state, code, cfa, value, failure))
        return false;
    *failure = STACK_NO_MEMORY;
    return step->kind == STEP_VALUE_EXPRESSION || state_read(state, *value, value);
}

static bool find_cfa(struct stack_walk *walk, const struct unwind_rule *rule, uint64_t *cfa)
{
    const struct thread_state *state = &walk->state;
    if (LIKELY(evaluate(state, rule, &rule->head.cfa, NULL, cfa, &walk->end)))
        return true;
    if (state_has(state, UNWIND_SP) || !state_has(state, UNWIND_FP))
        return false;
    /* arm64's frame records do not give the stack pointer, but CFI says where the next one lies. */
    for (size_t i = 0; i < rule->head.step_count; i++) {
        if (rule->steps[i].column == UNWIND_FP && rule->steps[i].kind == STEP_SAVED) {
            *cfa = state->values[UNWIND_FP] - (uint64_t)(int64_t)rule->steps[i].offset;
            return state->values[UNWIND_FP] >= walk->floor;
        }
    }
    return false;
}

/* Replaces the registers with those of the caller. */
static void restore_registers(struct stack_walk *walk, const struct unwind_rule *rule, uint64_t cfa)
{
    struct thread_state *state = &walk->state;
    uint64_t values[COLUMN_COUNT], found = 0, lost = 0, unreadable = 0;
    for (size_t i = 0; i < rule->head.step_count; i++) {
        const struct unwind_step *step = &rule->steps[i];
        uint64_t *value = &values[step->column], bit = COLUMN_BIT(step->column);
        uint64_t slot = cfa + (uint64_t)(int64_t)step->offset;
        enum stack_end failure = STACK_NO_MEMORY;
        if (step->kind == STEP_SAVED ? state_read(state, slot, value)
                                     : evaluate(state, rule, step, &cfa, value, &failure)) {
            found |= bit;
        } else if (step->kind != STEP_SAVED || slot >= walk->floor || step->column == COLUMN_IP) {
            /* A slot below the stack pointer was popped, and its value is back in the register. */
            lost |= bit;
            unreadable |= failure == STACK_NO_MEMORY ? bit : 0;
        }
    }
    set_column(state, UNWIND_SP, cfa);
    state->valid = (state->valid & ~COLUMN_BIT(COLUMN_IP) & ~lost) | found;
    state->unreadable = (state->unreadable & ~lost) | unreadable;
    for (; found; found &= found - 1)
        state->values[__builtin_ctzll(found)] = values[__builtin_ctzll(found)];
}

static bool follow_steps(struct stack_walk *walk, const struct unwind_rule *rule)
{
    struct thread_state *state = &walk->state;
    uint64_t cfa, old_ip = state->values[COLUMN_IP], old_floor = walk->floor;
    walk->is_guess = !state_has(state, UNWIND_SP) || rule->head.is_inferred;
    if (!find_cfa(walk, rule, &cfa))
        return false;
    restore_registers(walk, rule, cfa);
    unsigned column = rule->head.return_column;
    if (!state_has(state, column))
        return stop(walk, state_lack(state, column));
    set_column(state, COLUMN_IP, strip_signature(state->values[column]));
    walk->floor = state->values[UNWIND_SP];
    walk->is_return = !rule->head.is_signal_frame && !rule->head.is_injected;
    if (state->values[COLUMN_IP] == old_ip && walk->floor == old_floor)
        return stop(walk, STACK_NO_RULE);
    return true;
}

static bool follow_frame_pointer(struct stack_walk *walk, bool null_is_root)
{
    struct thread_state *state = &walk->state;
    if (!state_has(state, UNWIND_FP))
        return stop(walk, state_lack(state, UNWIND_FP));
    uint64_t record = state->values[UNWIND_FP], next, return_address;
    if (!record && null_is_root)
        return stop(walk, STACK_ROOT);
    /* Go on arm64 keeps its record one word below the stack pointer. */
    if (record + sizeof record < walk->floor || record % sizeof record)
        return stop(walk, STACK_NO_RULE);
    if (!state_read(state, record, &next) || !state_read(state, record + 8, &return_address))
        return stop(walk, STACK_NO_MEMORY);
    state->valid = state->unreadable = 0;
    set_column(state, UNWIND_FP, next);
    set_column(state, COLUMN_IP, strip_signature(return_address));
    walk->floor = record + 16;
#if defined(__x86_64__)
    set_column(state, UNWIND_SP, walk->floor);
#endif
    walk->is_return = true;
    walk->is_guess = !null_is_root; /* Go's runtime makes up return addresses */
    return true;
}

static bool in_range(const struct code_range *range, uint64_t address)
{
    return address >= range->start && address < range->end;
}

/* Code in no file, or in a file that is not ELF, is taken for a JIT compiler's. */
static struct binary_record *elf_record(const struct code_range *range)
{
    if (!range->binary)
        return NULL;
    struct binary_record *record = CONTAINER_OF(range->binary, struct binary_record, binary);
    return record->opened && !record->layout->has_magic ? NULL : record;
}

enum word_meaning {
    WORD_OTHER,
    WORD_OWN_RETURN,      /* the current function will return there */
    WORD_POSSIBLE_RETURN, /* it follows a call that may have led to the current function */
};

/* `current` is the file of the current function, or NULL for JIT code. */
static enum word_meaning judge_word(struct stack_walk *walk, struct binary_record *current,
                                    uint64_t word)
{
    struct code_range range = walk->range;
    bool is_near = in_range(&range, word);
    if (!is_near &&
        (word < LOWEST_CODE || !walk->request->find_code(walk->request->context, word, &range)))
        return WORD_OTHER;
    struct binary_record *record = elf_record(&range);
    if (!record)
        return WORD_POSSIBLE_RETURN;
    const struct unwind_rule *rule =
        rules_get(&walk->unwinder->rules, record, word - range.bias, true);
    if (!rule->follows_call)
        return WORD_OTHER;
    if (!rule->call_distance)
        return WORD_POSSIBLE_RETURN;
    /* A direct call leaves its file only through the PLT, which leads to no JIT code. */
    if (!is_near)
        return current ? WORD_POSSIBLE_RETURN : WORD_OTHER;
    uint64_t ip = walk->state.values[COLUMN_IP];
    return ip - word - (uint64_t)(int64_t)rule->call_distance <= RULES_SCAN_MAX &&
                   rules_is_frameless_call(record, word - range.bias, ip - range.bias)
               ? WORD_OWN_RETURN
               : WORD_OTHER;
}

#if defined(__x86_64__)
/*
 * What an earlier call left in an unused slot has that call's frame pointer below it. And a JIT
 * compiler's stubs keep the entry point that they call, which is aligned as few return addresses
 * are.
 */
static bool is_left_over(const struct stack_walk *walk, uint64_t slot, uint64_t word)
{
    uint64_t below;
    return slot > walk->floor + 8 &&
           ((state_read(&walk->state, slot - 8, &below) && below - slot < FRAME_SIZE_USUAL) ||
            (walk->is_return && !walk->range.binary && in_range(&walk->range, word) &&
             word % ENTRY_ALIGNMENT == 0));
}

/* Looks at the words from the stack pointer up to the frame pointer, but at most `words`. */
static bool pop_frameless(struct stack_walk *walk, struct binary_record *record, size_t words,
                          uint64_t *return_address)
{
    struct thread_state *state = &walk->state;
    uint64_t top = state_has(state, UNWIND_FP) ? state->values[UNWIND_FP] : 0;
    /* A return address is always there, but a stale word is not: one clean look is proof. */
    uint64_t place[] = {state->values[COLUMN_IP], top - walk->floor, (uintptr_t)record,
                        (uintptr_t)walk->range.module};
    uint64_t key = hash_bytes(place, sizeof place, 0);
    uint64_t *framed = &walk->unwinder->framed[key % FRAMED_PLACES], slot = walk->floor;
    if (*framed == key)
        return false;
    bool is_unsure = false;
    for (; words-- && slot != top && state_read(state, slot, return_address); slot += 8) {
        enum word_meaning meaning = judge_word(walk, record, *return_address);
        if (meaning == WORD_OWN_RETURN) {
            /* Whatever it has saved, it may have changed. */
            if (slot != walk->floor)
                state->valid &= COLUMN_BIT(UNWIND_FP);
            set_column(state, UNWIND_SP, walk->floor = slot + 8);
            return true;
        }
        is_unsure |= meaning == WORD_POSSIBLE_RETURN && !is_left_over(walk, slot, *return_address);
    }
    if (slot == top && !is_unsure)
        *framed = key;
    walk->may_have_skipped |= is_unsure;
    return false;
}
#else
/* Only the innermost function can have its return address in no frame record. */
static bool pop_frameless(struct stack_walk *walk, struct binary_record *record, size_t words,
                          uint64_t *return_address)
{
    (void)words;
    struct thread_state *state = &walk->state;
    uint64_t saved;
    *return_address = strip_signature(state->values[UNWIND_LR]);
    if (walk->is_return || !state_has(state, UNWIND_LR) || !state_has(state, UNWIND_FP) ||
        (state_read(state, state->values[UNWIND_FP] + 8, &saved) &&
         strip_signature(saved) == *return_address))
        return false;
    /*
     * Any call that the function had made would have left the link register within it. This is how
     * a vDSO that was built without CFI is left.
     */
    struct code_range other;
    bool is_elsewhere = record && !in_range(&walk->range, *return_address) &&
                        walk->request->find_code(walk->request->context, *return_address, &other);
    enum word_meaning meaning =
        is_elsewhere ? WORD_OWN_RETURN : judge_word(walk, record, *return_address);
    walk->may_have_skipped |= meaning == WORD_POSSIBLE_RETURN;
    if (meaning != WORD_OWN_RETURN)
        return false;
    state->valid &= ~COLUMN_BIT(UNWIND_SP);
    return true;
}
#endif

/* Returns from a function that turns out to have made no frame. Other rules may then be stale. */
static bool follow_frameless(struct stack_walk *walk, struct binary_record *record, size_t words)
{
    uint64_t return_address;
    if (!pop_frameless(walk, record, words, &return_address))
        return false;
    set_column(&walk->state, COLUMN_IP, return_address);
    walk->is_return = walk->is_guess = true;
    return true;
}

static bool follow_go_role(struct stack_walk *walk, const struct unwind_rule *rule)
{
    enum go_outcome outcome =
        go_switch_stack(&walk->go, rule->head.go_role, walk->is_return, &walk->state, &walk->end);
    if (outcome == GO_STOP)
        return false;
    walk->floor = walk->state.values[UNWIND_SP];
    walk->is_return = true;
    return outcome == GO_MOVED || follow_steps(walk, rule);
}

/* Moves to the caller. False, with walk->end set, if there is none or it cannot be found. */
static bool follow(struct stack_walk *walk, struct binary_record *record,
                   const struct unwind_rule *rule)
{
    if (record && !record->layout->is_64_bit)
        return stop(walk, STACK_NO_RULE);
    switch ((enum rule_kind)rule->head.kind) {
    case RULE_STEPS:
        return rule->head.go_role ? follow_go_role(walk, rule) : follow_steps(walk, rule);
    case RULE_ROOT:
        return stop(walk, STACK_ROOT);
    case RULE_AFTER_CLONE:
        if (!state_has(&walk->state, RESULT_REGISTER))
            break;
        return walk->state.values[RESULT_REGISTER] ? follow_steps(walk, rule)
                                                   : stop(walk, STACK_ROOT);
    case RULE_FRAME_POINTER:
        return follow_frameless(walk, record, FRAME_WORDS_MAX) || follow_frame_pointer(walk, false);
    case RULE_GO: /* which moves the stack pointer only to make a frame */
        return (!rule->head.has_frame && follow_frameless(walk, record, 1)) ||
               follow_frame_pointer(walk, true);
    case RULE_FRAMELESS:
        return follow_frameless(walk, record, FRAME_WORDS_MAX) || stop(walk, STACK_NO_RULE);
    case RULE_NONE:
        break;
    }
    return stop(walk, STACK_NO_RULE);
}

static bool find_range(struct stack_walk *walk, uint64_t address)
{
    if (in_range(&walk->range, address))
        return true;
    walk->range = (struct code_range){0};
    return walk->request->find_code(walk->request->context, address, &walk->range);
}

static const struct module *range_module(const struct code_range *range)
{
    if (range->binary)
        return &range->binary->module;
    return range->module ? range->module : &unknown_module;
}

/* Lets a runtime name the frame at `*count`, and perhaps step over it. */
static enum foreign_result offer_frame(struct stack_walk *walk, struct frame *frames, size_t *count,
                                       size_t capacity)
{
    struct thread_state *state = &walk->state;
    struct foreign_step step = {
        .state = state,
        .range = &walk->range,
        .is_return = walk->is_return,
        .native = frames[*count],
        .request = walk->request,
        .frames = frames + *count,
        .capacity = capacity - *count,
        .depth = *count,
        .end = STACK_NO_RULE,
    };
    enum foreign_result result = walk->request->step(walk->request->step_context, &step);
    if (result == FOREIGN_DECLINED) {
        frames[(*count)++] = step.native;
        return result;
    }
    *count += step.count;
    walk->end = step.end;
    if (result != FOREIGN_STEPPED)
        return result;
    bool has_sp = state_has(state, UNWIND_SP);
    /* A step that gives no frame must climb the stack, or the walk might never end. */
    if (!step.count && !(has_sp && state->values[UNWIND_SP] > walk->floor))
        return FOREIGN_ENDED;
    if (has_sp)
        walk->floor = state->values[UNWIND_SP];
    set_column(state, COLUMN_IP, strip_signature(state->values[COLUMN_IP]));
    walk->is_return = true;
    walk->is_guess = false;
    return result;
}

/* A stack that begins outside every mapping still has its address. Returns the count of frames. */
static size_t put_unmapped_frame(struct frame *frames, size_t capacity, uint64_t ip)
{
    if (capacity)
        frames[0] = (struct frame){.module = &unknown_module, .address = ip};
    return capacity != 0;
}

static size_t walk_frames(struct stack_walk *walk, struct frame *frames, size_t capacity)
{
    static const struct unwind_rule jit_rule = {.follows_call = true,
                                                .head.kind = RULE_FRAME_POINTER};
    for (size_t count = 0;;) {
        uint64_t ip = walk->state.values[COLUMN_IP];
        if (!find_range(walk, ip - walk->is_return)) {
            walk->end = walk->is_guess ? STACK_NO_RULE : STACK_NO_MAPPING;
            return count ?: put_unmapped_frame(frames, capacity, ip);
        }
        struct binary_record *record = elf_record(&walk->range);
        uint64_t address = ip - walk->range.bias;
        const struct unwind_rule *rule =
            record ? rules_get(&walk->unwinder->rules, record, address, walk->is_return)
                   : &jit_rule;
        /* Nothing calls a signal trampoline: its address is that of its first instruction. */
        bool is_called = !rule->head.is_signal_frame;
        if (walk->is_guess && is_called && !rule->follows_call && rule->head.kind != RULE_GO) {
            walk->end = STACK_NO_RULE;
            return count;
        }
        if (rule->head.is_hidden && count) { /* its step climbs the stack, so this ends */
            if (!follow(walk, record, rule))
                return count;
            continue;
        }
        if (count == capacity) {
            walk->end = STACK_TOO_DEEP;
            return count;
        }
        frames[count] = (struct frame){
            .module = range_module(&walk->range),
            .address = address,
            .flags = walk->is_return && is_called ? FRAME_RETURN_ADDRESS : 0,
        };
        enum foreign_result result =
            walk->request->step ? offer_frame(walk, frames, &count, capacity) : FOREIGN_DECLINED;
        count += !walk->request->step;
        if (result == FOREIGN_ENDED || (result != FOREIGN_STEPPED && !follow(walk, record, rule)))
            return count;
    }
}

size_t unwind(struct unwinder *unwinder, const struct unwind_request *request, struct frame *frames,
              size_t capacity, enum stack_end *end)
{
    const struct unwind_registers *registers = &request->registers;
    struct stack_walk walk = {
        .unwinder = unwinder,
        .request = request,
        .state = {.valid = registers->valid & UNWIND_ALL_REGISTERS,
                  .pieces = request->pieces,
                  .piece_count = request->piece_count},
        .is_return = registers->ip_is_after_call,
        .floor = registers->values[UNWIND_SP],
        .go.thread = request->go,
    };
    memcpy(walk.state.values, registers->values, sizeof registers->values);
    set_column(&walk.state, COLUMN_IP, strip_signature(registers->ip));
    size_t count = walk_frames(&walk, frames, capacity);
    *end = walk.end == STACK_ROOT && walk.may_have_skipped ? STACK_CALLER_UNSURE : walk.end;
    return count;
}
