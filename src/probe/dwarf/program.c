#include "probe/dwarf/program.h"

#include <errno.h>
#include <stdarg.h>

#include "base/stop.h"
#include "binary/debug_file.h"
#include "binary/debuginfod.h"
#include "probe/dwarf/die.h"

#define DWARF_BYTES_MAX (UINT64_C(8) << 30)

static const struct elf_file *dwarf_file(const struct probed_program *program)
{
    return elf_has(&program->debug, SECTION_DEBUG_INFO) ? &program->debug : &program->binary.elf;
}

static void find_debug_file(struct probed_program *program, struct debuginfod *debuginfod,
                            char *path)
{
    const struct elf_file *code = &program->binary.elf;
    const struct build_id *id = &code->layout.build_id;
    struct module module = {program->binary.path, MODULE_ELF, id->size};
    memcpy(module.build_id, id->bytes, id->size);
    struct debug_link link;
    if (elf_read_debug_link(code, &link)) {
        module.debug_link = link.name;
        module.debug_link_crc = link.crc;
    }
    struct debug_search search = {&module, program->binary.root, DWARF_BYTES_MAX,
                                  file_owner(code->file)};
    if (!debug_file_find(&search, &program->debug, path))
        debuginfod_fetch(debuginfod, id, &program->debug);
}

/* Without the file into which dwz moved a part of the DWARF, the rest would mislead. */
static bool open_alt(struct probed_program *program, struct debuginfod *debuginfod,
                     const char *path)
{
    struct alt_link link;
    CLEANUP(elf_file_deinit) struct elf_file alt = {0};
    if (!alt_link_read(dwarf_file(program), &link))
        return false;
    if (!alt_file_find(&link, path, program->binary.root, file_owner(program->binary.elf.file),
                       &alt))
        debuginfod_fetch(debuginfod, &link.id, &alt);
    program->alt_image = debug_image_open_whole(&alt, DWARF_BYTES_MAX);
    if (!program->alt_image)
        program->dwarf_problem = program_format(program, "needs %s, which is missing", link.path);
    return program->alt_image;
}

static void open_dwarf(struct probed_program *program)
{
    CLEANUP(debuginfod_deinit) struct debuginfod debuginfod = {0};
    char path[PATH_MAX] = "";
    if (!elf_has(&program->binary.elf, SECTION_DEBUG_INFO))
        find_debug_file(program, &debuginfod, path);
    const struct elf_file *file = dwarf_file(program);
    if (!elf_has(file, SECTION_DEBUG_INFO))
        return;
    /* libdw would follow a reference to the shared file within this one. */
    program->dwarf_problem =
        "was made by dwz --dwarf-5, which Weft does not read: omit that option";
    if (elf_has(file, SECTION_DEBUG_SUP))
        return;
    program->dwarf_problem = "is damaged, or larger than 8 GiB";
    if (elf_has(file, SECTION_DEBUG_ALT_LINK) &&
        !open_alt(program, &debuginfod, file == &program->debug ? path : program->binary.path))
        return;
    if (!(program->image = debug_image_open_whole(file, DWARF_BYTES_MAX)))
        return;
    program->dwarf_problem = NULL;
    if (program->alt_image)
        dwarf_setalt(debug_image_dwarf(program->image), debug_image_dwarf(program->alt_image));
}

/* `extent` is the entry that has the unit's ranges. */
static bool add_code_unit(struct probed_program *program, Dwarf_Die *unit, Dwarf_Die *extent)
{
    for (struct die_range range = {0}; die_next_range(extent, &range);)
        if (!ranges_add(&program->unit_ranges, range.start, range.end - range.start,
                        program->units.count))
            return false;
    return ARRAY_PUSH(&program->units, *unit);
}

static bool add_unit(struct probed_program *program, Dwarf_Die *unit)
{
    if (dwarf_tag(unit) == DW_TAG_skeleton_unit || dwarf_hasattr(unit, DW_AT_GNU_dwo_name))
        return ARRAY_PUSH(&program->skeletons, *unit);
    if (dwarf_tag(unit) != DW_TAG_compile_unit)
        return ARRAY_PUSH(&program->type_units, *unit);
    return add_code_unit(program, unit, unit);
}

static struct error *add_split_units(struct probed_program *program)
{
    CLEANUP(split_finder_deinit) struct split_finder finder = {0};
    split_finder_init(&finder, program->binary.path, program->binary.root,
                      file_owner(program->binary.elf.file));
    for (size_t i = 0; i < program->skeletons.count; i++)
        split_finder_add(&finder, &program->skeletons.items[i]);
    for (size_t i = 0; i < program->skeletons.count && !stop_is_overdue(); i++) {
        Dwarf_Die *skeleton = &program->skeletons.items[i], unit;
        CLEANUP(debug_image_close_scoped)
        struct debug_image *image =
            split_unit_open(&finder, program->image, skeleton, DWARF_BYTES_MAX, &unit);
        if (!image) {
            program->dwarf_problem = program_format(
                program,
                "is partly in %s, which is missing or from another build: put that, or "
                "a .dwp package, beside it",
                skeleton_file_name(program->image, skeleton) ?: "a .dwo file");
            continue;
        }
        struct split_unit *split = program_allocate(program, sizeof *split);
        if (!split || !map_put(&program->split_units, (uintptr_t)debug_image_dwarf(image), split))
            return error_no_memory();
        *split = (struct split_unit){TAKE(image), *skeleton};
        if (!add_code_unit(program, &unit, skeleton))
            return error_no_memory();
    }
    return NULL;
}

/* Not dwarf_get_units, which would open the files that skeleton units name. */
static bool index_units(struct probed_program *program, struct debug_image *image, bool of_types)
{
    Dwarf *dwarf = debug_image_dwarf(image);
    uint64_t signature;
    size_t header;
    for (Dwarf_Off offset = 0, next;
         !dwarf_next_unit(dwarf, offset, &next, &header, NULL, NULL, NULL, NULL,
                          of_types ? &signature : NULL, NULL) &&
         next > offset && !stop_is_overdue();
         offset = next) {
        Dwarf_Die unit;
        if ((of_types ? dwarf_offdie_types : dwarf_offdie)(dwarf, offset + header, &unit) &&
            !add_unit(program, &unit))
            return false;
    }
    return true;
}

struct error *program_init(struct probed_program *program, const char *name,
                           const struct binary_search *search)
{
    *program = (struct probed_program){.name = name};
    bool is_kernel = !strcmp(name, "kernel");
    if (is_kernel && !search->vmlinux)
        return error_usage("the kernel's lines and local variables need its debug information\n"
                           "install the kernel's -dbg or -debuginfo package, and give its vmlinux "
                           "with --vmlinux");
    AUTO_FREE char *vmlinux = is_kernel ? realpath(search->vmlinux, NULL) : NULL;
    if (is_kernel && !vmlinux)
        return error_system(errno, "cannot open %s", search->vmlinux);
    TRY(is_kernel ? found_binary_init(&program->binary, vmlinux, &(struct binary_search){0})
                  : found_binary_init(&program->binary, name, search));
    open_dwarf(program);
    if (!program_load_symbols(program) ||
        (program->image && (!index_units(program, program->image, false) ||
                            !index_units(program, program->image, true))) ||
        (program->image && program->alt_image && !index_units(program, program->alt_image, false)))
        return error_no_memory();
    TRY(add_split_units(program));
    ranges_sort(&program->unit_ranges);
    cfi_table_load_eh_frame(&program->eh_frame, &program->binary.elf);
    return NULL;
}

void program_deinit(struct probed_program *program)
{
    MAP_FOR_EACH (entry, &program->lines) {
        struct unit_lines *lines = entry->value;
        line_table_deinit(&lines->table);
        free(lines->rows.items);
    }
    map_deinit(&program->lines);
    map_deinit(&program->types);
    map_deinit(&program->functions);
    map_deinit(&program->names);
    for (size_t i = 0; i < program->string_tables.count; i++)
        free(program->string_tables.items[i]);
    free(program->string_tables.items);
    free(program->symbols.items);
    free(program->units.items);
    free(program->type_units.items);
    free(program->skeletons.items);
    MAP_FOR_EACH (entry, &program->split_units)
        debug_image_close(((struct split_unit *)entry->value)->image);
    map_deinit(&program->split_units);
    ranges_deinit(&program->unit_ranges);
    cfi_table_deinit(&program->eh_frame);
    cfi_table_deinit(&program->debug_frame);
    debug_image_close(program->image);
    debug_image_close(program->alt_image);
    elf_file_deinit(&program->debug);
    found_binary_deinit(&program->binary);
    arena_deinit(&program->arena);
}

const char *program_debug_hint(struct probed_program *program)
{
    const char *path = program->binary.path;
    if (program->dwarf_problem)
        return program_format(program, "the debug information of %s %s", path,
                              program->dwarf_problem);
    const char *remedy = "build it with -g, or install its -dbgsym or -debuginfo package";
    if (!strncmp(basename(path), "libc.so", strlen("libc.so")))
        remedy = "install libc6-dbg (Debian, Ubuntu) or glibc-debuginfo (Fedora)";
    return program_format(program, "%s has no debug information%s: %s", path,
                          program->image ? " for that code" : "", remedy);
}

void *program_allocate(struct probed_program *program, size_t size)
{
    void *memory = arena_allocate(&program->arena, size ? size : 1);
    program->out_of_memory |= !memory;
    return memory;
}

bool program_remember(struct probed_program *program, struct map *map, const Dwarf_Die *die,
                      void *value)
{
    bool kept = value && map_put(map, (uintptr_t)die->addr, value);
    program->out_of_memory |= !kept;
    return kept;
}

const char *program_format(struct probed_program *program, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    const char *kept = text ? arena_copy_text(&program->arena, text) : NULL;
    program->out_of_memory |= !kept;
    return kept ? kept : "";
}

/* Linkers put discarded code at 0 or 1. */
bool program_has_code_at(const struct probed_program *program, uint64_t address)
{
    const struct segment *segment = elf_segment_at(&program->binary.elf.layout, address);
    return address > 1 && segment && segment->executable;
}

bool program_read(const struct probed_program *program, uint64_t address, void *data, size_t size)
{
    const struct segment *segment = elf_segment_at(&program->binary.elf.layout, address);
    return segment && size <= segment->size - (address - segment->address) &&
           file_read(program->binary.elf.file, segment->offset + (address - segment->address), data,
                     size);
}

bool program_find_cfa(struct probed_program *program, uint64_t address, struct cfa *cfa)
{
    const struct elf_file *file = dwarf_file(program);
    if (!cfi_table_find_cfa(&program->eh_frame, program->binary.elf.file, address, cfa)) {
        if (!program->debug_frame.is_debug_frame)
            cfi_table_load_debug_frame(&program->debug_frame, file);
        if (!cfi_table_find_cfa(&program->debug_frame, file->file, address, cfa))
            return false;
    }
    return cfa->base <= UINT8_MAX && register_name(program->binary.machine, (unsigned)cfa->base);
}

bool program_find_unit(struct probed_program *program, uint64_t address, Dwarf_Die *unit)
{
    const struct range *range = ranges_find(&program->unit_ranges, address);
    if (range)
        *unit = program->units.items[range->value];
    return range;
}
