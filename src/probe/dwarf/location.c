/*
 * DWARF says where a variable is with an expression, or with a list of them for ranges of
 * addresses, and may cut the variable into pieces that lie in different places. This picks the
 * expression that holds at a point, and translates each piece into operations that a probe can run.
 */
#include "probe/dwarf/location.h"

#include "probe/dwarf/die.h"
#include "probe/dwarf/types.h"
#include "probe/object.h"

enum {
    POINTERS_MAX = 4, /* implicit pointers to implicit pointers */
    PIECES_MAX = 256,
};

struct variable_locator {
    const struct code_point *point;
    unsigned depth;
    const char *name;
    bool failed; /* for want of memory */
    ARRAY(struct piece) pieces;
};

static struct variable *locate_within(const struct code_point *point, Dwarf_Die *die,
                                      unsigned depth);

static void add_piece(struct variable_locator *locator, struct piece piece)
{
    if (locator->pieces.count < PIECES_MAX)
        locator->failed |=
            !operations_copy(piece.operations, locator->point->arena, &piece.operations) ||
            !ARRAY_PUSH(&locator->pieces, piece);
}

static void add_constant(struct variable_locator *locator, uint64_t value, uint64_t bits)
{
    struct operation constant = {OP_CONSTANT, .value = (int64_t)value};
    add_piece(locator, (struct piece){PIECE_VALUE, bits, {&constant, 1}});
}

static void add_bytes(struct variable_locator *locator, const uint8_t *bytes, uint64_t size,
                      uint64_t bits)
{
    uint64_t done = 0;
    while (done < MIN(bits, size * 8)) {
        uint64_t word = 0, step = MIN(MIN(bits, size * 8) - done, UINT64_C(64));
        memcpy(&word, bytes + done / 8, (step + 7) / 8);
        add_constant(locator, word, step);
        done += step;
    }
    if (done < bits)
        add_piece(locator, (struct piece){PIECE_MISSING, bits - done});
}

static void add_pointer(struct variable_locator *locator, Dwarf_Attribute *attribute,
                        const Dwarf_Op *operation, uint64_t bits)
{
    struct piece piece = {PIECE_MISSING, bits, .target_offset = (int64_t)operation->number2};
    Dwarf_Die target;
    if (locator->depth < POINTERS_MAX && !dwarf_getlocation_die(attribute, operation, &target)) {
        piece.kind = PIECE_POINTER;
        piece.target = locate_within(locator->point, &target, locator->depth + 1);
        locator->failed |= !piece.target;
    }
    add_piece(locator, piece);
}

/* One piece of a description: its operations, its size, and how many bits in it begins. */
struct location_part {
    Dwarf_Attribute *attribute;
    bool is_listed;
    const Dwarf_Op *operations;
    size_t count;
    uint64_t bits;
    uint64_t skipped;
    bool is_whole;
};

static void add_translated(struct variable_locator *locator, struct dwarf_translation *translation,
                           enum piece_kind kind, struct location_part part, const char *reason)
{
    struct operation_list *list = &translation->list;
    if (!reason && (!list->depth || (part.skipped && (kind == PIECE_MEMORY || part.skipped >= 64))))
        reason = reason_optimised_out;
    while (!reason && !list->overflowed && list->depth > 1) {
        EMIT(list, OP_SWAP);
        EMIT(list, OP_DROP);
    }
    if (part.skipped) {
        EMIT(list, OP_CONSTANT, .value = (int64_t)part.skipped);
        EMIT(list, OP_SHIFT_RIGHT);
    }
    if (!reason && list->overflowed)
        reason = reason_too_involved;
    uint64_t bits = part.is_whole && (reason || kind == PIECE_MEMORY) ? 0 : part.bits;
    add_piece(locator, reason ? (struct piece){PIECE_MISSING, bits, .reason = reason}
                              : (struct piece){kind, bits, operation_list_view(list)});
}

static void add_register(struct variable_locator *locator, struct location_part part,
                         uint64_t number)
{
    part.is_whole = false;
    for (uint64_t done = 0, bits = part.bits; done < bits; done += part.bits) {
        struct dwarf_translation translation = {locator->point, part.attribute, part.is_listed,
                                                locator->name};
        part.bits = done < 128 ? MIN(bits - done, UINT64_C(64)) : bits - done;
        const char *reason = done >= 128 || part.skipped + part.bits > 64
                                 ? reason_optimised_out
                                 : translate_register(&translation, number, (uint32_t)done / 8);
        add_translated(locator, &translation, PIECE_VALUE, part, reason);
    }
}

static void add_part(struct variable_locator *locator, struct location_part part)
{
    const Dwarf_Op *first = part.operations;
    uint64_t number;
    Dwarf_Block block;
    bool is_single = part.count == 1;
    if (is_single && operation_names_register(first, &number)) {
        add_register(locator, part, number);
    } else if (is_single && first->atom == DW_OP_implicit_value && !part.skipped &&
               !dwarf_getlocation_implicit_value(part.attribute, first, &block)) {
        add_bytes(locator, block.data, block.length, part.bits);
    } else if (is_single && (first->atom == DW_OP_implicit_pointer ||
                             first->atom == DW_OP_GNU_implicit_pointer)) {
        add_pointer(locator, part.attribute, first, part.bits);
    } else {
        struct dwarf_translation translation = {locator->point, part.attribute, part.is_listed,
                                                locator->name};
        bool is_value = part.count && first[part.count - 1].atom == DW_OP_stack_value;
        const char *reason = NULL;
        for (size_t i = 0; !reason && i < part.count - is_value; i++)
            reason = translate(&translation, &first[i]);
        add_translated(locator, &translation, is_value ? PIECE_VALUE : PIECE_MEMORY, part, reason);
    }
}

static void add_description(struct variable_locator *locator, struct location_part whole)
{
    struct location_part part = whole;
    const Dwarf_Op *end = whole.operations + whole.count;
    for (const Dwarf_Op *next = whole.operations; next < end; next++) {
        if (next->atom != DW_OP_piece && next->atom != DW_OP_bit_piece)
            continue;
        part.count = (size_t)(next - part.operations);
        part.bits = next->atom == DW_OP_piece ? next->number * 8 : next->number;
        part.skipped = next->atom == DW_OP_piece ? 0 : next->number2;
        part.is_whole = false;
        if (part.bits)
            add_part(locator, part);
        part.operations = next + 1;
    }
    if (part.is_whole)
        add_part(locator, whole);
}

/* gcc numbers the statements that share an address, and gives two numbers for each list entry. */
static struct cursor read_views(const struct code_point *point, Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Half version;
    Dwarf_Die unit;
    uint8_t offset_size;
    uint64_t offset = UINT64_MAX;
    const struct split_unit *split = program_split_unit(point->program, die->cu);
    /* BOLT writes the lists anew, and leaves the attribute to point at whatever is there. */
    if (!elf_has(&point->program->binary.elf, SECTION_BOLT_INFO) &&
        dwarf_attr(die, DW_AT_GNU_locviews, &attribute) && attribute.form == DW_FORM_sec_offset &&
        dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, &offset_size, NULL, NULL)) {
        struct cursor bytes = cursor_over(attribute.valp, offset_size);
        offset = cursor_unsigned(&bytes, offset_size);
        return debug_image_read(split ? split->image : point->program->image,
                                version < 5 ? SECTION_DEBUG_LOC : SECTION_DEBUG_LOCLISTS, offset,
                                UINT64_MAX);
    }
    return cursor_over("", 0);
}

/*
 * A function may change an argument before its first instruction, and the entry that covers the
 * address then has the new value. The one that was passed has an empty range before it, or none.
 */
static bool choose_at_entry(const struct code_point *point, Dwarf_Die *die,
                            struct location_part *part)
{
    struct cursor views = read_views(point, die);
    Dwarf_Addr base, start, end, address = point->address;
    Dwarf_Op *operations;
    for (ptrdiff_t position = 0;
         (position = dwarf_getlocations(part->attribute, position, &base, &start, &end, &operations,
                                        &part->count)) > 0;) {
        uint64_t start_view = cursor_uleb(&views), end_view = cursor_uleb(&views);
        if (start == address && !views.failed && start_view > point->view &&
            (point->view || point_is_first_instruction(point)))
            continue;
        bool reaches =
            end > address ||
            (end == address && (views.failed ? start == address : end_view > point->view));
        part->operations = operations;
        /* What ends here need not hold when a loop comes round. */
        if (start <= address && reaches)
            return end > address || !point->may_repeat;
    }
    return false;
}

/* LLVM starts an argument's list at the function's entry, so that much needs no addresses. */
static void add_without_addresses(struct variable_locator *locator, Dwarf_Die *die,
                                  struct location_part part)
{
    Dwarf_Addr base, start, end;
    Dwarf_Op *operations;
    if (point_is_first_instruction(locator->point) && !locator->point->function->is_gcc &&
        dwarf_tag(die) == DW_TAG_formal_parameter &&
        dwarf_getlocations(part.attribute, 0, &base, &start, &end, &operations, &part.count) > 0 &&
        start <= 1 && part.count) {
        part.operations = operations;
        add_description(locator, part);
    } else {
        add_piece(
            locator,
            (struct piece){
                PIECE_MISSING,
                .reason = "the linker folded the function into another, and lost where this is"});
    }
}

static void add_location(struct variable_locator *locator, Dwarf_Die *die,
                         Dwarf_Attribute *attribute, uint64_t bits)
{
    const struct code_point *point = locator->point;
    Dwarf_Block block;
    Dwarf_Op *operations;
    struct location_part part = {attribute, dwarf_formblock(attribute, &block) != 0, .bits = bits,
                                 .is_whole = true};
    if (part.is_listed && point->function && point->function->lacks_addresses) {
        add_without_addresses(locator, die, part);
    } else if (part.is_listed && point->is_entry) {
        if (choose_at_entry(point, die, &part) && part.count)
            add_description(locator, part);
    } else if (dwarf_getlocation_addr(attribute, point->address, &operations, &part.count, 1) ==
                   1 &&
               part.count) {
        part.operations = operations;
        add_description(locator, part);
    }
}

static void add_constant_value(struct variable_locator *locator, Dwarf_Attribute *attribute,
                               uint64_t bits)
{
    Dwarf_Block block;
    uint64_t number;
    const char *text = dwarf_formstring(attribute);
    if (text) {
        add_bytes(locator, (const uint8_t *)text, strlen(text) + 1, bits);
    } else if (!dwarf_formblock(attribute, &block)) {
        add_bytes(locator, block.data, block.length, bits);
    } else if (!dwarf_formudata(attribute, &number)) {
        bool is_signed =
            attribute->form == DW_FORM_sdata || attribute->form == DW_FORM_implicit_const;
        add_constant(locator, number, 64);
        add_constant(locator, is_signed && (int64_t)number < 0 ? UINT64_MAX : 0, 64);
    }
}

bool is_static_variable(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_tag(die) != DW_TAG_variable ||
        dwarf_getlocation(dwarf_attr_integrate(die, DW_AT_location, &attribute), &operations,
                          &count) ||
        !count)
        return false;
    uint8_t last = operations[count - 1].atom;
    return last == DW_OP_addr || last == DW_OP_addrx || last == DW_OP_GNU_addr_index ||
           last == DW_OP_form_tls_address || last == DW_OP_GNU_push_tls_address;
}

static struct variable *locate_within(const struct code_point *point, Dwarf_Die *die,
                                      unsigned depth)
{
    struct variable variable = {dwarf_diename(die), type_of(point->program, die)};
    struct variable_locator locator = {point, depth, variable.name};
    Dwarf_Attribute attribute;
    ctype_complete(variable.type);
    /* The target of an implicit pointer may have no type. */
    uint64_t bits = variable.type->size ? variable.type->size * 8 : PIECES_MAX * 64;
    if (die_location(die, DW_AT_location, &attribute) ||
        (is_static_variable(die) && dwarf_attr_integrate(die, DW_AT_location, &attribute)))
        add_location(&locator, die, &attribute, bits);
    else if (dwarf_attr_integrate(die, DW_AT_const_value, &attribute))
        add_constant_value(&locator, &attribute, bits);
    AUTO_FREE struct piece *pieces = locator.pieces.items;
    variable.piece_count = locator.pieces.count;
    if (pieces)
        variable.pieces = arena_copy(point->arena, pieces, variable.piece_count * sizeof *pieces);
    if (locator.failed || (pieces && !variable.pieces))
        return NULL;
    return arena_copy(point->arena, &variable, sizeof variable);
}

struct variable *locate(const struct code_point *point, Dwarf_Die *die)
{
    return locate_within(point, die, 0);
}
