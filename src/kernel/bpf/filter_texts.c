/* Tests of strings and bytes against constants. */
#include "kernel/bpf/filter_private.h"

enum {
    GLOB_ELEMENTS_MAX = 62,
    GLOB_RANGES_MAX = 128,
    /* Bytes times ranges. The verifier walks every round of the loop, in some 8 steps a range. */
    GLOB_WORK_MAX = 16384,
};

static bool is_terminated(const struct filter_compiler *compiler, uint32_t node)
{
    return compiler->bindings[node].field->kind == KIND_STRING;
}

static void end_text(struct filter_compiler *compiler, const struct field_place *place,
                     enum order if_whole, enum order if_truncated)
{
    if (place->has_state && exit_for(compiler, if_whole) != exit_for(compiler, if_truncated)) {
        emit_load(compiler->code, 1, R0, place->base, place->state_offset);
        emit_jump_if(compiler->code, BPF_JEQ, R0, VALUE_TRUNCATED,
                     exit_for(compiler, if_truncated));
    }
    emit_jump(compiler->code, exit_for(compiler, if_whole));
}

void compare_text(struct filter_compiler *compiler, uint32_t node, const struct scalar *constant)
{
    struct assembler *code = compiler->code;
    struct field_place place = reach_name(compiler, node, exit_for_null(compiler, constant));
    if (!place.is_known)
        return;
    jump_label shorter = label_create(code);
    jump_label if_less = exit_for(compiler, ORDER_LESS);
    jump_label if_greater = exit_for(compiler, ORDER_GREATER);
    for (uint32_t i = 0; i < MIN(constant->length, place.size); i++) {
        uint8_t byte = (uint8_t)constant->text[i];
        emit_load(code, 1, R0, place.base, place.offset + (int32_t)i);
        if (is_terminated(compiler, node) && (!byte || if_less != compiler->exits.fails))
            emit_jump_if(code, BPF_JEQ, R0, 0, shorter);
        if (if_less != if_greater)
            emit_jump_if(code, BPF_JLT, R0, byte, if_less);
        emit_jump_if(code, BPF_JNE, R0, byte, if_greater);
    }
    if (constant->length < place.size && is_terminated(compiler, node)) {
        emit_load(code, 1, R0, place.base, place.offset + (int32_t)constant->length);
        emit_jump_if(code, BPF_JNE, R0, 0, if_greater);
    } else if (constant->length < place.size) {
        emit_jump(code, if_greater);
    }
    if (constant->length <= place.size)
        end_text(compiler, &place, ORDER_EQUAL, ORDER_GREATER);
    label_place(code, shorter);
    end_text(compiler, &place, ORDER_LESS, ORDER_NONE);
}

/*
 * A glob as an automaton whose states are the bits of a word: bit N is set while the text so far
 * can match the first N elements. A step has no branch, so the verifier has one path to follow.
 */
struct glob_automaton {
    unsigned elements;
    uint64_t stars; /* the states that any byte keeps */
    unsigned range_count;
    struct {
        uint8_t low, high;
        uint64_t states; /* those that a byte in the range advances */
    } ranges[GLOB_RANGES_MAX];
};

static bool add_range(struct glob_automaton *automaton, unsigned low, unsigned high)
{
    unsigned index = 0;
    while (index < automaton->range_count &&
           (automaton->ranges[index].low != low || automaton->ranges[index].high != high))
        index++;
    if (index == GLOB_RANGES_MAX)
        return false;
    automaton->range_count += index == automaton->range_count;
    automaton->ranges[index].low = (uint8_t)low;
    automaton->ranges[index].high = (uint8_t)high;
    automaton->ranges[index].states |= 1ULL << automaton->elements;
    return true;
}

static bool build_automaton(const struct scalar *pattern, struct glob_automaton *automaton)
{
    const uint8_t *next = (const uint8_t *)pattern->text;
    for (const uint8_t *end = next + pattern->length; next && next < end;) {
        if (*next == '*') {
            automaton->stars |= 1ULL << automaton->elements;
            next++;
            continue;
        }
        const uint8_t *rest = NULL; /* stays so after a set that is empty */
        for (unsigned byte = 0, low = 0; byte <= 256; byte++) {
            const uint8_t *after =
                byte < 256 ? filter_glob_element(next, end, (uint8_t)byte) : NULL;
            if (after) {
                rest = after;
                continue;
            }
            if (low < byte && !add_range(automaton, low, byte - 1))
                return false;
            low = byte + 1;
        }
        next = rest;
        if (++automaton->elements > GLOB_ELEMENTS_MAX)
            return false;
    }
    return true;
}

/* R0 has the states and R2 the byte. Spares R1. */
static void emit_step(struct assembler *code, const struct glob_automaton *automaton)
{
    emit_set(code, R3, 0);
    for (unsigned i = 0; i < automaton->range_count; i++) {
        /* Both differences are negative just if the byte is in the range. */
        emit_set(code, R4, (uint64_t)(automaton->ranges[i].low - 1));
        emit_combine(code, BPF_SUB, R4, R2);
        emit_address(code, R5, R2, -automaton->ranges[i].high - 1);
        emit_combine(code, BPF_AND, R4, R5);
        emit_compute(code, BPF_ARSH, R4, 63);
        emit_set(code, R5, automaton->ranges[i].states);
        emit_combine(code, BPF_AND, R5, R4);
        emit_combine(code, BPF_OR, R3, R5);
    }
    emit_combine(code, BPF_AND, R3, R0);
    emit_compute(code, BPF_LSH, R3, 1);
    emit_set(code, R4, automaton->stars);
    emit_combine(code, BPF_AND, R0, R4);
    emit_combine(code, BPF_OR, R0, R3);
}

void match_text(struct filter_compiler *compiler, uint32_t node, const struct scalar *pattern)
{
    struct assembler *code = compiler->code;
    struct field_place place = reach_name(compiler, node, compiler->exits.fails);
    if (!place.is_known)
        return;
    struct glob_automaton automaton = {0};
    if (!build_automaton(pattern, &automaton) ||
        (uint64_t)automaton.range_count * place.size > GLOB_WORK_MAX) {
        leave_undecided(compiler);
        return;
    }
    jump_label again = label_create(code);
    jump_label ended = label_create(code);
    bool is_loop = place.size > PLACE_UNROLLED_MAX;
    emit_set(code, R0, 1);
    emit_set(code, R1, 0);
    label_place(code, again);
    for (uint32_t i = 0; i < (is_loop ? 1 : place.size); i++) {
        if (is_loop) {
            emit_move(code, R2, place.base);
            emit_combine(code, BPF_ADD, R2, R1);
        }
        emit_load(code, 1, R2, is_loop ? R2 : place.base, place.offset + (int32_t)i);
        if (is_terminated(compiler, node))
            emit_jump_if(code, BPF_JEQ, R2, 0, ended);
        emit_step(code, &automaton);
    }
    if (is_loop) {
        emit_compute(code, BPF_ADD, R1, 1);
        emit_jump_if(code, BPF_JLT, R1, (int32_t)place.size, again);
    }
    label_place(code, ended);
    emit_compute(code, BPF_RSH, R0, (int32_t)automaton.elements);
    emit_jump_if(code, BPF_JEQ, R0, 0, exit_for(compiler, ORDER_DIFFERENT));
    emit_jump(code, exit_for(compiler, ORDER_EQUAL));
}
