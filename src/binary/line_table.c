#include "binary/line_table.h"

#include <dwarf.h>

#include "base/stop.h"

enum {
    ROWS_PER_CHECKPOINT = 64,
    CHECKPOINTS_MAX = 1 << 18,
    FILES_MAX = 1 << 16,
    NAME_BYTES_MAX = 8 << 20,
};

/* The header while it is read. */
struct line_header {
    struct line_table *table;
    struct debug_image *image;
    struct cursor bytes;
    size_t offset_size;
};

static bool add_name(struct line_table *table, bool is_directory, const char *name,
                     uint64_t directory)
{
    name = name ? name : "";
    struct line_file entry = {arena_copy(&table->names, name, strnlen(name, PATH_MAX)), directory};
    if (!entry.name || table->names.total > NAME_BYTES_MAX ||
        table->files.count + table->directories.count > FILES_MAX)
        return false;
    return is_directory ? ARRAY_PUSH(&table->directories, entry) : ARRAY_PUSH(&table->files, entry);
}

/* Before DWARF 5, both lists count from 1. */
static bool read_old_lists(struct line_header *header, const char *unit_directory)
{
    struct line_table *table = header->table;
    bool going = add_name(table, true, unit_directory, 0) && add_name(table, false, NULL, 0);
    for (const char *name; going && *(name = cursor_string(&header->bytes));)
        going = add_name(table, true, name, 0);
    for (const char *name; going && *(name = cursor_string(&header->bytes));) {
        going = add_name(table, false, name, cursor_uleb(&header->bytes));
        cursor_uleb(&header->bytes); /* the time */
        cursor_uleb(&header->bytes); /* the size */
    }
    return going;
}

static void read_field(struct line_header *header, uint64_t form, const char **text,
                       uint64_t *number)
{
    static const uint8_t fixed_sizes[] = {[DW_FORM_data1] = 1,
                                          [DW_FORM_data2] = 2,
                                          [DW_FORM_data4] = 4,
                                          [DW_FORM_data8] = 8,
                                          [DW_FORM_data16] = 16};
    struct cursor *bytes = &header->bytes;
    if (form == DW_FORM_string) {
        *text = cursor_string(bytes);
    } else if (form == DW_FORM_line_strp || form == DW_FORM_strp) {
        struct cursor string = debug_image_read(
            header->image, form == DW_FORM_strp ? SECTION_DEBUG_STR : SECTION_DEBUG_LINE_STR,
            cursor_unsigned(bytes, header->offset_size), PATH_MAX);
        *text = cursor_string(&string);
    } else if (form == DW_FORM_udata) {
        *number = cursor_uleb(bytes);
    } else if (form == DW_FORM_block) {
        cursor_take(bytes, cursor_uleb(bytes));
    } else if (form < COUNT_OF(fixed_sizes) && fixed_sizes[form]) {
        *number = cursor_unsigned(bytes, fixed_sizes[form]);
    } else {
        bytes->failed = true;
    }
}

static bool read_list(struct line_header *header, bool is_directory)
{
    uint8_t field_count = cursor_byte(&header->bytes);
    struct cursor formats = header->bytes;
    for (size_t i = 0; i < (size_t)2 * field_count; i++)
        cursor_uleb(&header->bytes);
    for (uint64_t left = cursor_uleb(&header->bytes); left; left--) {
        struct cursor format = formats;
        struct line_file entry = {0};
        for (size_t i = 0; i < field_count; i++) {
            struct line_file field = {0};
            uint64_t content = cursor_uleb(&format);
            read_field(header, cursor_uleb(&format), &field.name, &field.directory);
            if (content == DW_LNCT_path)
                entry.name = field.name;
            else if (content == DW_LNCT_directory_index)
                entry.directory = field.directory;
        }
        if (header->bytes.failed ||
            !add_name(header->table, is_directory, entry.name, entry.directory))
            return false;
    }
    return true;
}

/* Leaves `unit` at the program. */
static bool read_header(struct line_header *header, struct cursor *unit, const char *directory)
{
    struct line_table *table = header->table;
    uint64_t version = cursor_unsigned(unit, 2);
    if (version < 2 || version > 5)
        return false;
    cursor_take(unit, version == 5 ? 2 : 0); /* the sizes of an address and a segment selector */
    header->bytes = cursor_take(unit, cursor_unsigned(unit, header->offset_size));
    struct cursor *bytes = &header->bytes;
    table->instruction_length = cursor_byte(bytes);
    cursor_take(bytes, version >= 4); /* operations an instruction */
    table->default_is_statement = cursor_byte(bytes);
    table->line_base = (int8_t)cursor_byte(bytes);
    table->line_range = cursor_byte(bytes);
    table->opcode_base = cursor_byte(bytes);
    for (size_t opcode = 1; opcode < table->opcode_base; opcode++)
        table->operand_counts[opcode] = cursor_byte(bytes);
    bool has_lists = version == 5 ? read_list(header, true) && read_list(header, false)
                                  : read_old_lists(header, directory);
    return has_lists && !bytes->failed && table->line_range;
}

enum line_event {
    LINE_NOTHING,
    LINE_ROW,
    LINE_END_OF_SEQUENCE
};

static enum line_event run_extended(struct cursor *program, struct line_row *row)
{
    struct cursor operands = cursor_take(program, cursor_uleb(program));
    uint8_t opcode = cursor_byte(&operands);
    if (opcode == DW_LNE_set_address)
        row->address = cursor_unsigned(&operands, operands.left);
    return opcode == DW_LNE_end_sequence ? LINE_END_OF_SEQUENCE : LINE_NOTHING;
}

static enum line_event run_instruction(const struct line_table *table, struct cursor *program,
                                       struct line_row *row)
{
    unsigned opcode = cursor_byte(program);
    if (opcode >= table->opcode_base) {
        opcode -= table->opcode_base;
        row->address += (uint64_t)(opcode / table->line_range) * table->instruction_length;
        row->line += (uint32_t)table->line_base + opcode % table->line_range;
        return LINE_ROW;
    }
    switch (opcode) {
    case 0:
        return run_extended(program, row);
    case DW_LNS_copy:
        return LINE_ROW;
    case DW_LNS_advance_pc:
        row->address += cursor_uleb(program) * table->instruction_length;
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)cursor_sleb(program);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)cursor_uleb(program);
        break;
    case DW_LNS_set_column:
        row->column = (uint32_t)cursor_uleb(program);
        break;
    case DW_LNS_negate_stmt:
        row->is_statement = !row->is_statement;
        break;
    case DW_LNS_set_prologue_end:
        row->ends_prologue = true;
        break;
    case DW_LNS_const_add_pc:
        row->address += (uint64_t)((UINT8_MAX - table->opcode_base) / table->line_range) *
                        table->instruction_length;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_unsigned(program, 2);
        break;
    default:
        for (size_t i = 0; i < table->operand_counts[opcode]; i++)
            cursor_uleb(program);
    }
    return LINE_NOTHING;
}

static bool add_checkpoint(struct line_table *table, struct line_checkpoint checkpoint,
                           uint64_t end_address, uint32_t end_offset)
{
    checkpoint.size = end_offset - checkpoint.offset;
    return table->checkpoints.count < CHECKPOINTS_MAX &&
           ARRAY_PUSH(&table->checkpoints, checkpoint) &&
           ranges_add(&table->index, checkpoint.row.address, end_address - checkpoint.row.address,
                      table->checkpoints.count - 1);
}

/* The linker puts a discarded function at 0, whence it would overlap real ones. */
static bool is_discarded(const struct line_row *first)
{
    return first->address == 0 || first->address >= UINT64_MAX - 1;
}

static void index_program(struct line_table *table, struct cursor program)
{
    static const struct line_row first_row = {.file = 1, .line = 1};
    const uint8_t *start = program.next;
    struct line_row row = first_row;
    struct line_checkpoint checkpoint = {0};
    bool discarded = false;
    for (size_t rows = 0; program.left;) {
        enum line_event event = run_instruction(table, &program, &row);
        if (event == LINE_NOTHING)
            continue;
        if (!rows)
            discarded = is_discarded(&row);
        if (rows % ROWS_PER_CHECKPOINT == 0 || event == LINE_END_OF_SEQUENCE) {
            uint32_t offset = (uint32_t)(program.next - start);
            if (stop_is_overdue() ||
                (rows && !discarded && !add_checkpoint(table, checkpoint, row.address, offset)))
                return;
            checkpoint = (struct line_checkpoint){row, offset};
        }
        rows++;
        if (event == LINE_END_OF_SEQUENCE) {
            rows = 0;
            row = first_row;
        }
    }
}

void line_table_load(struct line_table *table, struct debug_image *image, uint64_t offset,
                     const char *directory)
{
    struct line_header header = {table, image};
    struct cursor head = debug_image_read(image, SECTION_DEBUG_LINE, offset, 12);
    uint64_t length = cursor_unit_length(&head, &header.offset_size);
    offset += header.offset_size == 8 ? 12 : 4;
    struct cursor unit =
        debug_image_read(image, SECTION_DEBUG_LINE, offset, MIN(length, UINT32_MAX));
    const uint8_t *start = unit.next;
    if (head.failed || !read_header(&header, &unit, directory))
        return;
    table->program_offset = offset + (uint64_t)(unit.next - start);
    table->program_size = unit.left;
    index_program(table, unit);
    ranges_sort(&table->index);
}

void line_table_deinit(struct line_table *table)
{
    arena_deinit(&table->names);
    free(table->directories.items);
    free(table->files.items);
    free(table->checkpoints.items);
    ranges_deinit(&table->index);
}

size_t line_table_memory(const struct line_table *table)
{
    return table->names.total + ranges_memory(&table->index) +
           (table->directories.capacity + table->files.capacity) * sizeof(struct line_file) +
           table->checkpoints.capacity * sizeof(struct line_checkpoint);
}

bool line_table_find(const struct line_table *table, struct debug_image *image, uint64_t address,
                     struct line_row *row)
{
    const struct range *range = ranges_find(&table->index, address);
    if (!range)
        return false;
    const struct line_checkpoint *checkpoint = &table->checkpoints.items[range->value];
    struct cursor program = debug_image_read(
        image, SECTION_DEBUG_LINE, table->program_offset + checkpoint->offset, checkpoint->size);
    struct line_row next = *row = checkpoint->row;
    while (program.left) {
        if (run_instruction(table, &program, &next) == LINE_NOTHING)
            continue;
        if (next.address > address)
            return true;
        *row = next;
    }
    return false;
}

bool line_table_rows(const struct line_table *table, struct debug_image *image, line_rows *rows)
{
    const struct line_row first_row = {0, 1, 1, .is_statement = table->default_is_statement};
    struct cursor program =
        debug_image_read(image, SECTION_DEBUG_LINE, table->program_offset, table->program_size);
    struct line_row row = first_row;
    size_t sequence = rows->count;
    while (program.left) {
        enum line_event event = run_instruction(table, &program, &row);
        if (event == LINE_ROW) {
            row.order = (uint32_t)rows->count;
            if (!ARRAY_PUSH(rows, row))
                return false;
            row.ends_prologue = false;
        } else if (event == LINE_END_OF_SEQUENCE) {
            if (rows->count > sequence && is_discarded(&rows->items[sequence]))
                rows->count = sequence;
            while (rows->count > sequence && rows->items[rows->count - 1].address >= row.address)
                rows->count--;
            sequence = rows->count;
            row = first_row;
        }
    }
    return true;
}

const char *line_table_path(const struct line_table *table, uint64_t file, struct arena *arena)
{
    if (file >= table->files.count || !*table->files.items[file].name)
        return NULL;
    const struct line_file *entry = &table->files.items[file];
    const char *base = "", *directory = "";
    if (*entry->name != '/' && entry->directory < table->directories.count) {
        directory = table->directories.items[entry->directory].name;
        if (entry->directory && *directory != '/')
            base = table->directories.items[0].name;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s%s%s", base, *base ? "/" : "", directory,
             *directory ? "/" : "", entry->name);
    return arena_copy_text(arena, path);
}
