/*
 * One unit's line number program, DWARF 2 to 5. libdw expands a program to a hundred bytes a row,
 * for good, and mixes the rows of discarded functions with real ones. This keeps a checkpoint every
 * few dozen rows and runs the program from there.
 */
#pragma once

#include "base/arena.h"
#include "binary/debug_image.h"
#include "binary/ranges.h"

struct line_row {
    uint64_t address;
    uint32_t file;
    uint32_t line;
    uint32_t column;
    uint32_t order; /* among the rows that line_table_rows gives */
    bool is_statement;
    bool ends_prologue;
};

struct line_checkpoint {
    struct line_row row;
    uint32_t offset; /* in the program, of what follows the row */
    uint32_t size;   /* of the program up to the next checkpoint */
};

struct line_file {
    const char *name;
    uint64_t directory;
};

/* Zero is an empty table. */
struct line_table {
    uint64_t program_offset;
    uint64_t program_size;
    bool default_is_statement;
    uint8_t instruction_length;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
    uint8_t operand_counts[UINT8_MAX];
    struct arena names;
    ARRAY(struct line_file) directories; /* the first is the compiler's */
    ARRAY(struct line_file) files;
    ARRAY(struct line_checkpoint) checkpoints;
    struct ranges index;
};

/* Damage leaves the table empty or short. `directory` is the unit's, or NULL. */
void line_table_load(struct line_table *table, struct debug_image *image, uint64_t offset,
                     const char *directory);
void line_table_deinit(struct line_table *table);
size_t line_table_memory(const struct line_table *table);

bool line_table_find(const struct line_table *table, struct debug_image *image, uint64_t address,
                     struct line_row *row);

typedef ARRAY(struct line_row) line_rows;

/* Appends the rows at which an instruction starts, in the program's order. False without memory. */
bool line_table_rows(const struct line_table *table, struct debug_image *image, line_rows *rows);

/* The path of a file, or NULL. */
const char *line_table_path(const struct line_table *table, uint64_t file, struct arena *arena);
