#include "probe/code/exits.h"

#include <inttypes.h>

#include "binary/plt.h"
#include "probe/code/instruction.h"

enum {
    FUNCTION_BYTES_MAX = 4 << 20,
    /* Each is probed for all of its callers, so a long chain of tail calls is not followed. */
    EXTENTS_WANTED = 12,
    EXTENTS_MAX = 64,
};

struct located_instruction {
    uint64_t address;
    struct instruction instruction;
};

/* A function's instructions that are not FLOW_ONWARD. */
typedef ARRAY(struct located_instruction) branch_list;

static void branch_list_deinit(branch_list *list)
{
    free(list->items);
}

void code_reader_deinit(struct code_reader *reader)
{
    cfi_table_deinit(&reader->cfi);
    for (size_t i = 0; i < COUNT_OF(reader->symbols); i++)
        symbol_table_deinit(&reader->symbols[i]);
    elf_file_deinit(&reader->elf);
}

void exits_deinit(struct function_exits *exits)
{
    free(exits->extents.items);
    free(exits->ways.items);
}

static bool holds(const struct code_extent *extent, uint64_t address)
{
    return address - extent->start < extent->size;
}

static bool find_extent(struct code_reader *reader, uint64_t address, struct code_extent *extent)
{
    if (!reader->is_loaded) {
        cfi_table_load_eh_frame(&reader->cfi, &reader->elf);
        reader->symbols[0] = (struct symbol_table){&reader->elf, SECTION_SYMTAB};
        reader->symbols[1] = (struct symbol_table){&reader->elf, SECTION_DYNSYM};
        reader->is_loaded = true;
    }
    if (cfi_table_extent(&reader->cfi, reader->elf.file, address, &extent->start, &extent->size))
        return true;
    CLEANUP(arena_deinit) struct arena names = {0};
    for (size_t i = 0; i < COUNT_OF(reader->symbols); i++) {
        if (symbol_table_find(&reader->symbols[i], address, &names)) {
            const struct range *range = ranges_find(&reader->symbols[i].functions, address);
            *extent = (struct code_extent){range->start, range->size};
            return true;
        }
    }
    return false;
}

static bool decode(const struct code_reader *reader, const uint8_t *bytes, size_t size,
                   uint64_t address, struct instruction *instruction)
{
    return reader->elf.layout.machine == EM_X86_64
               ? decode_x86_64(bytes, size, address, instruction)
               : decode_arm64(bytes, size, address, instruction);
}

/*
 * A breakpoint in the middle of an instruction would break the program. So the instructions must
 * fill the extent exactly, and `entry` and each jump within it must lead to the start of one.
 */
static bool read_branches(const struct code_reader *reader, struct code_extent extent,
                          uint64_t entry, branch_list *branches)
{
    const struct segment *segment = elf_segment_at(&reader->elf.layout, extent.start);
    if (!segment || extent.size > FUNCTION_BYTES_MAX)
        return false;
    AUTO_FREE uint8_t *bytes = malloc(extent.size);
    AUTO_FREE bool *starts = calloc(extent.size, sizeof *starts);
    if (!bytes || !starts ||
        !file_read(reader->elf.file, extent.start - segment->address + segment->offset, bytes,
                   extent.size))
        return false;
    struct located_instruction next;
    for (uint64_t at = 0; at < extent.size; at += next.instruction.size) {
        next.address = extent.start + at;
        starts[at] = true;
        if (!decode(reader, bytes + at, extent.size - at, next.address, &next.instruction) ||
            (next.instruction.flow != FLOW_ONWARD && !ARRAY_PUSH(branches, next)))
            return false;
    }
    for (size_t i = 0; i < branches->count; i++) {
        const struct instruction *jump = &branches->items[i].instruction;
        uint64_t at = jump->target - extent.start;
        /* Older C libraries jump over a lock prefix. */
        if (jump->flow == FLOW_JUMP && at < extent.size && !starts[at] &&
            !(starts[at - 1] && bytes[at - 1] == 0xf0))
            return false;
    }
    return starts[entry - extent.start];
}

static bool is_in_plt(const struct elf_layout *layout, uint64_t address)
{
    for (int name = SECTION_PLT; name <= SECTION_IPLT; name++)
        if (address - layout->sections[name].address < layout->sections[name].size)
            return true;
    return false;
}

/* A jump with the frame still in place is that of a switch. */
static bool has_frame(const struct code_reader *reader, uint64_t address)
{
    struct rule_draft rule;
    uint64_t gap = 0;
    if (!cfi_table_find(&reader->cfi, reader->elf.file, address, &rule, &gap) ||
        rule.head.kind != RULE_STEPS)
        return false;
    const struct unwind_step *cfa = &rule.head.cfa;
    return cfa->kind != STEP_REGISTER || cfa->source != UNWIND_SP ||
           cfa->offset != (reader->elf.layout.machine == EM_X86_64 ? 8 : 0);
}

static bool is_covered(const struct function_exits *exits, uint64_t address)
{
    for (size_t i = 0; i < exits->extents.count; i++)
        if (holds(&exits->extents.items[i], address))
            return true;
    return false;
}

static struct error *add_function(struct code_reader *reader, uint64_t entry, struct arena *arena,
                                  struct function_exits *exits);

static struct error *add_branch(struct code_reader *reader, const struct located_instruction *at,
                                struct arena *arena, struct function_exits *exits)
{
    const struct instruction *branch = &at->instruction;
    /* Rust calls even its own functions through the GOT. */
    uint64_t target =
        branch->slot ? got_find_own_target(&reader->elf, branch->slot) : branch->target;
    if (branch->flow == FLOW_JUMP || target) {
        if (is_covered(exits, target))
            return NULL;
        /* Only a plain tail call is certain to be the end of the function. */
        bool must_follow = branch->is_conditional || has_frame(reader, at->address);
        if (exits->extents.count < (must_follow ? EXTENTS_MAX : EXTENTS_WANTED))
            TRY(add_function(reader, target, arena, exits));
        /* LLVM leaves a jump that is never taken aimed just past the function's end. */
        if (is_covered(exits, target) || (must_follow && is_covered(exits, target - 1)))
            return NULL;
        if (must_follow)
            return error_usage("the jump at %#" PRIx64 " leads to code that cannot be followed",
                               at->address);
    }
    if (branch->flow == FLOW_INDIRECT_JUMP && has_frame(reader, at->address))
        return NULL;
    if (branch->refuses_probe)
        return error_usage("the kernel cannot probe its instruction at %#" PRIx64, at->address);
    struct way_out way = {
        at->address,
        branch->flow == FLOW_RETURN,
        {arena_copy(arena, branch->operations, sizeof branch->operations), branch->operation_count},
    };
    return way.target.items && ARRAY_PUSH(&exits->ways, way) ? NULL : error_no_memory();
}

/* Adds the ways out of the code at `entry`. Leaves `exits` as it is if that is not understood. */
static struct error *add_function(struct code_reader *reader, uint64_t entry, struct arena *arena,
                                  struct function_exits *exits)
{
    CLEANUP(branch_list_deinit) branch_list branches = {0};
    struct code_extent extent;
    if (is_in_plt(&reader->elf.layout, entry) || !find_extent(reader, entry, &extent) ||
        !read_branches(reader, extent, entry, &branches))
        return NULL;
    if (!ARRAY_PUSH(&exits->extents, extent))
        return error_no_memory();
    for (size_t i = 0; i < branches.count; i++)
        TRY(add_branch(reader, &branches.items[i], arena, exits));
    return NULL;
}

struct error *find_exits(struct code_reader *reader, uint64_t entry, struct arena *arena,
                         struct function_exits *exits)
{
    struct code_extent extent;
    if (!find_extent(reader, entry, &extent))
        return error_usage("neither a symbol nor unwind information tells where it ends");
    TRY(add_function(reader, entry, arena, exits));
    if (!exits->extents.count)
        return error_usage("it holds data, or an instruction that weft does not know");
    return NULL;
}

bool accepts_probe(const struct code_reader *reader, uint64_t offset, bool is_function_start)
{
    uint8_t bytes[16];
    uint64_t total = file_size(reader->elf.file);
    size_t size = MIN(sizeof bytes, total - MIN(offset, total));
    struct instruction instruction;
    return file_read(reader->elf.file, offset, bytes, size) &&
           decode(reader, bytes, size, 0, &instruction) && !instruction.refuses_probe &&
           !(instruction.is_call_sized_nop && reader->nops_become_calls && !is_function_start);
}

bool function_may_restart(struct code_reader *reader, uint64_t entry)
{
    CLEANUP(branch_list_deinit) branch_list branches = {0};
    struct code_extent extent;
    if (!find_extent(reader, entry, &extent) || !read_branches(reader, extent, entry, &branches))
        return true;
    for (size_t i = 0; i < branches.count; i++)
        if (branches.items[i].instruction.flow == FLOW_JUMP &&
            branches.items[i].instruction.target == entry)
            return true;
    return false;
}
