/* DWARF's stack machine in terms of ours. A typed integer is kept extended to 64 bits. */
#include "probe/dwarf/die.h"
#include "probe/dwarf/location.h"
#include "probe/object.h"

static const char reason_computed[] = "the compiler describes it in a way that Weft cannot follow";

bool operation_names_register(const Dwarf_Op *operation, uint64_t *number)
{
    *number =
        operation->atom == DW_OP_regx ? operation->number : operation->atom - (uint64_t)DW_OP_reg0;
    return operation->atom == DW_OP_regx || *number < 32;
}

static struct number_type *top(struct dwarf_translation *translation, int below)
{
    return &translation->types[translation->list.depth - below];
}

static void normalise(struct dwarf_translation *translation, struct number_type type)
{
    *top(translation, 0) = type;
    if (type.bytes && type.bytes < 8 && !type.is_float)
        EMIT(&translation->list, type.is_signed ? OP_SIGN_EXTEND : OP_ZERO_EXTEND,
             (uint16_t)(type.bytes * 8));
}

static bool read_type(struct dwarf_translation *translation, const Dwarf_Op *operation,
                      struct number_type *type)
{
    Dwarf_Die die;
    if (dwarf_getlocation_die(translation->attribute, operation, &die))
        return false;
    uint64_t encoding = die_number_or_zero(&die, DW_AT_encoding);
    uint64_t size = die_number_or_zero(&die, DW_AT_byte_size);
    *type = (struct number_type){(uint8_t)size,
                                 encoding == DW_ATE_signed || encoding == DW_ATE_signed_char,
                                 encoding == DW_ATE_float};
    return size >= 1 && size <= 8;
}

static const char *convert(struct dwarf_translation *translation, const Dwarf_Op *operation,
                           bool keeps_bits)
{
    struct number_type type = {0};
    if (!translation->list.depth ||
        (operation->number && !read_type(translation, operation, &type)))
        return reason_computed;
    if (!keeps_bits && (type.is_float || top(translation, 0)->is_float))
        return reason_computed;
    normalise(translation, type);
    return NULL;
}

static const char *push_typed(struct dwarf_translation *translation, const Dwarf_Op *operation)
{
    struct number_type type;
    Dwarf_Attribute attribute;
    Dwarf_Block block;
    uint64_t bits = 0;
    const char *reason = NULL;
    if (!read_type(translation, operation, &type))
        return reason_computed;
    if (operation->atom == DW_OP_regval_type || operation->atom == DW_OP_GNU_regval_type) {
        reason = translate_register(translation, operation->number, 0);
    } else if (operation->atom == DW_OP_deref_type || operation->atom == DW_OP_GNU_deref_type) {
        if (!translation->list.depth)
            return reason_computed;
        EMIT(&translation->list, OP_LOAD, type.bytes);
    } else {
        if (dwarf_getlocation_attr(translation->attribute, operation, &attribute) ||
            dwarf_formblock(&attribute, &block) || block.length > sizeof bits)
            return reason_computed;
        memcpy(&bits, block.data, block.length);
        EMIT(&translation->list, OP_CONSTANT, .value = (int64_t)bits);
    }
    if (!reason)
        normalise(translation, type);
    return reason;
}

/* Whether our operation, which is signed or unsigned as DWARF's generic one is, suits the type. */
static bool suits(uint8_t code, struct number_type type)
{
    bool is_wide_unsigned = type.bytes == 8 && !type.is_signed;
    if (type.is_float)
        return false;
    if (code == OP_DIVIDE || code == OP_ABSOLUTE || (code >= OP_LESS && code <= OP_GREATER_EQUAL))
        return !is_wide_unsigned;
    if (code == OP_MODULO)
        return !type.is_signed;
    if (code == OP_SHIFT_RIGHT)
        return !type.is_signed || type.bytes == 8;
    return code != OP_SHIFT_RIGHT_SIGNED || !type.bytes || type.is_signed || type.bytes == 8;
}

static const char *compute(struct dwarf_translation *translation, uint8_t code)
{
    struct operation operation = {code};
    int operands = 1 - operation_effect(&operation);
    if (translation->list.depth < operands)
        return reason_computed;
    struct number_type type = *top(translation, operands - 1);
    if (!suits(code, type) || top(translation, 0)->is_float)
        return reason_computed;
    operation_list_add(&translation->list, operation);
    normalise(translation, code >= OP_EQUAL ? (struct number_type){0} : type);
    return NULL;
}

static const char *rearrange(struct dwarf_translation *translation, uint8_t code, uint64_t below)
{
    if (below >= (uint64_t)translation->list.depth)
        return reason_computed;
    struct number_type type = *top(translation, (int)below);
    if (code == OP_SWAP)
        *top(translation, 1) = *top(translation, 0);
    EMIT(&translation->list, code, .value = code == OP_PICK ? (int64_t)below : 0);
    if (code != OP_DROP)
        *top(translation, 0) = type;
    return NULL;
}

/* The kernel's address for such a variable is only that of a template. */
static bool is_per_cpu(const struct probed_program *program, uint64_t address)
{
    if (strcmp(program->name, "kernel") != 0)
        return false;
    const struct program_symbol *start = program_find_object(program, "__per_cpu_start");
    const struct program_symbol *end = program_find_object(program, "__per_cpu_end");
    return start && end && address >= start->address && address < end->address;
}

static const char *push_indexed(struct dwarf_translation *translation, const Dwarf_Op *operation,
                                bool is_address)
{
    Dwarf_Attribute attribute;
    uint64_t value = operation->number;
    if (operation->atom != DW_OP_addr &&
        (dwarf_getlocation_attr(translation->attribute, operation, &attribute) ||
         (is_address ? dwarf_formaddr(&attribute, &value) : dwarf_formudata(&attribute, &value))))
        return reason_computed;
    if (!is_address)
        EMIT(&translation->list, OP_CONSTANT, .value = (int64_t)value);
    else if (is_per_cpu(translation->point->program, value))
        return "each CPU has its own, which Weft does not look up";
    else if (value > 1 && value < UINT64_MAX - 1) /* else the linker discarded it */
        push_global_address(translation->point->program, value, &translation->list);
    else
        return reason_optimised_out;
    return NULL;
}

static const char *push_register(struct dwarf_translation *translation, uint64_t number,
                                 uint64_t offset)
{
    const char *reason = translate_register(translation, number, 0);
    EMIT(&translation->list, OP_OFFSET, .value = (int64_t)offset);
    return reason;
}

/* The operations that leave a number of the generic type on top. */
static const char *push_generic(struct dwarf_translation *translation, const Dwarf_Op *operation)
{
    struct operation_list *list = &translation->list;
    uint64_t number = operation->number;
    switch (operation->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        EMIT(list, OP_CONSTANT, .value = operation->atom - DW_OP_lit0);
        return NULL;
    case DW_OP_const1u ... DW_OP_consts:
        EMIT(list, OP_CONSTANT, .value = (int64_t)number);
        return NULL;
    case DW_OP_addr:
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        return push_indexed(translation, operation, true);
    case DW_OP_constx:
    case DW_OP_GNU_const_index:
        return push_indexed(translation, operation, false);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(translation, operation->atom - DW_OP_breg0, number);
    case DW_OP_bregx:
        return push_register(translation, number, operation->number2);
    case DW_OP_fbreg:
        return translate_frame_offset(translation, (int64_t)number);
    case DW_OP_call_frame_cfa:
        return translate_cfa(translation);
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return translate_entry_value(translation, operation);
    case DW_OP_form_tls_address:
    case DW_OP_GNU_push_tls_address:
        return translate_thread_local(translation);
    case DW_OP_deref:
    case DW_OP_deref_size:
        number = operation->atom == DW_OP_deref ? 8 : number;
        if (!list->depth || number < 1 || number > 8)
            return reason_computed;
        EMIT(list, OP_LOAD, (uint16_t)number);
        return NULL;
    case DW_OP_GNU_parameter_ref:
        return reason_optimised_out;
    default:
        return reason_computed;
    }
}

static const char *translate_any(struct dwarf_translation *translation, const Dwarf_Op *operation)
{
    static const uint8_t arithmetic[] = {
        [DW_OP_abs] = OP_ABSOLUTE,   [DW_OP_and] = OP_AND,
        [DW_OP_div] = OP_DIVIDE,     [DW_OP_minus] = OP_SUBTRACT,
        [DW_OP_mod] = OP_MODULO,     [DW_OP_mul] = OP_MULTIPLY,
        [DW_OP_neg] = OP_NEGATE,     [DW_OP_not] = OP_NOT,
        [DW_OP_or] = OP_OR,          [DW_OP_plus] = OP_ADD,
        [DW_OP_shl] = OP_SHIFT_LEFT, [DW_OP_shr] = OP_SHIFT_RIGHT,
        [DW_OP_xor] = OP_XOR,        [DW_OP_shra] = OP_SHIFT_RIGHT_SIGNED,
        [DW_OP_eq] = OP_EQUAL,       [DW_OP_ge] = OP_GREATER_EQUAL,
        [DW_OP_gt] = OP_GREATER,     [DW_OP_le] = OP_LESS_EQUAL,
        [DW_OP_lt] = OP_LESS,        [DW_OP_ne] = OP_NOT_EQUAL,
    };
    if (operation->atom < COUNT_OF(arithmetic) && arithmetic[operation->atom])
        return compute(translation, arithmetic[operation->atom]);
    switch (operation->atom) {
    case DW_OP_nop:
        return NULL;
    case DW_OP_plus_uconst:
        if (!translation->list.depth || top(translation, 0)->is_float)
            return reason_computed;
        EMIT(&translation->list, OP_OFFSET, .value = (int64_t)operation->number);
        normalise(translation, *top(translation, 0));
        return NULL;
    case DW_OP_dup:
    case DW_OP_over:
        return rearrange(translation, OP_PICK, operation->atom == DW_OP_over);
    case DW_OP_pick:
        return rearrange(translation, OP_PICK, operation->number);
    case DW_OP_swap:
        return rearrange(translation, OP_SWAP, 1);
    case DW_OP_drop:
        return rearrange(translation, OP_DROP, 0);
    case DW_OP_convert:
    case DW_OP_GNU_convert:
        return convert(translation, operation, false);
    case DW_OP_reinterpret:
    case DW_OP_GNU_reinterpret:
        return convert(translation, operation, true);
    case DW_OP_regval_type:
    case DW_OP_GNU_regval_type:
    case DW_OP_deref_type:
    case DW_OP_GNU_deref_type:
    case DW_OP_const_type:
    case DW_OP_GNU_const_type:
        return push_typed(translation, operation);
    default:
        break;
    }
    const char *reason = push_generic(translation, operation);
    if (!reason)
        *top(translation, 0) = (struct number_type){0};
    return reason;
}

const char *translate(struct dwarf_translation *translation, const Dwarf_Op *operation)
{
    const char *reason = translate_any(translation, operation);
    return !reason && translation->list.overflowed ? reason_too_involved : reason;
}
