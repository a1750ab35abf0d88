#include <dwarf.h>

#include "binary/code_32.h"

enum {
    DEPTH_MAX = 16,
    OPERATIONS_MAX = 256, /* branches can loop */
};

struct cfi_evaluation {
    const struct thread_state *state;
    const uint8_t *start;
    struct cursor code; /* `failed` stands for every kind of failure */
    enum stack_end failure;
    bool is_32_bit; /* values are then kept with their sign extended */
    size_t depth;
    uint64_t stack[DEPTH_MAX];
};

static void push(struct cfi_evaluation *evaluation, uint64_t value)
{
    if (evaluation->is_32_bit)
        value = (uint64_t)(int64_t)(int32_t)value;
    if (evaluation->depth < DEPTH_MAX)
        evaluation->stack[evaluation->depth++] = value;
    else
        evaluation->code.failed = true;
}

static uint64_t peek(struct cfi_evaluation *evaluation, size_t down)
{
    if (down < evaluation->depth)
        return evaluation->stack[evaluation->depth - 1 - down];
    evaluation->code.failed = true;
    return 0;
}

static uint64_t pop(struct cfi_evaluation *evaluation)
{
    uint64_t value = peek(evaluation, 0);
    evaluation->depth -= evaluation->depth > 0;
    return value;
}

static void fail(struct cfi_evaluation *evaluation, enum stack_end failure)
{
    evaluation->failure = failure;
    evaluation->code.failed = true;
}

static void push_register(struct cfi_evaluation *evaluation, uint64_t column)
{
    const struct thread_state *state = evaluation->state;
    if (column >= COLUMN_COUNT)
        fail(evaluation, STACK_NO_RULE);
    else if (!state_has(state, (unsigned)column))
        fail(evaluation, state_lack(state, (unsigned)column));
    else
        push(evaluation, state->values[column] + cursor_sleb(&evaluation->code));
}

static void dereference(struct cfi_evaluation *evaluation, size_t size)
{
    uint64_t word;
    if ((evaluation->is_32_bit ? state_read_32 : state_read)(evaluation->state, pop(evaluation),
                                                             &word))
        push(evaluation, size < sizeof word ? word & ((UINT64_C(1) << 8 * size) - 1) : word);
    else
        fail(evaluation, STACK_NO_MEMORY);
}

static void branch(struct cfi_evaluation *evaluation, bool taken)
{
    struct cursor *code = &evaluation->code;
    int64_t distance = cursor_signed(code, 2);
    if (distance < evaluation->start - code->next || distance > (int64_t)code->left)
        code->failed = true;
    else if (taken)
        *code = cursor_over(code->next + distance, code->left - (size_t)distance);
}

static bool combine(uint8_t opcode, uint64_t left, uint64_t right, uint64_t *result)
{
    int order = ((int64_t)left > (int64_t)right) - ((int64_t)left < (int64_t)right);
    unsigned shift = right < 64 ? (unsigned)right : 63;
    const struct {
        uint8_t opcode;
        uint64_t value;
    } results[] = {
        {DW_OP_and, left & right},
        {DW_OP_or, left | right},
        {DW_OP_xor, left ^ right},
        {DW_OP_plus, left + right},
        {DW_OP_minus, left - right},
        {DW_OP_mul, left * right},
        {DW_OP_shl, right < 64 ? left << shift : 0},
        {DW_OP_shr, right < 64 ? left >> shift : 0},
        {DW_OP_shra, (uint64_t)((int64_t)left >> shift)},
        {DW_OP_eq, order == 0},
        {DW_OP_ne, order != 0},
        {DW_OP_lt, order < 0},
        {DW_OP_le, order <= 0},
        {DW_OP_gt, order > 0},
        {DW_OP_ge, order >= 0},
    };
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        if (results[i].opcode == opcode) {
            *result = results[i].value;
            return true;
        }
    }
    return false;
}

static void run_binary(struct cfi_evaluation *evaluation, uint8_t opcode)
{
    uint64_t right = pop(evaluation), left = pop(evaluation), result = left;
    if (opcode == DW_OP_shr && evaluation->is_32_bit)
        left = (uint32_t)left;
    if (opcode == DW_OP_swap)
        push(evaluation, right);
    else if (!combine(opcode, left, right, &result))
        evaluation->code.failed = true;
    push(evaluation, result);
}

static void run_operation(struct cfi_evaluation *evaluation, uint8_t opcode)
{
    struct cursor *code = &evaluation->code;
    switch (opcode) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(evaluation, opcode - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_const8s: {
        /* Unsigned and signed alternate, in sizes that double. */
        size_t size = (size_t)1 << (opcode - DW_OP_const1u) / 2;
        push(evaluation, (opcode - DW_OP_const1u) % 2 ? (uint64_t)cursor_signed(code, size)
                                                      : cursor_unsigned(code, size));
        break;
    }
    case DW_OP_constu:
    case DW_OP_consts:
        push(evaluation, cursor_leb(code, opcode == DW_OP_consts));
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(evaluation, opcode - DW_OP_breg0);
        break;
    case DW_OP_bregx:
        push_register(evaluation, cursor_uleb(code));
        break;
    case DW_OP_deref:
    case DW_OP_deref_size:
        dereference(evaluation, opcode == DW_OP_deref ? sizeof(uint64_t) : cursor_byte(code));
        break;
    case DW_OP_dup:
    case DW_OP_over:
        push(evaluation, peek(evaluation, opcode == DW_OP_over));
        break;
    case DW_OP_pick:
        push(evaluation, peek(evaluation, cursor_byte(code)));
        break;
    case DW_OP_drop:
        pop(evaluation);
        break;
    case DW_OP_plus_uconst:
        push(evaluation, pop(evaluation) + cursor_uleb(code));
        break;
    case DW_OP_neg:
    case DW_OP_not:
        push(evaluation, ~pop(evaluation) + (opcode == DW_OP_neg));
        break;
    case DW_OP_skip:
    case DW_OP_bra:
        branch(evaluation, opcode == DW_OP_skip || pop(evaluation));
        break;
    case DW_OP_nop:
        break;
    default:
        run_binary(evaluation, opcode);
    }
}

static bool run(struct cfi_evaluation evaluation, const uint64_t *first, uint64_t *result,
                enum stack_end *failure)
{
    if (first)
        push(&evaluation, *first);
    for (int i = 0; i < OPERATIONS_MAX && evaluation.code.left && !evaluation.code.failed; i++)
        run_operation(&evaluation, cursor_byte(&evaluation.code));
    *result = pop(&evaluation);
    if (!evaluation.code.failed && !evaluation.code.left)
        return true;
    *failure = evaluation.failure;
    return false;
}

bool expression_evaluate(const struct thread_state *state, struct cursor code,
                         const uint64_t *first, uint64_t *result, enum stack_end *failure)
{
    return run((struct cfi_evaluation){state, code.next, code, STACK_NO_RULE}, first, result,
               failure);
}

bool expression_evaluate_32(const struct thread_state *state, struct cursor code,
                            const uint64_t *first, uint64_t *result, enum stack_end *failure)
{
    return run((struct cfi_evaluation){state, code.next, code, STACK_NO_RULE, true}, first, result,
               failure);
}
