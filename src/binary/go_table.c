/*
 * Go's linker describes every function in a table, known as the pclntab. For each there is a name,
 * and lists that give for any of its addresses the frame's size, the file, the line, and an index
 * into a tree of the calls that were inlined.
 *
 * The table's section has a name only with some linkers, and the inline trees lie outside it. So
 * the search starts from the runtime's `moduledata`, which points to both, and which is recognised
 * by its shape among the program's variables. Nothing is loaded: a large program's table has tens
 * of megabytes, and callers keep the few answers that they need. The file is untrusted, so any
 * offset may lead anywhere in it, and every loop has a bound of its own.
 */
#include "binary/go_table.h"

#include "base/cursor.h"
#include "base/macros.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define NO_TREE UINT32_MAX

/* The words of moduledata. Six slices follow the header's address. */
enum {
    MODULE_HEADER = 0,
    MODULE_FUNCTION_COUNT = 17, /* plus one, as the length of the last slice */
    MODULE_LAST_ADDRESS = 21,
    MODULE_TEXT = 22,
    MODULE_FUNCTION_DATA_FIRST = 38, /* its place changes between releases */
    MODULE_WORDS = 48,
};

enum {
    FLAG_ROOT = 1,
    FLAG_SETS_STACK_POINTER = 2,
    LIST_OF_INLINE_INDEXES = 2,
    DATA_OF_INLINE_TREE = 3,

    SEARCH_BYTES_MAX = 256 << 20,
    SEARCH_CANDIDATES_MAX = 16,
    RELOCATIONS_MAX = 4 << 20,
    FUNCTIONS_MAX = 1 << 22,
    RUNTIME_FUNCTIONS_MAX = 8192, /* the runtime is among the first packages */
    LIST_BYTES_MAX = 1 << 20,
    TREES_CHECKED = 8,
};

struct table_header {
    uint32_t magic;
    uint8_t zeros[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, functions; /* from the header */
};

struct function_slot {
    uint32_t entry;  /* from the text */
    uint32_t record; /* from the first slot */
};

struct inlined_call {
    uint32_t name;
    uint32_t call_site; /* from the function's entry: an address that has the caller's position */
    uint8_t kind;
};

static bool offset_of(const struct elf_file *elf, uint64_t address, uint64_t *offset)
{
    const struct segment *segment = elf_segment_at(&elf->layout, address);
    if (segment)
        *offset = segment->offset + (address - segment->address);
    return segment;
}

/* Reads what the file has there, up to `size`. */
static struct cursor read_some(const struct elf_file *elf, uint64_t offset, void *data, size_t size)
{
    size = offset < file_size(elf->file) ? MIN(size, file_size(elf->file) - offset) : 0;
    return cursor_over(data, file_read(elf->file, offset, data, size) ? size : 0);
}

static bool read_text(const struct elf_file *elf, uint64_t offset, char text[GO_NAME_SIZE])
{
    struct cursor bytes = read_some(elf, offset, text, GO_NAME_SIZE);
    return *cursor_string(&bytes);
}

static bool read_slots(const struct go_table *table, const struct elf_file *elf, uint32_t index,
                       struct function_slot *slots, size_t count)
{
    return file_read(elf->file, table->functions + (uint64_t)index * sizeof *slots, slots,
                     count * sizeof *slots);
}

static bool read_function(const struct go_table *table, const struct elf_file *elf, uint32_t index,
                          struct go_function *function)
{
    struct function_slot slots[2];
    uint8_t bytes[128];
    if (!read_slots(table, elf, index, slots, 2))
        return false;
    struct cursor record = read_some(elf, table->functions + slots[0].record, bytes, sizeof bytes);
    *function = (struct go_function){table->text + slots[0].entry, table->text + slots[1].entry,
                                     .inline_tree = NO_TREE};
    if (cursor_unsigned(&record, 4) != slots[0].entry)
        return false;
    function->name = (uint32_t)cursor_unsigned(&record, 4);
    cursor_take(&record, 8);
    function->frame_sizes = (uint32_t)cursor_unsigned(&record, 4);
    function->files = (uint32_t)cursor_unsigned(&record, 4);
    function->lines = (uint32_t)cursor_unsigned(&record, 4);
    uint64_t list_count = cursor_unsigned(&record, 4);
    function->unit = (uint32_t)cursor_unsigned(&record, 4);
    cursor_take(&record, table->is_before_1_20 ? 0 : 4);
    function->kind = cursor_byte(&record);
    uint8_t flags = cursor_byte(&record);
    function->is_root = flags & FLAG_ROOT;
    function->sets_stack_pointer = flags & FLAG_SETS_STACK_POINTER;
    cursor_take(&record, 1);
    uint8_t data_count = cursor_byte(&record);
    struct cursor lists = cursor_take(&record, 4 * list_count);
    cursor_take(&lists, sizeof(uint32_t) * LIST_OF_INLINE_INDEXES);
    function->inline_indexes = (uint32_t)cursor_unsigned(&lists, 4);
    if (data_count > DATA_OF_INLINE_TREE) {
        cursor_take(&record, sizeof(uint32_t) * DATA_OF_INLINE_TREE);
        function->inline_tree = (uint32_t)cursor_unsigned(&record, 4);
    }
    return !record.failed;
}

/* A list is pairs of varints: a change to the value, which starts at -1, and how long it holds. */
static bool value_at(const struct go_table *table, const struct elf_file *elf,
                     const struct go_function *function, uint32_t list, uint64_t address,
                     int32_t *result)
{
    enum {
        PAIR_BYTES_MAX = 10
    };
    uint8_t bytes[1024];
    struct cursor pairs = cursor_over(bytes, 0);
    uint32_t value = UINT32_MAX;
    uint64_t end = function->entry;
    for (uint64_t used = 0; list && used < LIST_BYTES_MAX;) {
        if (pairs.left < PAIR_BYTES_MAX)
            pairs = read_some(elf, table->values + list + used, bytes, sizeof bytes);
        size_t left = pairs.left;
        uint32_t change = (uint32_t)cursor_uleb(&pairs);
        end += cursor_uleb(&pairs) * table->instruction_size;
        if (pairs.failed || (!change && used))
            return false;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        if (address < end) {
            *result = (int32_t)value;
            return true;
        }
        used += left - pairs.left;
    }
    return false;
}

static bool read_inlined_call(const struct go_table *table, const struct elf_file *elf,
                              const struct go_function *function, uint32_t index,
                              struct inlined_call *call)
{
    uint32_t words[5];
    size_t size = table->is_before_1_20 ? 20 : 16;
    uint64_t offset;
    if (!table->function_data || function->inline_tree == NO_TREE ||
        !offset_of(elf, table->function_data + function->inline_tree + index * size, &offset) ||
        !file_read(elf->file, offset, words, size))
        return false;
    *call = table->is_before_1_20
                ? (struct inlined_call){words[3], words[4], (uint8_t)(words[0] >> 16)}
                : (struct inlined_call){words[1], words[2], (uint8_t)words[0]};
    char before = 0;
    return call->call_site < function->end - function->entry &&
           (!call->name || file_read(elf->file, table->names + call->name - 1, &before, 1)) &&
           !before;
}

/*
 * The calls that lead to an address, innermost first, each with an address that has its position.
 * The last is the function itself. Returns 0 if the tree cannot be read.
 */
static size_t list_calls(const struct go_table *table, const struct elf_file *elf,
                         const struct go_function *function, uint64_t address,
                         struct inlined_call calls[INLINE_DEPTH_MAX])
{
    uint32_t place = (uint32_t)(address - function->entry);
    size_t count = 0;
    /* A caller comes before its callees in the tree. */
    for (int32_t index = -1, callee = INT32_MAX;; callee = index) {
        if (function->inline_indexes && !value_at(table, elf, function, function->inline_indexes,
                                                  function->entry + place, &index))
            return 0;
        if (index < 0)
            break;
        struct inlined_call call;
        if (index >= callee || count == INLINE_DEPTH_MAX - 1 ||
            !read_inlined_call(table, elf, function, (uint32_t)index, &call))
            return 0;
        calls[count++] = (struct inlined_call){call.name, place, call.kind};
        place = call.call_site;
    }
    calls[count++] = (struct inlined_call){function->name, place, function->kind};
    return count;
}

static bool is_wrapper(const struct go_table *table, uint8_t kind)
{
    return kind && kind == table->wrapper_kind;
}

/* Returns how many calls are left. If all are wrappers, that is 0 and they stay as they were. */
static size_t drop_wrappers(const struct go_table *table, struct inlined_call *calls, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!is_wrapper(table, calls[i].kind))
            calls[kept++] = calls[i];
    return kept;
}

static bool read_name(const struct go_table *table, const struct elf_file *elf, uint32_t offset,
                      char name[GO_NAME_SIZE])
{
    /* Type arguments can fill many kilobytes, and the name goes on after them. */
    char whole[16 * GO_NAME_SIZE];
    if (!read_text(elf, table->names + offset, whole)) {
        struct cursor bytes = read_some(elf, table->names + offset, whole, sizeof whole);
        if (!*cursor_string(&bytes))
            return false;
    }
    const char *open = strchr(whole, '['), *close = open ? strrchr(open, ']') : NULL;
    int length = close
                     ? snprintf(name, GO_NAME_SIZE, "%.*s[...%s", (int)(open - whole), whole, close)
                     : snprintf(name, GO_NAME_SIZE, "%s", whole);
    return length < GO_NAME_SIZE;
}

bool go_function_name(const struct go_table *table, const struct elf_file *elf,
                      const struct go_function *function, char name[GO_NAME_SIZE])
{
    return read_name(table, elf, function->name, name);
}

bool go_function_at(const struct go_table *table, const struct elf_file *elf, uint64_t address,
                    struct go_function *function)
{
    uint32_t low = 0, high = table->function_count;
    if (!high || address < table->text)
        return false;
    while (high - low > 1) {
        uint32_t middle = low + (high - low) / 2;
        struct function_slot slot;
        if (!read_slots(table, elf, middle, &slot, 1))
            return false;
        *(slot.entry <= address - table->text ? &low : &high) = middle;
    }
    /* Padding and C code may lie between two functions. They have no frame size. */
    int32_t size;
    return read_function(table, elf, low, function) && address >= function->entry &&
           address < function->end && go_frame_size(table, elf, function, address, &size);
}

static bool has_name(const struct go_table *table, const struct elf_file *elf,
                     const struct go_function *function, const char *name)
{
    char own[GO_NAME_SIZE];
    return read_text(elf, table->names + function->name, own) && !strcmp(own, name);
}

bool go_function_numbered(const struct go_table *table, const struct elf_file *elf, uint32_t number,
                          struct go_function *function)
{
    return read_function(table, elf, number, function) && function->frame_sizes &&
           function->entry < function->end && !is_wrapper(table, function->kind);
}

bool go_frame_size(const struct go_table *table, const struct elf_file *elf,
                   const struct go_function *function, uint64_t address, int32_t *size)
{
    return value_at(table, elf, function, function->frame_sizes, address, size);
}

bool go_is_wrapper(const struct go_table *table, const struct elf_file *elf,
                   const struct go_function *function, uint64_t address)
{
    struct inlined_call calls[INLINE_DEPTH_MAX];
    size_t count =
        is_wrapper(table, function->kind) ? list_calls(table, elf, function, address, calls) : 0;
    return count && !drop_wrappers(table, calls, count);
}

static void set_position(const struct go_table *table, const struct elf_file *elf,
                         const struct go_function *function, uint64_t address, struct frame *frame,
                         struct arena *arena)
{
    int32_t file, line;
    uint32_t offset;
    char path[GO_NAME_SIZE];
    if (value_at(table, elf, function, function->files, address, &file) && file >= 0 &&
        value_at(table, elf, function, function->lines, address, &line) && line >= 0 &&
        file_read(elf->file, table->units + 4 * ((uint64_t)function->unit + (uint32_t)file),
                  &offset, sizeof offset) &&
        offset != UINT32_MAX && read_text(elf, table->files + offset, path)) {
        frame->file = arena_copy_text(arena, path);
        frame->line = (uint32_t)line;
    }
}

/* By the first part of the package's path. Some of the runtime's assembly is in no package. */
static bool is_of_standard_library(const char *name)
{
    static const char roots[] =
        " archive bufio bytes cmp compress container context crypto database debug embed encoding"
        " errors expvar flag fmt go hash html image index internal io iter log maps math mime net"
        " os path plugin reflect regexp runtime slices sort strconv strings structs sync syscall"
        " testing text time type type: unicode unique vendor weak ";
    size_t length = strcspn(name, "/");
    length = name[length] ? length : strcspn(name, ".");
    char root[16];
    return !name[length] ||
           (snprintf(root, sizeof root, " %.*s ", (int)length, name) < (int)sizeof root &&
            strstr(roots, root));
}

size_t go_table_frames(const struct go_table *table, const struct elf_file *elf, uint64_t address,
                       struct frame *frames, struct arena *arena)
{
    struct go_function function;
    if (!go_function_at(table, elf, address, &function))
        return 0;
    struct inlined_call calls[INLINE_DEPTH_MAX] = {{function.name}};
    size_t listed = list_calls(table, elf, &function, address, calls);
    if (!listed)
        calls[0].name = function.name;
    size_t count = drop_wrappers(table, calls, listed) ?: 1;
    for (size_t i = 0; i < count; i++) {
        char name[GO_NAME_SIZE];
        frames[i] = (struct frame){.flags = FRAME_GO};
        if (read_name(table, elf, calls[i].name, name)) {
            frames[i].function = arena_copy_text(arena, name);
            frames[i].flags |= is_of_standard_library(name) ? FRAME_STANDARD_LIBRARY : 0;
        }
        /* Without the tree, the position could be that of some inlined function. */
        if (listed)
            set_position(table, elf, &function, function.entry + calls[i].call_site, &frames[i],
                         arena);
    }
    return count;
}

/* Some linkers leave the pointers of a position-independent program to the loader. */
static void relocate_module(const struct elf_file *elf, uint64_t address, uint64_t *module)
{
    const struct section *section = &elf->layout.sections[SECTION_RELA_DYN];
    Elf64_Rela block[512];
    uint64_t count = MIN(section->size / sizeof *block, (uint64_t)RELOCATIONS_MAX);
    for (uint64_t done = 0; done < count; done += COUNT_OF(block)) {
        size_t part = MIN(count - done, COUNT_OF(block));
        if (!file_read(elf->file, section->offset + done * sizeof *block, block,
                       part * sizeof *block))
            return;
        for (size_t i = 0; i < part; i++)
            if ((block[i].r_offset - address) / 8 < MODULE_WORDS && !ELF64_R_SYM(block[i].r_info))
                module[(block[i].r_offset - address) / 8] = (uint64_t)block[i].r_addend;
    }
}

/* Two facts differ between releases that have one magic number. The runtime's code shows both. */
static void calibrate(const struct elf_file *elf, const uint64_t *module, struct go_table *table)
{
    struct go_function function, inliners[TREES_CHECKED];
    size_t count = 0;
    for (uint32_t i = 0; i < MIN(table->function_count, (uint32_t)RUNTIME_FUNCTIONS_MAX) &&
                         (count < TREES_CHECKED || !table->wrapper_kind);
         i++) {
        if (!read_function(table, elf, i, &function))
            continue;
        if (function.kind && has_name(table, elf, &function, "runtime.deferreturn"))
            table->wrapper_kind = function.kind;
        if (function.inline_tree != NO_TREE && count < TREES_CHECKED)
            inliners[count++] = function;
    }
    for (size_t word = MODULE_FUNCTION_DATA_FIRST; word < MODULE_WORDS; word++) {
        table->function_data = module[word];
        struct inlined_call call;
        size_t sound = 0, named = 0;
        for (; sound < count && read_inlined_call(table, elf, &inliners[sound], 0, &call); sound++)
            named += call.name != 0;
        if (sound == TREES_CHECKED && named > TREES_CHECKED / 2)
            return;
    }
    table->function_data = 0;
}

static bool read_module(const struct elf_file *elf, uint64_t address, const uint64_t *words,
                        struct go_table *result)
{
    uint64_t module[MODULE_WORDS], start;
    memcpy(module, words, sizeof module);
    if (!module[MODULE_HEADER])
        relocate_module(elf, address, module);
    struct table_header header;
    if (!offset_of(elf, module[MODULE_HEADER], &start) ||
        !file_read(elf->file, start, &header, sizeof header) ||
        (header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20) || header.pointer_size != 8 ||
        !header.instruction_size || header.function_count > FUNCTIONS_MAX ||
        header.function_count + 1 != module[MODULE_FUNCTION_COUNT])
        return false;
    struct go_table table = {
        .names = start + header.names,
        .units = start + header.units,
        .files = start + header.files,
        .values = start + header.values,
        .functions = start + header.functions,
        .text = module[MODULE_TEXT],
        .function_count = (uint32_t)header.function_count,
        .instruction_size = header.instruction_size,
        .is_before_1_20 = header.magic == MAGIC_1_18,
    };
    /* This fails if a linker has split the text and moved the parts. */
    struct function_slot last;
    if (!read_slots(&table, elf, table.function_count, &last, 1) ||
        table.text + last.entry != module[MODULE_LAST_ADDRESS])
        return false;
    calibrate(elf, module, &table);
    *result = table;
    return true;
}

/* Its slices are full, and their lengths need no relocation. */
static bool has_module_shape(const uint64_t *words)
{
    for (size_t length = 2; length <= MODULE_FUNCTION_COUNT; length += 3)
        if (!words[length] || words[length] != words[length + 1] || words[length] > UINT32_MAX)
            return false;
    /* Tables of strings or slices have such pairs too, but are not followed by a larger table. */
    return words[MODULE_FUNCTION_COUNT] > 256 &&
           words[MODULE_FUNCTION_COUNT - 3] > 32 * words[MODULE_FUNCTION_COUNT];
}

bool go_table_find(const struct elf_file *elf, struct go_table *table)
{
    *table = (struct go_table){0};
    if (!elf_has(elf, SECTION_GO_BUILD_INFO) || !elf->layout.is_64_bit)
        return false;
    /* The build information is among the variables too. */
    const struct segment *segment =
        elf_segment_at(&elf->layout, elf->layout.sections[SECTION_GO_BUILD_INFO].address);
    if (!segment)
        return false;
    enum {
        STEP = 4096
    };
    uint64_t words[STEP + MODULE_WORDS], size = MIN(segment->size, (uint64_t)SEARCH_BYTES_MAX);
    unsigned tries = 0;
    for (uint64_t at = -segment->address % 8; at < size; at += sizeof *words * STEP) {
        size_t count = read_some(elf, segment->offset + at, words, sizeof words).left / 8;
        if (!count)
            break;
        for (size_t i = 0; i < STEP && i + MODULE_WORDS <= count; i++) {
            if (!has_module_shape(words + i))
                continue;
            if (read_module(elf, segment->address + at + 8 * i, words + i, table))
                return true;
            if (++tries == SEARCH_CANDIDATES_MAX)
                return false;
        }
    }
    return false;
}
