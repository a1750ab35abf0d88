/* At which lines a variable can be read. */
#include "probe/dwarf/variables.h"

enum {
    RANGES_SHOWN_MAX = 8,
    ROWS_MAX = 1 << 14,
};

typedef ARRAY(struct line_row) row_list;

static int compare_lines(const void *left_pointer, const void *right_pointer)
{
    const struct line_row *left = left_pointer, *right = right_pointer;
    return (left->line > right->line) - (left->line < right->line);
}

/* Rows of other files, or from before the function's start, are those of what it inlined. */
static bool collect_rows(struct place_scope *scope, row_list *rows)
{
    struct probed_program *program = scope->point.program;
    Dwarf_Die *holder = &scope->place->scopes[0], function = scope->place->function->die;
    const struct unit_lines *lines = program_lines(program, &function);
    const char *file = program_file_of(program, holder, DW_AT_decl_file);
    uint64_t first_line = die_number_or_zero(holder, DW_AT_decl_line);
    for (struct die_range range = {0}; file && die_next_range(holder, &range);) {
        for (size_t i = lines_first_from(lines, range.start);
             i < lines->rows.count && lines->rows.items[i].address < range.end; i++) {
            const struct line_row *row = &lines->rows.items[i];
            if (row->is_statement && row->line >= first_line && rows->count < ROWS_MAX &&
                row->file < lines->table.files.count &&
                !strcmp(basename(lines->table.files.items[row->file].name), basename(file)) &&
                !ARRAY_PUSH(rows, *row))
                return false;
        }
    }
    return true;
}

static bool is_readable_at(struct place_scope *scope, struct local_variable *local,
                           uint64_t address)
{
    const struct dwarf_function *function = scope->place->function;
    if (address == function->entry)
        address = function->body;
    struct code_point point = {scope->point.program, function, address, .arena = &scope->arena};
    if (!die_holds(&local->block, address))
        return false;
    bool some = false;
    const struct variable *variable = locate(&point, &local->die);
    if (variable)
        variable_lacks(variable, &some);
    return some;
}

static void write_range(struct buffer *text, size_t *count, uint32_t first, uint32_t last)
{
    if (!first || ++*count > RANGES_SHOWN_MAX + 1)
        return;
    buffer_append_text(text, *count > 1 ? ", " : "");
    if (*count > RANGES_SHOWN_MAX)
        buffer_append_text(text, "...");
    else
        buffer_printf(text, first == last ? "%u" : "%u-%u", first, last);
}

const char *lines_with_variable(struct place_scope *scope, struct local_variable *local)
{
    row_list rows = {0};
    scope->point.program->out_of_memory |= !collect_rows(scope, &rows);
    AUTO_FREE struct line_row *items = rows.items;
    if (!rows.count)
        return NULL;
    qsort(items, rows.count, sizeof *items, compare_lines);
    AUTO_BUFFER struct buffer text = {0};
    size_t ranges = 0;
    uint32_t first = 0, last = 0;
    for (size_t i = 0; i < rows.count;) {
        const struct line_row *best = &items[i];
        for (; i < rows.count && items[i].line == best->line; i++)
            best = row_starts_earlier(scope->place->function, &items[i], best) ? &items[i] : best;
        if (is_readable_at(scope, local, best->address) &&
            !is_unassigned_at(scope, local, best->line)) {
            first = first ? first : best->line;
            last = best->line;
        } else {
            write_range(&text, &ranges, first, last);
            first = 0;
        }
    }
    write_range(&text, &ranges, first, last);
    if (!ranges)
        return NULL;
    const char *list = buffer_text(&text);
    return program_format(scope->point.program, "line%s %s", strpbrk(list, ",-") ? "s" : "", list);
}
