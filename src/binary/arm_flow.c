/*
 * Most 32-bit Arm code has no unwind tables, and the tables that there are hold only at calls. So
 * this follows the instructions from the address until the function returns, or makes a call that
 * the tables cover, and notes on the way what becomes of the stack pointer and the return address.
 *
 * The danger is a call that never returns, after which comes data or another function. Paths with
 * the fewest calls are therefore tried first, and a path ends at data that the code loads. One that
 * runs into another function finds no return address, since the call has changed the link register.
 */
#include "binary/arm_frame.h"

#include "base/macros.h"

enum {
    PATHS_MAX = 48,
    TARGETS_MAX = 512,
    INSTRUCTIONS_MAX = 8192,
    CALLS_MAX = 128,
    WINDOW_SIZE = 256,
    LITERAL_REACH = 4096 + 8,
    START_INSTRUCTIONS_MAX = 40,
    CALLEE_SAVED = 0x0ff0,
};

struct arm_reader {
    const struct elf_file *elf;
    uint32_t start;
    size_t size;
    uint8_t bytes[WINDOW_SIZE + 2];
};

struct arm_path {
    uint32_t address;
    unsigned calls;
    unsigned guarded_count;
    bool skipped_stack_change; /* so the jump or return under the same condition is not taken */
    struct arm_frame frame;
};

struct arm_search {
    struct arm_reader reader;
    const struct section *index;
    unsigned instructions, calls;
    size_t path_count, target_count;
    struct arm_path paths[PATHS_MAX];
    uint32_t targets[TARGETS_MAX];
};

static bool read_instruction(struct arm_reader *reader, uint32_t address, uint32_t *bits)
{
    address &= ~1U;
    if (address < reader->start || address - reader->start + sizeof *bits > reader->size) {
        const struct segment *segment = elf_segment_at(&reader->elf->layout, address);
        if (!segment || !segment->executable)
            return false;
        uint64_t into = address - segment->address;
        reader->start = address;
        reader->size = MIN(segment->size - into, (uint64_t)WINDOW_SIZE);
        if (!file_read(reader->elf->file, segment->offset + into, reader->bytes, reader->size)) {
            reader->size = 0;
            return false;
        }
    }
    memcpy(bits, reader->bytes + (address - reader->start), sizeof *bits);
    return true;
}

/* The address of the constant that the instruction loads from further on in the code, or 0. */
static uint32_t literal_of(uint32_t address, uint32_t bits)
{
    uint32_t base = (address & 1 ? address + 4 : address + 8) & ~3U;
    if (!(address & 1))
        return (bits & 0x0fff0000) == 0x059f0000   ? base + (bits & 0xfff)
               : (bits & 0x0fbf0e00) == 0x0d9f0a00 ? base + 4 * (bits & 0xff)
                                                   : 0;
    return (bits & 0xf800) == 0x4800   ? base + 4 * (bits & 0xff)
           : (bits & 0xffff) == 0xf8df ? base + (bits >> 16 & 0xfff)
           : (bits & 0xffbf) == 0xed9f ? base + 4 * (bits >> 16 & 0xff)
                                       : 0;
}

/* Whether constants begin at the address, or after a nop there. */
static bool is_data(struct arm_reader *reader, uint32_t address)
{
    uint32_t bits, place = address & ~1U, stride = address & 1 ? 2 : 4;
    if (address & 1 && read_instruction(reader, address, &bits) &&
        ((bits & 0xffff) == 0xbf00 || (bits & 0xffff) == 0x46c0))
        place += 2;
    if (place % 4)
        return false;
    for (uint32_t at = address - MIN(address & ~3U, (uint32_t)LITERAL_REACH); at < address;
         at += stride)
        if (read_instruction(reader, at, &bits) && literal_of(at, bits) == place)
            return true;
    return false;
}

static bool is_new_target(struct arm_search *search, uint32_t address)
{
    for (size_t i = 0; i < search->target_count; i++)
        if (search->targets[i] == address)
            return false;
    if (search->target_count == TARGETS_MAX)
        return false;
    search->targets[search->target_count++] = address;
    return true;
}

static void add_path(struct arm_search *search, const struct arm_path *path, uint32_t address)
{
    if (search->path_count < PATHS_MAX && is_new_target(search, address)) {
        search->paths[search->path_count] = *path;
        search->paths[search->path_count++].address = address;
    }
}

static struct arm_path take_path(struct arm_search *search)
{
    size_t best = 0;
    for (size_t i = 1; i < search->path_count; i++)
        best = search->paths[i].calls <= search->paths[best].calls ? i : best;
    struct arm_path path = search->paths[best];
    search->paths[best] = search->paths[--search->path_count];
    return path;
}

static struct arm_frame first_frame(void)
{
    struct arm_frame frame = {0};
    for (unsigned number = 0; number < ARM_PC; number++)
        frame.registers[number] = (struct arm_value){ARM_SUM, (uint8_t)number};
    return frame;
}

/* `frame` is the caller's. False if too little of it is known. */
static bool make_rule(const struct arm_frame *frame, struct rule_draft *rule)
{
    struct arm_value sp = frame->registers[ARM_SP], pc = frame->registers[ARM_PC];
    if (sp.kind != ARM_SUM ||
        (pc.kind == ARM_LOADED ? pc.base != sp.base : pc.kind != ARM_SUM || pc.offset))
        return false;
    rule_start(rule, ARM_PC, (int32_t)sp.offset);
    rule->head.cfa.source = sp.base;
    for (unsigned number = 0; number <= ARM_PC; number++) {
        struct arm_value value = frame->registers[number];
        struct unwind_step step = {(uint8_t)number, STEP_UNDEFINED};
        if (value.kind == ARM_SUM)
            step =
                (struct unwind_step){step.column, STEP_REGISTER, value.base, (int32_t)value.offset};
        else if (value.kind == ARM_LOADED && value.base == sp.base)
            step = (struct unwind_step){step.column, STEP_SAVED, 0,
                                        (int32_t)(value.offset - sp.offset)};
        if (number == ARM_PC || CALLEE_SAVED >> number & 1)
            rule->steps[rule->head.step_count++] = step;
    }
    return true;
}

/* The path is just after a call. True if that gives the rule; else the path may go on later. */
static bool pass_call(struct arm_search *search, struct arm_path *path, struct rule_draft *rule)
{
    for (unsigned number = 0; number < ARM_PC; number++)
        if (number != ARM_SP && !(CALLEE_SAVED >> number & 1))
            path->frame.registers[number] = (struct arm_value){ARM_UNKNOWN};
    if (arm_index_unwind(search->reader.elf, search->index, path->address, &path->frame))
        return make_rule(&path->frame, rule);
    path->calls++;
    if (search->calls++ < CALLS_MAX && !is_data(&search->reader, path->address))
        add_path(search, path, path->address);
    return false;
}

static bool follow_path(struct arm_search *search, struct arm_path *path, struct rule_draft *rule)
{
    uint32_t bits;
    while (search->instructions++ < INSTRUCTIONS_MAX &&
           read_instruction(&search->reader, path->address, &bits)) {
        struct arm_frame after = path->frame;
        struct arm_instruction instruction = arm_execute(&after, path->address, bits);
        bool is_conditional = instruction.is_conditional || path->guarded_count;
        bool may_be_taken = !is_conditional || !path->skipped_stack_change;
        path->guarded_count =
            path->guarded_count ? path->guarded_count - 1 : instruction.guarded_count;
        path->address += instruction.size;
        if (may_be_taken && instruction.effect == ARM_RETURNS && make_rule(&after, rule))
            return true;
        if (may_be_taken && instruction.effect == ARM_JUMPS)
            add_path(search, path, instruction.target);
        if (is_conditional) {
            path->skipped_stack_change |=
                instruction.effect == ARM_GOES_ON &&
                !arm_equal(after.registers[ARM_SP], path->frame.registers[ARM_SP]);
            continue;
        }
        path->skipped_stack_change = false;
        path->frame = after;
        if (instruction.effect != ARM_GOES_ON)
            return instruction.effect == ARM_CALLS && pass_call(search, path, rule);
    }
    return false;
}

bool arm_flow_rule(const struct elf_file *elf, const struct section *index, uint32_t address,
                   bool is_return, struct rule_draft *rule)
{
    struct arm_search search = {.reader.elf = elf, .index = index};
    struct arm_path path = {.address = address, .frame = first_frame()};
    if (is_return ? pass_call(&search, &path, rule) : follow_path(&search, &path, rule))
        return true;
    while (search.path_count) {
        path = take_path(&search);
        if (follow_path(&search, &path, rule))
            return true;
    }
    return false;
}

/*
 * That code calls without having saved the link register, so it cannot return. It makes two calls
 * at most. The entry point of a library may be any function, which fails this test.
 */
bool arm_is_process_start(const struct elf_file *elf, uint32_t address, bool is_return)
{
    struct arm_reader reader = {elf};
    struct arm_frame frame = first_frame();
    uint32_t at = (uint32_t)elf->layout.entry, bits;
    if (!at || address - at > 4 * START_INSTRUCTIONS_MAX)
        return false;
    for (unsigned count = 0, calls = 0;
         count < START_INSTRUCTIONS_MAX && calls < 2 && read_instruction(&reader, at, &bits);
         count++) {
        struct arm_instruction instruction = arm_execute(&frame, at, bits);
        for (size_t i = 0; i < frame.store_count; i++)
            if (arm_equal(frame.stores[i].value, (struct arm_value){ARM_SUM, ARM_LR}))
                return false;
        if (instruction.effect != ARM_GOES_ON && instruction.effect != ARM_CALLS)
            return false;
        at += instruction.size;
        calls += instruction.effect == ARM_CALLS;
        if (instruction.effect == ARM_CALLS && address - is_return < at)
            return true;
    }
    return false;
}

/*
 * The top bits of an Arm instruction are its condition, which is mostly "always" or that of the
 * instruction before. In Thumb code they vary, or are zero.
 */
enum arm_state arm_guess_state(const struct elf_file *elf, uint32_t address)
{
    enum {
        WORDS = 20,
        THUMB_MOST = 8,
        ARM_LEAST = 13,
        ALWAYS = 14
    };
    if (address % 4)
        return ARM_STATE_THUMB;
    for (int name = SECTION_PLT; name <= SECTION_IPLT; name++)
        if (address - elf->layout.sections[name].address < elf->layout.sections[name].size)
            return ARM_STATE_ARM;
    struct arm_reader reader = {elf};
    unsigned like_arm = 0, previous = 0;
    for (uint32_t i = 0, bits; i < WORDS; i++) {
        unsigned top =
            read_instruction(&reader, address + 4 * (i - WORDS / 2), &bits) ? bits >> 28 : 0;
        like_arm += top == ALWAYS || (top && top == previous);
        previous = top;
    }
    return like_arm <= THUMB_MOST  ? ARM_STATE_THUMB
           : like_arm >= ARM_LEAST ? ARM_STATE_ARM
                                   : ARM_STATE_UNKNOWN;
}
