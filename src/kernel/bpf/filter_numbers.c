/*
 * Tests of numbers. An operand is brought to R0 as a key: an integer that is ordered as the values
 * are. That is the integer itself, and for a float the bits of its magnitude, with its sign.
 */
#include "kernel/bpf/filter_private.h"

struct filter_number {
    bool is_loaded; /* otherwise the code has left already */
    uint8_t float_size;
    __int128 least, most; /* of the key. R0 has its low 64 bits */
};

static bool is_signed(const struct filter_number *number)
{
    return number->least >= INT64_MIN && number->most <= INT64_MAX;
}

static bool is_unsigned(const struct filter_number *number)
{
    return number->least >= 0 && number->most <= UINT64_MAX;
}

static struct filter_number integer_of_width(unsigned width, bool has_sign)
{
    __int128 span = (__int128)1 << (width - has_sign);
    return (struct filter_number){true, 0, has_sign ? -span : 0, span - 1};
}

static struct filter_number give_up(struct filter_compiler *compiler)
{
    leave_undecided(compiler);
    return (struct filter_number){0};
}

/* Where the values lead that have no key. */
struct number_oddities {
    jump_label null, not_a_number;
};

static struct filter_number load_float(struct filter_compiler *compiler, unsigned size,
                                       jump_label not_a_number)
{
    struct assembler *code = compiler->code;
    int64_t infinity = size == 4 ? 0x7f800000 : 0x7ff0000000000000;
    emit_move(code, R1, R0);
    emit_extract(code, R1, size * 8 - 1, 1, true);
    emit_extract(code, R0, 0, size * 8 - 1, false);
    emit_set(code, R2, (uint64_t)infinity);
    emit_jump_if_registers(code, BPF_JGT, R0, R2, not_a_number);
    emit_combine(code, BPF_XOR, R0, R1);
    emit_combine(code, BPF_SUB, R0, R1);
    return (struct filter_number){true, (uint8_t)size, -infinity, infinity};
}

static struct filter_number load_name(struct filter_compiler *compiler, uint32_t node,
                                      struct number_oddities oddities)
{
    const struct binding *binding = &compiler->bindings[node];
    enum field_kind kind = binding->field->kind;
    if (kind == KIND_STRING || kind == KIND_BYTES || kind == KIND_STRUCT) {
        emit_jump(compiler->code, compiler->exits.fails);
        return (struct filter_number){0};
    }
    if (binding->meaning == MEANS_TS)
        return give_up(compiler);
    if (binding->meaning != MEANS_FIELD) {
        if (binding->meaning == MEANS_CPU)
            emit_helper(compiler->code, BPF_FUNC_get_smp_processor_id);
        else
            emit_call(compiler->code, binding->meaning == MEANS_PID ? ROUTINE_PID : ROUTINE_TID);
        return integer_of_width(31, false);
    }
    struct field_place place = reach_name(compiler, node, oddities.null);
    if (!place.is_known)
        return (struct filter_number){0};
    emit_load(compiler->code, place.size, R0, place.base, place.offset);
    if (kind == KIND_FLOAT)
        return load_float(compiler, place.size, oddities.not_a_number);
    bool has_sign = !place.is_unsigned && (kind == KIND_SIGNED || kind == KIND_ENUM);
    unsigned width = place.bit_width ? place.bit_width : place.size * 8;
    if (has_sign || place.bit_width)
        emit_extract(compiler->code, R0, place.bit_offset, width, has_sign);
    return integer_of_width(width, has_sign || (width == 64 && kind == KIND_ENUM));
}

static struct filter_number load(struct filter_compiler *compiler, uint32_t index, unsigned waiting,
                                 struct number_oddities oddities);

/* Into R0 and R1. */
static bool load_pair(struct filter_compiler *compiler, const uint32_t nodes[2], unsigned waiting,
                      struct number_oddities oddities, struct filter_number numbers[2])
{
    struct assembler *code = compiler->code;
    int32_t slot = FRAME_COMM - 8 * ((int32_t)waiting + 1);
    struct scalar constant;
    numbers[0] =
        waiting < WAITING_MAX ? load(compiler, nodes[0], waiting, oddities) : give_up(compiler);
    if (!numbers[0].is_loaded)
        return false;
    if (operand_is_constant(compiler, nodes[1], &constant) && constant.kind == SCALAR_INTEGER) {
        emit_set(code, R1, (uint64_t)constant.integer);
        numbers[1] = (struct filter_number){true, 0, constant.integer, constant.integer};
        return true;
    }
    emit_store(code, 8, FRAME, slot, R0);
    numbers[1] = load(compiler, nodes[1], waiting + 1, oddities);
    emit_move(code, R1, R0);
    emit_load(code, 8, R0, FRAME, slot);
    return numbers[1].is_loaded;
}

static struct filter_number load_bits(struct filter_compiler *compiler, const struct node *node,
                                      unsigned waiting)
{
    jump_label missing = compiler->exits.fails;
    struct filter_number pair[2];
    if (!load_pair(compiler, (uint32_t[]){node->left, node->right}, waiting,
                   (struct number_oddities){missing, missing}, pair))
        return (struct filter_number){0};
    if (pair[0].float_size || pair[1].float_size) {
        emit_jump(compiler->code, missing);
        return (struct filter_number){0};
    }
    bool is_and = node->kind == NODE_BIT_AND;
    emit_combine(compiler->code, is_and ? BPF_AND : BPF_OR, R0, R1);
    for (int side = 1; is_and && side >= 0; side--)
        if (is_unsigned(&pair[side]))
            return (struct filter_number){true, 0, 0, pair[side].most};
    if (is_signed(&pair[0]) && is_signed(&pair[1]))
        return integer_of_width(64, true);
    if (is_unsigned(&pair[0]) && is_unsigned(&pair[1]))
        return integer_of_width(64, false);
    return give_up(compiler);
}

static struct filter_number load(struct filter_compiler *compiler, uint32_t index, unsigned waiting,
                                 struct number_oddities oddities)
{
    const struct node *node = &compiler->nodes[index];
    struct scalar constant;
    if (operand_is_constant(compiler, index, &constant)) {
        if (constant.kind == SCALAR_INTEGER)
            emit_set(compiler->code, R0, (uint64_t)constant.integer);
        else
            emit_jump(compiler->code, compiler->exits.fails);
        return (struct filter_number){constant.kind == SCALAR_INTEGER, 0, constant.integer,
                                      constant.integer};
    }
    if (node->kind == NODE_NAME)
        return load_name(compiler, index, oddities);
    if (node->kind != NODE_NEGATE)
        return load_bits(compiler, node, waiting);
    oddities.null = compiler->exits.fails;
    struct filter_number number = load(compiler, node->left, waiting, oddities);
    emit_compute(compiler->code, BPF_NEG, R0, 0);
    number =
        (struct filter_number){number.is_loaded, number.float_size, -number.most, -number.least};
    return is_signed(&number) || is_unsigned(&number) ? number : give_up(compiler);
}

static struct scalar value_of_key(const struct filter_number *number, __int128 key)
{
    if (!number->float_size)
        return (struct scalar){SCALAR_INTEGER, .integer = key};
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } magnitude = {(uint64_t)(key < 0 ? -key : key)};
    double real = number->float_size == 4 ? magnitude.narrow : magnitude.wide;
    return (struct scalar){SCALAR_FLOAT, number->float_size == 4, .real = key < 0 ? -real : real};
}

/* The first key whose order is among `orders`, found with the very comparison of user space. */
static __int128 first_key(const struct filter_number *number, const struct scalar *constant,
                          unsigned orders)
{
    __int128 low = number->least;
    for (__int128 high = number->most + 1; low < high;) {
        __int128 middle = low + (high - low) / 2;
        struct scalar value = value_of_key(number, middle);
        if (filter_compare(&value, constant) & orders)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void jump_if_key(struct assembler *code, int condition, __int128 key, jump_label label)
{
    if ((int64_t)key == (int32_t)key) {
        emit_jump_if(code, condition, R0, (int32_t)key, label);
        return;
    }
    emit_set(code, R1, (uint64_t)key);
    emit_jump_if_registers(code, condition, R0, R1, label);
}

static void jump_if_below(struct filter_compiler *compiler, const struct filter_number *number,
                          __int128 key, jump_label label)
{
    if (key > number->most)
        emit_jump(compiler->code, label);
    else if (key > number->least)
        jump_if_key(compiler->code, is_unsigned(number) ? BPF_JLT : BPF_JSLT, key, label);
}

void compare_number(struct filter_compiler *compiler, uint32_t node, const struct scalar *constant)
{
    struct assembler *code = compiler->code;
    struct scalar any_float = {SCALAR_FLOAT, .real = __builtin_nan("")};
    jump_label unordered = exit_for(compiler, filter_compare(&any_float, constant));
    struct filter_number number = load(
        compiler, node, 0, (struct number_oddities){exit_for_null(compiler, constant), unordered});
    if (!number.is_loaded)
        return;
    if (constant->kind != SCALAR_INTEGER && constant->kind != SCALAR_FLOAT) {
        if (constant->kind == SCALAR_NULL && !number.float_size)
            emit_jump_if(code, BPF_JEQ, R0, 0, exit_for(compiler, ORDER_EQUAL));
        emit_jump(code, unordered);
        return;
    }
    __int128 equal = first_key(&number, constant, ORDER_EQUAL | ORDER_GREATER);
    __int128 greater = first_key(&number, constant, ORDER_GREATER);
    jump_label if_less = exit_for(compiler, ORDER_LESS);
    jump_label if_equal = exit_for(compiler, ORDER_EQUAL);
    jump_label if_greater = exit_for(compiler, ORDER_GREATER);
    if (if_less == if_greater && greater == equal + 1) {
        jump_if_key(code, BPF_JNE, equal, if_less);
        emit_jump(code, if_equal);
        return;
    }
    if (if_less != if_equal)
        jump_if_below(compiler, &number, equal, if_less);
    if (if_equal != if_greater)
        jump_if_below(compiler, &number, greater, if_equal);
    emit_jump(code, if_greater);
}

void compare_numbers(struct filter_compiler *compiler, uint32_t left, uint32_t right)
{
    struct assembler *code = compiler->code;
    jump_label odd = label_create(code);
    struct filter_number pair[2];
    if (load_pair(compiler, (uint32_t[]){left, right}, 0, (struct number_oddities){odd, odd},
                  pair)) {
        if (pair[0].float_size != pair[1].float_size)
            leave_undecided(compiler);
        bool are_signed = is_signed(&pair[0]) && is_signed(&pair[1]);
        if (!are_signed && !is_unsigned(&pair[0]))
            emit_jump_if(code, BPF_JSLT, R0, 0, exit_for(compiler, ORDER_LESS));
        if (!are_signed && !is_unsigned(&pair[1]))
            emit_jump_if(code, BPF_JSLT, R1, 0, exit_for(compiler, ORDER_GREATER));
        emit_jump_if_registers(code, BPF_JEQ, R0, R1, exit_for(compiler, ORDER_EQUAL));
        emit_jump_if_registers(code, are_signed ? BPF_JSLT : BPF_JLT, R0, R1,
                               exit_for(compiler, ORDER_LESS));
        emit_jump(code, exit_for(compiler, ORDER_GREATER));
    }
    label_place(code, odd);
    leave_undecided(compiler);
}

void test_number(struct filter_compiler *compiler, uint32_t index)
{
    struct assembler *code = compiler->code;
    const struct node *node = &compiler->nodes[index];
    const struct label *label =
        node->kind == NODE_BIT_AND ? compiler->bindings[node->right].label : NULL;
    struct filter_exits exits = compiler->exits;
    struct number_oddities oddities = {exits.fails, label ? exits.fails : exits.holds};
    struct filter_number number = load(compiler, label ? node->left : index, 0, oddities);
    if (!number.is_loaded)
        return;
    if (!label) {
        emit_jump_if(code, BPF_JEQ, R0, 0, exits.fails);
    } else if (number.float_size) {
        emit_jump(code, exits.fails);
    } else {
        emit_set(code, R1, filter_label_mask(label));
        emit_combine(code, BPF_AND, R0, R1);
        jump_if_key(code, BPF_JNE, label->value, exits.fails);
    }
    emit_jump(code, exits.holds);
}

void match_enum(struct filter_compiler *compiler, uint32_t node, const struct scalar *pattern)
{
    const struct field *field = compiler->bindings[node].field;
    jump_label fails = compiler->exits.fails;
    if (!load(compiler, node, 0, (struct number_oddities){fails, fails}).is_loaded)
        return;
    for (uint32_t i = 0; i < field->count; i++) {
        const char *name = field_label(field, (int64_t)field->labels[i].value);
        struct scalar text = {SCALAR_TEXT, .length = (uint32_t)strlen(name), .text = name};
        jump_label exit =
            exit_for(compiler, filter_glob(pattern, &text) ? ORDER_EQUAL : ORDER_DIFFERENT);
        if (exit != fails)
            jump_if_key(compiler->code, BPF_JEQ, field->labels[i].value, exit);
    }
    emit_jump(compiler->code, fails);
}
