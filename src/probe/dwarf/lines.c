/* The line tables of a program's units, read as they are needed. */
#include "probe/dwarf/die.h"
#include "probe/dwarf/program.h"

struct unit_lines *program_line_table(struct probed_program *program, Dwarf_Die *die)
{
    static struct unit_lines none = {.has_rows = true};
    Dwarf_Die unit;
    uint64_t offset;
    if (!dwarf_diecu(die, &unit, NULL, NULL))
        return &none;
    const struct split_unit *split = program_split_unit(program, unit.cu);
    unit = split ? split->skeleton : unit;
    if (!die_number(&unit, DW_AT_stmt_list, &offset))
        return &none;
    struct unit_lines *lines = map_get(&program->lines, (uintptr_t)unit.addr);
    if (lines)
        return lines;
    lines = program_allocate(program, sizeof *lines);
    if (!program_remember(program, &program->lines, &unit, lines))
        return &none;
    bool is_own = dwarf_cu_getdwarf(unit.cu) == debug_image_dwarf(program->image);
    line_table_load(&lines->table, is_own ? program->image : program->alt_image, offset,
                    die_text(&unit, DW_AT_comp_dir));
    return lines;
}

static int compare_rows(const void *left_pointer, const void *right_pointer)
{
    const struct line_row *left = left_pointer, *right = right_pointer;
    if (left->address != right->address)
        return left->address < right->address ? -1 : 1;
    return (left->order > right->order) - (left->order < right->order);
}

const struct unit_lines *program_lines(struct probed_program *program, Dwarf_Die *die)
{
    struct unit_lines *lines = program_line_table(program, die);
    if (lines->has_rows)
        return lines;
    lines->has_rows = true;
    program->out_of_memory |= !line_table_rows(&lines->table, program->image, &lines->rows);
    if (lines->rows.count)
        qsort(lines->rows.items, lines->rows.count, sizeof *lines->rows.items, compare_rows);
    return lines;
}

size_t lines_first_from(const struct unit_lines *lines, uint64_t address)
{
    return COUNT_WHILE(lines->rows.count, i, lines->rows.items[i].address < address);
}

const char *program_file_of(struct probed_program *program, Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word index;
    Dwarf_Die unit;
    if (dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &index) ||
        !dwarf_cu_die(found.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL))
        return NULL;
    return line_table_path(&program_line_table(program, &unit)->table, index, &program->arena);
}
