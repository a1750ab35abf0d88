#include "binary/symbolizer.h"

#include "base/memory.h"
#include "binary/debug_file.h"
#include "binary/debuginfod.h"
#include "binary/elf_names.h"
#include "binary/perf_map.h"

enum {
    MEMORY_BUDGET = 96 << 20,
    CRC_SIZE_MAX = INT32_MAX,
};

struct symbolizer {
    struct binary_set *set;
    struct elf_names elf_names;
    struct debuginfod debuginfod;
    struct kallsyms kallsyms;
    struct perf_maps perf_maps;
    char jit_name[JIT_NAME_SIZE];
};

static void find_sources(void *context, const struct module *module, struct elf_sources *sources)
{
    struct symbolizer *symbolizer = context;
    struct binary_record *record = CONTAINER_OF(module, struct binary_record, binary.module);
    binary_open_elf(record, &sources->code);
    AUTO_CLOSE int root = binary_set_open_directory(symbolizer->set, record->root);
    uid_t owner = file_owner(sources->code.file);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", module->path);
    if (!elf_has(&sources->code, SECTION_DEBUG_INFO) || !elf_has(&sources->code, SECTION_SYMTAB)) {
        struct debug_search search = {module, root, CRC_SIZE_MAX, owner};
        if (!debug_file_find(&search, &sources->debug, path) && !record->in_memory)
            debuginfod_fetch(&symbolizer->debuginfod, &record->layout->build_id, &sources->debug);
    }
    const struct elf_file *dwarf = elf_sources_dwarf(sources);
    if (elf_has(dwarf, SECTION_DEBUG_ADDR))
        split_finder_init(&sources->split, module->path, root, owner);
    struct alt_link link;
    if (elf_has(dwarf, SECTION_DEBUG_ALT_LINK) && alt_link_read(dwarf, &link) &&
        !alt_file_find(&link, dwarf == &sources->code ? module->path : path, root, owner,
                       &sources->alt))
        debuginfod_fetch(&symbolizer->debuginfod, &link.id, &sources->alt);
}

struct error *symbolizer_create(struct binary_set *set, struct symbolizer **result)
{
    struct symbolizer *symbolizer = calloc(1, sizeof *symbolizer);
    if (!symbolizer)
        return error_no_memory();
    symbolizer->set = set;
    symbolizer->elf_names = (struct elf_names){memory_fit(MEMORY_BUDGET), find_sources, symbolizer};
    perf_maps_init(&symbolizer->perf_maps, set);
    *result = symbolizer;
    return NULL;
}

void symbolizer_ask_kernel(struct symbolizer *symbolizer, struct kernel_oracle oracle)
{
    symbolizer->kallsyms.oracle = oracle;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    elf_names_deinit(&symbolizer->elf_names);
    debuginfod_deinit(&symbolizer->debuginfod);
    kallsyms_deinit(&symbolizer->kallsyms);
    perf_maps_deinit(&symbolizer->perf_maps);
    free(symbolizer);
}

static bool is_jit(const struct module *module)
{
    return module->kind == MODULE_ANONYMOUS && module->path == jit_module_path;
}

static const struct jit_record *jit_record_of(const struct module *module)
{
    return CONTAINER_OF(module, struct jit_record, module);
}

void symbolizer_name_jit(struct symbolizer *symbolizer, struct frame *frames, size_t count,
                         uint64_t ts, char *room, size_t size)
{
    for (struct frame *frame = frames; frame < frames + count && size >= JIT_NAME_SIZE; frame++) {
        if (!is_jit(frame->module) || frame->function ||
            !perf_maps_name_at(&symbolizer->perf_maps, jit_record_of(frame->module),
                               frame_code_address(frame), ts, room))
            continue;
        frame->function = room;
        size_t used = strlen(room) + 1;
        room += used;
        size -= used;
    }
}

static size_t name_frame(void *context, const struct frame *frame, struct frame *named)
{
    struct symbolizer *symbolizer = context;
    const struct module *module = frame->module;
    if (module->kind == MODULE_ELF)
        return elf_names_find(&symbolizer->elf_names, (uintptr_t)module, frame, named);
    uint64_t address = frame_code_address(frame);
    *named = *frame;
    if (module->kind == MODULE_KERNEL)
        named->function = kallsyms_name(&symbolizer->kallsyms, address);
    else if (is_jit(module) && perf_maps_name_late(&symbolizer->perf_maps, jit_record_of(module),
                                                   address, symbolizer->jit_name))
        named->function = symbolizer->jit_name;
    return 1;
}

static const char *choose_name(void *context, const struct frame *frame, const struct frame *caller)
{
    struct symbolizer *symbolizer = context;
    if (caller->module->kind != MODULE_ELF)
        return NULL;
    return elf_names_choose(&symbolizer->elf_names, (uintptr_t)frame->module, frame,
                            (uintptr_t)caller->module, caller);
}

struct frame_namer symbolizer_namer(struct symbolizer *symbolizer)
{
    return (struct frame_namer){name_frame, symbolizer, choose_name};
}

void symbolizer_skip_separate_dwarf(struct symbolizer *symbolizer)
{
    symbolizer->elf_names.skips_separate_dwarf = true;
}
