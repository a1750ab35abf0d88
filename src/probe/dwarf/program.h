/* A binary that is being probed: its code, symbols, call frame information and DWARF. */
#pragma once

#include "base/map.h"
#include "binary/cfi_table.h"
#include "binary/debug_image.h"
#include "binary/line_table.h"
#include "binary/split_dwarf.h"
#include "probe/binary_path.h"

struct program_symbol {
    const char *name; /* without its version */
    uint64_t address;
    uint64_t size;
    uint8_t type; /* STT_FUNC and so on */
    bool is_exported;
};

struct unit_lines {
    struct line_table table;
    line_rows rows; /* in order of address */
    bool has_rows;
};

/* A unit whose entries are in a .dwo file or a package. */
struct split_unit {
    struct debug_image *image;
    Dwarf_Die skeleton;
};

struct probed_program {
    struct found_binary binary;
    const char *name; /* as the spec has it */
    struct elf_file debug;
    struct debug_image *image; /* NULL without usable DWARF */
    struct debug_image *alt_image;
    const char *dwarf_problem; /* why DWARF that is there cannot be used, or NULL */
    ARRAY(Dwarf_Die) units;    /* those that can hold code */
    ARRAY(Dwarf_Die) type_units;
    ARRAY(Dwarf_Die) skeletons;
    struct map split_units;               /* by their Dwarf */
    struct ranges unit_ranges;            /* to indexes of `units` */
    ARRAY(struct program_symbol) symbols; /* in order of address */
    ARRAY(char *) string_tables;
    struct cfi_table eh_frame;
    struct cfi_table debug_frame;

    /* Made on demand, and kept under the address of their entry. */
    struct map lines;
    struct map types;
    struct map functions;
    struct map names;
    struct arena arena;
    bool out_of_memory; /* set by whatever had to go on without; checked once, at the end */
};

/* Deinit even after a failure. */
struct error *program_init(struct probed_program *program, const char *name,
                           const struct binary_search *search);
void program_deinit(struct probed_program *program);

/* What to do about code that has no debug information. */
const char *program_debug_hint(struct probed_program *program);

/* Both note a failure in `out_of_memory`, and then return NULL and false. */
void *program_allocate(struct probed_program *program, size_t size);
bool program_remember(struct probed_program *program, struct map *map, const Dwarf_Die *die,
                      void *value);

/* "" when there is no memory. */
const char *program_format(struct probed_program *program, const char *format, ...) PRINTF_LIKE(2);

static inline bool program_is_go(const struct probed_program *program)
{
    return elf_has(&program->binary.elf, SECTION_GO_BUILD_INFO);
}

/* NULL unless the unit is a split one. */
static inline const struct split_unit *program_split_unit(const struct probed_program *program,
                                                          Dwarf_CU *unit)
{
    return map_get(&program->split_units, (uintptr_t)dwarf_cu_getdwarf(unit));
}

bool program_has_code_at(const struct probed_program *program, uint64_t address);
bool program_read(const struct probed_program *program, uint64_t address, void *data, size_t size);
bool program_find_cfa(struct probed_program *program, uint64_t address, struct cfa *cfa);
bool program_find_unit(struct probed_program *program, uint64_t address, Dwarf_Die *unit);

/* resolve.c: probe_plan_resolve, for a program that is open already. */
struct error *resolve_in_program(struct probe_plan *plan, struct probed_program *program);

/* symbols.c */
bool program_load_symbols(struct probed_program *program);
const struct program_symbol *program_function_at(const struct probed_program *program,
                                                 uint64_t address);
const struct program_symbol *program_find_object(const struct probed_program *program,
                                                 const char *name);

static inline bool symbol_is_function(const struct program_symbol *symbol)
{
    return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

/* lines.c: those of the unit that holds the entry. Never NULL, but perhaps empty. */
struct unit_lines *program_line_table(struct probed_program *program, Dwarf_Die *die);
const struct unit_lines *program_lines(struct probed_program *program, Dwarf_Die *die);

/* The index of the first row at or after the address. */
size_t lines_first_from(const struct unit_lines *lines, uint64_t address);

/* The path that DW_AT_decl_file or DW_AT_call_file names, or NULL. */
const char *program_file_of(struct probed_program *program, Dwarf_Die *die, unsigned attribute);
