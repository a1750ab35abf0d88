/* Where registers, frames, globals and thread-local variables are, and when that cannot be known.
 */
#include "binary/dynamic.h"
#include "probe/dwarf/die.h"
#include "probe/dwarf/location.h"

const char reason_no_frame[] = "the function has no frame there to hold it";

static const char reason_no_cfa[] = "the binary does not say where the function's frame is";

static enum machine machine_of(const struct code_point *point)
{
    return point->program->binary.machine;
}

static void push_cfa(const struct cfa *cfa, int64_t offset, struct operation_list *list)
{
    EMIT(list, OP_REGISTER, .value = (int64_t)cfa->base);
    EMIT(list, OP_OFFSET, .value = cfa->offset);
    if (cfa->is_saved)
        EMIT(list, OP_LOAD, 8);
    EMIT(list, OP_OFFSET, .value = offset);
}

bool push_entry_stack(const struct code_point *point, struct operation_list *list)
{
    struct cfa cfa;
    if (!point->function || point->function->may_loop_to_entry ||
        !program_find_cfa(point->program, point->address, &cfa))
        return false;
    push_cfa(&cfa, machine_of(point) == MACHINE_X86_64 ? -8 : 0, list);
    return true;
}

const char *translate_cfa(struct dwarf_translation *translation)
{
    struct cfa cfa;
    if (!program_find_cfa(translation->point->program, translation->point->address, &cfa))
        return reason_no_cfa;
    push_cfa(&cfa, 0, &translation->list);
    return NULL;
}

static bool passes_arguments(enum machine machine, uint64_t number)
{
    if (machine == MACHINE_ARM64)
        return number <= 8;
    return number == 1 || number == 2 || number == 4 || number == 5 || number == 8 || number == 9;
}

/* Whether the frame is as the function's body has it, or that cannot be told. */
static bool has_usual_frame(const struct code_point *point)
{
    struct cfa cfa;
    return !point->function->has_frame || !program_find_cfa(point->program, point->address, &cfa) ||
           cfa_equal(&cfa, &point->function->frame);
}

/* A location that is given for a whole function does not yet hold in its prologue. */
static bool is_too_early(const struct dwarf_translation *translation)
{
    const struct code_point *point = translation->point;
    return !translation->is_listed && point->function && point->address >= point->function->entry &&
           point->address < MAX(point->function->body, point->function->entry + 1);
}

const char *translate_register(struct dwarf_translation *translation, uint64_t number,
                               uint32_t offset)
{
    const struct code_point *point = translation->point;
    enum machine machine = machine_of(point);
    uint64_t vector = number - (machine == MACHINE_X86_64 ? 17 : 64);
    if (vector < (machine == MACHINE_X86_64 ? 16 : 32)) {
        EMIT(&translation->list, OP_VECTOR, .offset = offset, .value = (int64_t)vector);
        return NULL;
    }
    if (number > UINT8_MAX || !register_name(machine, (unsigned)number) || offset)
        return "it is in a register that the kernel does not give to BPF";
    if (is_too_early(translation) && !passes_arguments(machine, number))
        return reason_no_frame;
    if (!translation->is_listed && point->function && !point->function->is_gcc &&
        number == stack_register(machine) && !has_usual_frame(point))
        return reason_no_frame;
    EMIT(&translation->list, OP_REGISTER, .value = (int64_t)number);
    return NULL;
}

/* gcc's way. What lies above the CFA is the caller's, and is there from the start. */
static const char *offset_from_cfa(struct dwarf_translation *translation, int64_t offset)
{
    const struct code_point *point = translation->point;
    struct cfa cfa;
    if (!program_find_cfa(point->program, point->address, &cfa))
        return reason_no_cfa;
    bool is_below_stack = cfa.base == stack_register(machine_of(point)) && !cfa.is_saved &&
                          offset < -cfa.offset && !has_usual_frame(point);
    /* Whatever a list says, no instruction has filled a slot before the first. */
    bool is_unfilled = point_is_first_instruction(point) && !point->function->may_loop_to_entry;
    if (offset < 0 &&
        (is_unfilled || (!translation->is_listed && (is_too_early(translation) || is_below_stack))))
        return reason_no_frame;
    push_cfa(&cfa, offset, &translation->list);
    return NULL;
}

/* LLVM's way: the register has the value that the offset assumes only in the function's body. */
static const char *offset_from_register(struct dwarf_translation *translation, uint64_t number,
                                        int64_t offset)
{
    const struct code_point *point = translation->point;
    const struct dwarf_function *function = point->function;
    int64_t from_cfa = (int64_t)((uint64_t)offset - (uint64_t)function->frame.offset);
    if (function->has_frame && function->frame_is_certain && function->frame.base == number &&
        !function->frame.is_saved && from_cfa >= 0)
        return offset_from_cfa(translation, from_cfa);
    if (is_too_early(translation) || !has_usual_frame(point))
        return reason_no_frame;
    const char *reason = translate_register(translation, number, 0);
    EMIT(&translation->list, OP_OFFSET, .value = offset);
    return reason;
}

const char *translate_frame_offset(struct dwarf_translation *translation, int64_t offset)
{
    const struct code_point *point = translation->point;
    if (!point->function)
        return reason_no_cfa;
    Dwarf_Die die = point->function->die;
    Dwarf_Attribute attribute;
    Dwarf_Op *base;
    size_t count;
    uint64_t number;
    if (!die_location(&die, DW_AT_frame_base, &attribute) ||
        dwarf_getlocation_addr(&attribute, point->address, &base, &count, 1) != 1)
        return reason_no_cfa;
    /* Newer clang says so where the stack pointer moves within a function. */
    if (count == 3 && base[0].atom == DW_OP_call_frame_cfa && base[1].atom == DW_OP_consts &&
        base[2].atom == DW_OP_plus)
        return offset_from_cfa(translation, (int64_t)(base[1].number + (uint64_t)offset));
    if (count != 1)
        return reason_no_cfa;
    if (base->atom == DW_OP_call_frame_cfa)
        return offset_from_cfa(translation, offset);
    if (operation_names_register(base, &number))
        return offset_from_register(translation, number, offset);
    if (base->atom < DW_OP_breg0 || base->atom > DW_OP_breg31)
        return reason_no_cfa;
    const char *reason = translate_register(translation, base->atom - DW_OP_breg0, 0);
    EMIT(&translation->list, OP_OFFSET, .value = (int64_t)(base->number + (uint64_t)offset));
    return reason;
}

const char *translate_entry_value(struct dwarf_translation *translation, const Dwarf_Op *operation)
{
    const struct code_point *point = translation->point;
    Dwarf_Attribute attribute;
    Dwarf_Op *inner;
    size_t count;
    uint64_t number;
    struct operation_list unused = {0};
    if (dwarf_getlocation_attr(translation->attribute, operation, &attribute) ||
        dwarf_getlocation(&attribute, &inner, &count) || count != 1 ||
        !operation_names_register(inner, &number) || !passes_arguments(machine_of(point), number))
        return reason_optimised_out;
    if (point_is_first_instruction(point) && !point->function->may_loop_to_entry)
        EMIT(&translation->list, OP_REGISTER, .value = (int64_t)number);
    else if (push_entry_stack(point, &unused))
        EMIT(&translation->list, OP_ENTRY_REGISTER, .value = (int64_t)number);
    else
        return reason_optimised_out;
    return NULL;
}

void push_global_address(struct probed_program *program, uint64_t address,
                         struct operation_list *list)
{
    const struct elf_file *elf = &program->binary.elf;
    uint64_t start;
    uint64_t word = program_has_code_at(program, address) || elf_is_program(elf)
                        ? 0
                        : elf_find_relocated_word(elf, address, false, &start);
    EMIT(list, OP_ADDRESS, .value = (int64_t)(word ? word : address));
    if (word) {
        EMIT(list, OP_LOAD, 8);
        EMIT(list, OP_OFFSET, .value = (int64_t)(address - start));
    }
}

/* A linker gives a thread-local variable that it discards the offset 0, which may be another's. */
static bool was_discarded(const struct probed_program *program, const char *name, uint64_t offset)
{
    if (offset || !program->binary.elf.layout.tls_size)
        return offset >= program->binary.elf.layout.tls_size;
    bool is_anothers = false;
    for (size_t i = 0; i < program->symbols.count && !program->symbols.items[i].address; i++) {
        const struct program_symbol *symbol = &program->symbols.items[i];
        if (symbol->type == STT_TLS && name && strstr(symbol->name, name))
            return false;
        is_anothers |= symbol->type == STT_TLS;
    }
    return is_anothers;
}

/* A program's own block lies next to the thread pointer. A library's is where the loader put it. */
const char *translate_thread_local(struct dwarf_translation *translation)
{
    struct operation_list *list = &translation->list;
    const struct elf_file *elf = &translation->point->program->binary.elf;
    if (list->count != 1 || list->items[0].code != OP_CONSTANT ||
        was_discarded(translation->point->program, translation->name,
                      (uint64_t)list->items[0].value))
        return reason_optimised_out;
    uint64_t alignment = MAX(elf->layout.tls_alignment, UINT64_C(1)), start, word;
    if (elf_is_program(elf)) {
        uint64_t block = machine_of(translation->point) == MACHINE_X86_64
                             ? -ALIGN_UP(elf->layout.tls_size, alignment)
                             : ALIGN_UP(16, alignment);
        EMIT(list, OP_OFFSET, .value = (int64_t)block);
    } else if ((word =
                    elf_find_relocated_word(elf, (uint64_t)list->items[0].value, true, &start))) {
        EMIT(list, OP_OFFSET, .value = (int64_t)-start);
        EMIT(list, OP_ADDRESS, .value = (int64_t)word);
        EMIT(list, OP_LOAD, 8);
        EMIT(list, OP_ADD);
    } else {
        return "it is in thread-local storage that the loader allocates on demand";
    }
    EMIT(list, OP_THREAD_POINTER);
    EMIT(list, OP_ADD);
    return NULL;
}
