/*
 * CFI is a small program for each function, which builds a table with a row for each address.
 * This runs it as far as one address, and turns that row into the steps of a rule.
 */
#include "binary/cfi.h"

#include <dwarf.h>

enum {
    REMEMBERED_ROWS_MAX = 8
};

uint64_t cfi_read_pointer(struct cfi_record *record, uint8_t encoding)
{
    static const uint8_t sizes[8] = {
        [DW_EH_PE_absptr] = 8, [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8};
    struct cursor *body = &record->body;
    uint64_t place = record->end_address - body->left;
    bool is_signed = encoding & DW_EH_PE_signed;
    size_t size = record->is_32_bit && !(encoding & 7) ? 4 : sizes[encoding & 7];
    uint64_t value = 0;
    if (size)
        value = is_signed ? (uint64_t)cursor_signed(body, size) : cursor_unsigned(body, size);
    else if ((encoding & 7) == DW_EH_PE_uleb128)
        value = cursor_leb(body, is_signed);
    else
        body->failed = true;
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        return record->is_32_bit ? (uint32_t)(place + value) : place + value;
    if (encoding & 0x70)
        body->failed = true;
    return value;
}

static bool parse_augmentation(const char *letters, struct cfi_record data, struct cie *cie)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            cie->pointer_encoding = cursor_byte(&data.body);
        else if (*letters == 'P')
            cfi_read_pointer(&data, cursor_byte(&data.body) & 0x0f);
        else if (*letters == 'L')
            cursor_byte(&data.body);
        else if (*letters == 'S')
            cie->is_signal_frame = true;
        else if (*letters != 'B' && *letters != 'G') /* arm64's second key, and memory tags */
            return false;
    }
    return !data.body.failed;
}

bool cie_parse(struct cfi_record record, struct cie *cie)
{
    struct cursor *body = &record.body;
    *cie = (struct cie){.pointer_encoding = DW_EH_PE_absptr};
    uint8_t version = cursor_byte(body);
    const char *augmentation = cursor_string(body);
    if (version != 1 && version != 3 && version != 4)
        return false;
    /* The sizes of an address and of a segment selector. */
    if (version == 4 && cursor_unsigned(body, 2) != (record.is_32_bit ? 4 : 8))
        return false;
    cie->code_alignment = cursor_uleb(body);
    cie->data_alignment = cursor_sleb(body);
    cie->return_column = version == 1 ? cursor_byte(body) : cursor_uleb(body);
    cie->has_augmentation_data = *augmentation == 'z';
    struct cfi_record data = {cursor_take(body, cie->has_augmentation_data ? cursor_uleb(body) : 0),
                              0, record.is_32_bit};
    cie->program = record;
    return parse_augmentation(augmentation + cie->has_augmentation_data, data, cie) &&
           !body->failed;
}

bool fde_parse(struct cfi_record record, const struct cie *cie, struct fde *fde)
{
    fde->start = cfi_read_pointer(&record, cie->pointer_encoding);
    fde->size = cfi_read_pointer(&record, cie->pointer_encoding & 0x0f);
    if (cie->has_augmentation_data)
        cursor_take(&record.body, cursor_uleb(&record.body));
    fde->program = record;
    return !record.body.failed;
}

struct saved_place {
    enum step_kind kind;
    uint64_t source; /* a register, or the size of the expression */
    uint64_t offset;
    const uint8_t *expression;
};

struct cfi_row {
    struct saved_place cfa;
    struct saved_place columns[COLUMN_COUNT];
};

struct cfi_machine {
    const struct cie *cie;
    uint64_t location;
    struct cfi_row row;
    struct cfi_row initial;
    size_t depth;
    struct cfi_row remembered[REMEMBERED_ROWS_MAX];
};

/* Columns beyond the general registers are of no use in finding a caller. */
static void set_column(struct cfi_machine *machine, uint64_t column, struct saved_place place)
{
    if (column < COLUMN_COUNT)
        machine->row.columns[column] = place;
}

static void restore_column(struct cfi_machine *machine, uint64_t column)
{
    if (column < COLUMN_COUNT)
        machine->row.columns[column] = machine->initial.columns[column];
}

static struct saved_place read_expression(struct cursor *body, enum step_kind kind)
{
    struct cursor bytes = cursor_take(body, cursor_uleb(body));
    return (struct saved_place){kind, bytes.left, 0, bytes.next};
}

/* The instructions whose first operand is a column. False for any other. */
static bool run_column_instruction(struct cfi_machine *machine, uint8_t opcode, struct cursor *body)
{
    uint64_t column = cursor_uleb(body);
    uint64_t factor = machine->cie->data_alignment;
    struct saved_place place;
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        place = (struct saved_place){
            STEP_SAVED, 0, cursor_leb(body, opcode == DW_CFA_offset_extended_sf) * factor};
        break;
    case DW_CFA_GNU_negative_offset_extended:
        place = (struct saved_place){STEP_SAVED, 0, -cursor_uleb(body) * factor};
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        place = (struct saved_place){STEP_VALUE, 0,
                                     cursor_leb(body, opcode == DW_CFA_val_offset_sf) * factor};
        break;
    case DW_CFA_undefined:
        place = (struct saved_place){STEP_UNDEFINED};
        break;
    case DW_CFA_same_value:
        place = (struct saved_place){STEP_SAME};
        break;
    case DW_CFA_register:
        place = (struct saved_place){STEP_REGISTER, cursor_uleb(body)};
        break;
    case DW_CFA_expression:
        place = read_expression(body, STEP_SAVED_EXPRESSION);
        break;
    case DW_CFA_val_expression:
        place = read_expression(body, STEP_VALUE_EXPRESSION);
        break;
    case DW_CFA_restore_extended:
        restore_column(machine, column);
        return true;
    default:
        return false;
    }
    set_column(machine, column, place);
    return true;
}

/* False if the instruction does not define the CFA. */
static bool run_cfa_instruction(struct cfi_machine *machine, uint8_t opcode, struct cursor *body)
{
    struct saved_place *cfa = &machine->row.cfa;
    if (opcode == DW_CFA_def_cfa_expression) {
        /* Hand-written code returns from an expression to a register and counts on the offset. */
        uint64_t offset = cfa->offset;
        *cfa = read_expression(body, STEP_VALUE_EXPRESSION);
        cfa->offset = offset;
        return true;
    }
    bool sets_register = opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf ||
                         opcode == DW_CFA_def_cfa_register;
    if (sets_register)
        *cfa = (struct saved_place){STEP_REGISTER, cursor_uleb(body), cfa->offset};
    if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
        cfa->offset = cursor_uleb(body);
    else if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
        cfa->offset = cursor_sleb(body) * machine->cie->data_alignment;
    else
        return sets_register;
    return true;
}

static bool run_extended(struct cfi_machine *machine, uint8_t opcode, struct cfi_record *program)
{
    struct cursor *body = &program->body;
    switch (opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* signatures are stripped from every return address */
        return true;
    case DW_CFA_GNU_args_size:
        cursor_uleb(body);
        return true;
    case DW_CFA_set_loc:
        machine->location = cfi_read_pointer(program, machine->cie->pointer_encoding);
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        machine->location += cursor_unsigned(body, 1U << (opcode - DW_CFA_advance_loc1)) *
                             machine->cie->code_alignment;
        return true;
    case DW_CFA_remember_state:
        if (machine->depth == REMEMBERED_ROWS_MAX)
            return false;
        machine->remembered[machine->depth++] = machine->row;
        return true;
    case DW_CFA_restore_state:
        if (!machine->depth)
            return false;
        machine->row = machine->remembered[--machine->depth];
        return true;
    default:
        return run_cfa_instruction(machine, opcode, body) ||
               run_column_instruction(machine, opcode, body);
    }
}

static bool run(struct cfi_machine *machine, struct cfi_record program, uint64_t address)
{
    struct cursor *body = &program.body;
    while (body->left && machine->location <= address) {
        uint8_t opcode = cursor_byte(body);
        uint8_t operand = opcode & 0x3f;
        if (opcode >= DW_CFA_restore)
            restore_column(machine, operand);
        else if (opcode >= DW_CFA_offset)
            set_column(machine, operand,
                       (struct saved_place){STEP_SAVED, 0,
                                            cursor_uleb(body) * machine->cie->data_alignment});
        else if (opcode >= DW_CFA_advance_loc)
            machine->location += operand * machine->cie->code_alignment;
        else if (!run_extended(machine, opcode, &program))
            return false;
    }
    return !body->failed;
}

static bool pack_step(const struct saved_place *place, size_t column, struct rule_draft *rule,
                      struct unwind_step *step)
{
    *step = (struct unwind_step){(uint8_t)column, (uint8_t)place->kind, (uint16_t)place->source,
                                 (int32_t)place->offset};
    if (!place->expression)
        return (uint64_t)(int64_t)step->offset == place->offset && place->source < COLUMN_COUNT;
    if (place->source > sizeof rule->expressions - rule->head.expression_size)
        return false;
    step->offset = rule->head.expression_size;
    memcpy(rule->expressions + step->offset, place->expression, place->source);
    rule->head.expression_size += step->source;
    return true;
}

static enum rule_kind pack_row(const struct cfi_row *row, struct rule_draft *rule)
{
    if (row->columns[rule->head.return_column].kind == STEP_UNDEFINED)
        return RULE_ROOT;
    if (row->cfa.kind == STEP_SAME || !pack_step(&row->cfa, 0, rule, &rule->head.cfa))
        return RULE_NONE;
    for (size_t column = 0; column < COLUMN_COUNT; column++) {
        if (row->columns[column].kind == STEP_SAME)
            continue;
        struct unwind_step *step = &rule->steps[rule->head.step_count++];
        if (!pack_step(&row->columns[column], column, rule, step))
            step->kind = STEP_UNDEFINED;
    }
    return RULE_STEPS;
}

static bool run_both(struct cfi_machine *machine, const struct fde *fde, uint64_t address)
{
    if (!run(machine, machine->cie->program, address))
        return false;
    machine->initial = machine->row;
    return run(machine, fde->program, address);
}

void cfi_compile(const struct cie *cie, const struct fde *fde, uint64_t address,
                 struct rule_draft *rule)
{
    rule->head = (struct rule_head){
        .is_signal_frame = cie->is_signal_frame,
        .return_column = (uint8_t)cie->return_column,
    };
    struct cfi_machine machine = {.cie = cie, .location = fde->start};
    if (cie->return_column < COLUMN_COUNT && run_both(&machine, fde, address))
        rule->head.kind = (uint8_t)pack_row(&machine.row, rule);
}

bool cfi_compile_cfa(const struct cie *cie, const struct fde *fde, uint64_t address,
                     struct cfa *cfa)
{
    struct cfi_machine machine = {.cie = cie, .location = fde->start};
    if (!run_both(&machine, fde, address))
        return false;
    const struct saved_place *place = &machine.row.cfa;
    *cfa = (struct cfa){place->source, (int64_t)place->offset};
    if (!place->expression)
        return place->kind == STEP_REGISTER;
    struct cursor bytes = cursor_over(place->expression, place->source);
    cfa->base = (uint64_t)cursor_byte(&bytes) - DW_OP_breg0;
    cfa->offset = (int64_t)cursor_sleb(&bytes);
    cfa->is_saved = true;
    return cfa->base < 32 && cursor_byte(&bytes) == DW_OP_deref && !bytes.left;
}
