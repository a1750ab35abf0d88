/*
 * musl has neither CFI nor frame pointers, and is stripped. But a function has to find its own
 * return address, so its instructions say where that is. This follows them from the address to a
 * `ret`, and keeps track of just the stack pointer and of what is pushed and popped.
 *
 * The danger is a call that never returns, since what follows it is some other code. So a callee is
 * followed too, to see whether it can return. Where that cannot be seen, as through a pointer, a
 * path counts only if it has the stack aligned at the call as the ABI demands. A path that runs on
 * into the next function does not.
 *
 * A function that never returns, such as the one that calls main, or that leaves only by a computed
 * jump, is followed the other way: from
 * its start to the address. Its start is known by the instructions that call it or take its
 * address.
 */
#include "binary/code_flow.h"

#if defined(__x86_64__)

#include "binary/x86_decoder.h"

enum {
    STEPS_MAX = 1 << 15, /* for one rule, callees included */
    PATHS_MAX = 128,
    PUSHES_MAX = 12,
    SEEN_SIZE = 1 << 10,
    BLOCK_BYTES = 1024,
    BLOCK_COUNT = 32,
    FUNCTION_BYTES_MAX = 4096, /* from the start of one that never returns to the address */
    STARTS_MAX = 64,
    FAR_REFERENCE = 512 << 10,
    NEAR_REFERENCE = 8 << 10,
    FRAME_BYTES_MAX = 1 << 24,
    CALLEE_SAVED = 1 << UNWIND_RBX | 1 << UNWIND_FP | 0xf << (UNWIND_R8 + 4),
};

/* In terms of the registers and the memory as they were where the search began. */
struct flow_value {
    enum {
        FLOW_UNKNOWN,
        FLOW_SUM,    /* register `base` plus `offset` */
        FLOW_LOADED, /* the word at that sum */
    } kind : 8;
    uint8_t base;
    int32_t offset;
};

struct flow_path {
    uint64_t address;
    struct flow_value registers[UNWIND_REGISTER_COUNT];
    struct {
        struct flow_value place, value;
    } pushes[PUSHES_MAX];
    uint8_t push_count;
    bool
        is_leaving; /* it has popped a saved register, and has not pushed, called or jumped since */
    uint16_t call_alignments; /* a bit for the stack's offset modulo 16 at each doubtful call */
};

struct flow_search {
    bool is_from_start;  /* of a function */
    uint64_t goal;       /* an address, or 0 for a return */
    bool is_unsure;      /* some path could not be followed to its end */
    size_t first, count; /* of `paths`, which is a ring */
    struct flow_path paths[PATHS_MAX];
    uint64_t seen[SEEN_SIZE];
};

struct flow_reader {
    const struct elf_file *elf;
    const struct segment *segment;
    size_t steps_left;
    struct flow_search own, callee;
    struct {
        uint64_t number; /* from 1 */
        uint8_t bytes[BLOCK_BYTES + X86_SIZE_MAX];
    } blocks[BLOCK_COUNT];
};

enum flow_ending {
    FLOW_RETURNS,
    FLOW_NEVER_RETURNS,
    FLOW_MAY_RETURN,
};

static bool fetch(struct flow_reader *reader, uint64_t address, struct x86_decoder *instruction)
{
    const struct segment *segment = reader->segment;
    uint64_t into = address - segment->address, number = into / BLOCK_BYTES;
    if (into >= segment->size || !reader->steps_left)
        return false;
    reader->steps_left--;
    __auto_type block = &reader->blocks[number % BLOCK_COUNT];
    size_t size = MIN(segment->size - number * BLOCK_BYTES, sizeof block->bytes);
    if (block->number != number + 1) {
        block->number = 0;
        if (!file_read(reader->elf->file, segment->offset + number * BLOCK_BYTES, block->bytes,
                       size))
            return false;
        block->number = number + 1;
    }
    return x86_decode(block->bytes + into % BLOCK_BYTES, size - into % BLOCK_BYTES, instruction);
}

static struct flow_value plus(struct flow_value value, int64_t amount)
{
    int64_t offset = value.offset + amount;
    if (value.kind != FLOW_SUM || offset < -FRAME_BYTES_MAX || offset > FRAME_BYTES_MAX)
        return (struct flow_value){FLOW_UNKNOWN};
    return (struct flow_value){FLOW_SUM, value.base, (int32_t)offset};
}

static bool is_sum(struct flow_value value, unsigned base, int32_t offset)
{
    return value.kind == FLOW_SUM && value.base == base && value.offset == offset;
}

static struct flow_value load(const struct flow_path *path, struct flow_value place)
{
    for (size_t i = path->push_count; i--;)
        if (is_sum(place, path->pushes[i].place.base, path->pushes[i].place.offset))
            return path->pushes[i].value;
    /* What lies below the first stack pointer was put there since. */
    if (place.kind != FLOW_SUM || (place.base == UNWIND_SP && place.offset < 0))
        return (struct flow_value){FLOW_UNKNOWN};
    return (struct flow_value){FLOW_LOADED, place.base, place.offset};
}

static void move_stack(struct flow_path *path, struct flow_value top)
{
    path->registers[UNWIND_SP] = top;
    while (path->push_count && top.kind == FLOW_SUM &&
           path->pushes[path->push_count - 1].place.base == top.base &&
           path->pushes[path->push_count - 1].place.offset < top.offset)
        path->push_count--;
}

static void push(struct flow_path *path, struct flow_value value)
{
    struct flow_value top = path->registers[UNWIND_SP] = plus(path->registers[UNWIND_SP], -8);
    path->is_leaving = false;
    if (top.kind == FLOW_SUM && path->push_count < PUSHES_MAX) {
        path->pushes[path->push_count].place = top;
        path->pushes[path->push_count++].value = value;
    }
}

static struct flow_value pop(struct flow_path *path)
{
    struct flow_value value = load(path, path->registers[UNWIND_SP]);
    move_stack(path, plus(path->registers[UNWIND_SP], 8));
    return value;
}

/* A function changes the others only after it has pushed them, and pops them in the end. */
static void forget_scratch(struct flow_path *path, unsigned spared)
{
    for (unsigned i = 0; i < UNWIND_REGISTER_COUNT; i++)
        if (!((CALLEE_SAVED | 1U << UNWIND_SP | spared) >> i & 1))
            path->registers[i].kind = FLOW_UNKNOWN;
}

/* A mov or a lea. `first` is its register operand, and `second` the other or its base. */
static void run_move(struct flow_path *path, const struct x86_decoder *in, unsigned first,
                     unsigned second)
{
    bool is_direct = in->modrm >> 6 == 3, has_sib = !is_direct && (in->modrm & 7) == 4;
    bool is_indexed = has_sib && ((in->sib >> 3 & 7) != 4 || in->rex & REX_X);
    bool has_base = in->modrm >> 6 || ((has_sib ? in->sib : in->modrm) & 7) != 5;
    bool is_store = in->opcode == 0x89;
    bool is_plain = in->opcode == 0x8d ? has_base && !is_indexed : is_direct;
    unsigned to = is_store ? second : first, from = is_store ? first : second;
    struct flow_value value = {FLOW_UNKNOWN};
    if (is_store && !is_direct)
        return;
    if (is_plain && (from == UNWIND_SP || (from == UNWIND_FP && to == UNWIND_SP)))
        value = plus(path->registers[from], in->displacement);
    if (to == UNWIND_SP)
        move_stack(path, value);
    else
        path->registers[to] = to == UNWIND_FP ? value : (struct flow_value){FLOW_UNKNOWN};
}

/* An instruction with a ModRM operand, as far as it concerns the stack and frame pointers. */
static void run_with_operand(struct flow_path *path, const struct x86_decoder *in)
{
    struct flow_value *registers = path->registers, unknown = {FLOW_UNKNOWN};
    unsigned extension = in->modrm >> 3 & 7, opcode = in->opcode;
    bool is_direct = in->modrm >> 6 == 3, has_sib = !is_direct && (in->modrm & 7) == 4;
    unsigned first = x86_register(extension, in->rex & REX_R);
    unsigned second = x86_register(has_sib ? in->sib : in->modrm, in->rex & REX_B);
    bool is_on_stack = is_direct && second == UNWIND_SP;
    if (!in->is_one_byte) {
        if (opcode >> 4 == 4 && first == UNWIND_SP) /* cmov */
            move_stack(path, unknown);
    } else if (opcode == 0x89 || opcode == 0x8b || opcode == 0x8d) { /* mov, lea */
        run_move(path, in, first, second);
    } else if (opcode == 0x81 || opcode == 0x83) {
        if (is_on_stack && (extension == 0 || extension == 5))
            move_stack(path,
                       plus(registers[UNWIND_SP], extension ? -in->immediate : in->immediate));
        else if (is_on_stack)
            move_stack(path, unknown);
    } else if (opcode < 0x40 || opcode == 0x87) {
        /* Even a comparison, which ends a loop that probes the stack a page at a time. */
        if (is_on_stack || first == UNWIND_SP)
            move_stack(path, unknown);
    } else if (is_on_stack) {
        move_stack(path, unknown);
    }
}

/* Any instruction that goes on to the next. */
static void run(struct flow_path *path, const struct x86_decoder *in)
{
    struct flow_value *registers = path->registers;
    unsigned opcode = in->is_one_byte ? in->opcode : 0, extension = in->modrm >> 3 & 7;
    unsigned named = x86_register(opcode, in->rex & REX_B);
    if (opcode >> 3 == 0x50 >> 3) {
        push(path, registers[named]);
    } else if (opcode >> 3 == 0x58 >> 3) {
        struct flow_value value = pop(path);
        registers[named] = value;
        path->is_leaving |= CALLEE_SAVED >> named & 1 && value.kind != FLOW_UNKNOWN;
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               (opcode == 0xff && extension == 6)) {
        push(path, (struct flow_value){FLOW_UNKNOWN});
    } else if (opcode == 0x8f || opcode == 0x9d) {
        pop(path);
        forget_scratch(path, 0);
    } else if (opcode == 0xc9) { /* leave */
        move_stack(path, registers[UNWIND_FP]);
        registers[UNWIND_FP] = pop(path);
    } else if (opcode == 0xc8 || (opcode == 0x94 && named == UNWIND_SP)) { /* enter, xchg */
        registers[UNWIND_SP].kind = registers[UNWIND_FP].kind = FLOW_UNKNOWN;
    } else if (opcode == 0xb8 || (!in->is_one_byte && !in->is_vector && in->opcode == 0x05)) {
        /* vfork keeps its return address in one of these during its system call. */
        forget_scratch(path, 1 << UNWIND_RDX | 1 << UNWIND_RDI);
    } else {
        if (in->has_modrm && !in->is_vector && in->rex & REX_W)
            run_with_operand(path, in);
        forget_scratch(path, 0);
    }
}

static void add_path(struct flow_search *search, const struct flow_path *path, bool is_urgent)
{
    if (search->count == PATHS_MAX) {
        search->is_unsure = true;
        return;
    }
    if (is_urgent)
        search->first = (search->first + PATHS_MAX - 1) % PATHS_MAX;
    search->paths[(search->first + (is_urgent ? 0 : search->count)) % PATHS_MAX] = *path;
    search->count++;
}

/* A collision only has a path followed twice. */
static bool is_first_visit(struct flow_search *search, const struct flow_path *path)
{
    struct flow_value top = path->registers[UNWIND_SP];
    uint64_t key = path->address ^ (top.kind == FLOW_SUM ? (uint64_t)(top.offset + 1) << 40 : 0);
    uint64_t *seen = &search->seen[key * UINT64_C(0x9e3779b97f4a7c15) >> 32 & (SEEN_SIZE - 1)];
    bool is_first = *seen != key;
    *seen = key;
    return is_first;
}

static void begin(struct flow_search *search, uint64_t address, bool is_from_start, uint64_t goal)
{
    search->is_from_start = is_from_start;
    search->goal = goal;
    search->is_unsure = false;
    search->first = 0;
    search->count = 1;
    memset(search->seen, 0, sizeof search->seen);
    search->paths[0] = (struct flow_path){address};
    for (unsigned i = 0; i < UNWIND_REGISTER_COUNT; i++)
        search->paths[0].registers[i] = (struct flow_value){FLOW_SUM, (uint8_t)i};
}

static bool find_path(struct flow_reader *reader, struct flow_search *search,
                      struct flow_path *path);

static enum flow_ending judge_callee(struct flow_reader *reader, uint64_t start)
{
    struct flow_path path;
    begin(&reader->callee, start, true, 0);
    if (find_path(reader, &reader->callee, &path))
        return FLOW_RETURNS;
    return reader->callee.is_unsure ? FLOW_MAY_RETURN : FLOW_NEVER_RETURNS;
}

/* The path is just after a call. `callee` is 0 for one through a pointer. */
static void pass_call(struct flow_reader *reader, struct flow_search *search,
                      struct flow_path *path, uint64_t callee)
{
    enum flow_ending ending =
        callee && search == &reader->own ? judge_callee(reader, callee) : FLOW_MAY_RETURN;
    struct flow_value top = path->registers[UNWIND_SP];
    forget_scratch(path, 0);
    path->is_leaving = false;
    if (ending == FLOW_MAY_RETURN && top.kind == FLOW_SUM && top.base == UNWIND_SP)
        path->call_alignments |= (uint16_t)(1U << (top.offset & 15));
    if (ending != FLOW_NEVER_RETURNS || path->address == search->goal)
        add_path(search, path, ending == FLOW_RETURNS);
}

static bool is_sound_return(struct flow_search *search, const struct flow_path *path)
{
    struct flow_value top = path->registers[UNWIND_SP];
    if (search->goal ||
        (search->is_from_start && top.kind == FLOW_SUM && !is_sum(top, UNWIND_SP, 0)))
        return false;
    bool is_aligned =
        top.base != UNWIND_SP || !(path->call_alignments & ~(1U << ((top.offset + 8) & 15)));
    bool is_known = top.kind == FLOW_SUM && (top.base == UNWIND_SP || top.base == UNWIND_FP) &&
                    load(path, top).kind != FLOW_UNKNOWN;
    search->is_unsure |= !is_known || (search->is_from_start && !is_aligned);
    return is_known && is_aligned;
}

/* int3, hlt, and the three instructions that are undefined on purpose. */
static bool is_trap(const struct x86_decoder *in)
{
    if (in->is_one_byte)
        return in->opcode == 0xcc || in->opcode == 0xf4;
    return !in->is_vector && (in->opcode == 0x0b || in->opcode == 0xb9 || in->opcode == 0xff);
}

/* A computed jump, a far call, or a return that no compiler writes. */
static bool goes_out_of_sight(const struct x86_decoder *in)
{
    unsigned opcode = in->is_one_byte ? in->opcode : 0, extension = in->modrm >> 3 & 7;
    return opcode == 0xc2 || opcode == 0xca || opcode == 0xcb || opcode == 0xcf ||
           (opcode == 0xff && extension >= 3 && extension <= 5);
}

/* To the goal, or else to where the path ends or is put back among the others. */
static bool follow_path(struct flow_reader *reader, struct flow_search *search,
                        struct flow_path *path)
{
    while (!search->goal || path->address != search->goal) {
        struct x86_decoder in;
        if (!fetch(reader, path->address, &in)) {
            search->is_unsure = true;
            return false;
        }
        unsigned opcode = in.is_one_byte ? in.opcode : 0, extension = in.modrm >> 3 & 7;
        path->address += in.size;
        uint64_t target = path->address + (uint64_t)in.immediate;
        if (opcode == 0xc3)
            return is_sound_return(search, path);
        if (is_trap(&in))
            return false;
        if (opcode == 0xe8 || (opcode == 0xff && extension == 2)) {
            pass_call(reader, search, path, opcode == 0xe8 ? target : 0);
            return false;
        }
        /* These are tail calls. Any other computed jump may be that of a switch. */
        if (opcode == 0xff && extension == 4 && (in.modrm == 0x25 || path->is_leaving) &&
            !search->is_from_start)
            return is_sound_return(search, path);
        if (goes_out_of_sight(&in)) {
            search->is_unsure = true;
            return false;
        }
        if (!in.is_jump) {
            run(path, &in);
            continue;
        }
        path->is_leaving = false;
        if (opcode != 0xe9 && opcode != 0xeb)
            add_path(search, path, true);
        path->address = target;
        if (!is_first_visit(search, path))
            return false;
    }
    return true;
}

/* Paths with the fewest doubtful calls come first. */
static bool find_path(struct flow_reader *reader, struct flow_search *search,
                      struct flow_path *path)
{
    while (search->count) {
        *path = search->paths[search->first];
        search->first = (search->first + 1) % PATHS_MAX;
        search->count--;
        if (is_first_visit(search, path) && follow_path(reader, search, path))
            return true;
    }
    return false;
}

static void start_rule(struct rule_draft *rule, unsigned base, int32_t offset)
{
    rule_start(rule, COLUMN_IP, offset);
    rule->head.cfa.source = (uint16_t)base;
    rule->head.is_inferred = true;
}

static void add_step(struct rule_draft *rule, unsigned column, struct flow_value value)
{
    struct unwind_step step = {(uint8_t)column, STEP_UNDEFINED};
    if (value.kind == FLOW_LOADED && value.base == rule->head.cfa.source)
        step =
            (struct unwind_step){step.column, STEP_SAVED, 0, value.offset - rule->head.cfa.offset};
    else if (value.kind == FLOW_SUM)
        step = (struct unwind_step){step.column, STEP_REGISTER, value.base, value.offset};
    if (!is_sum(value, column, 0))
        rule->steps[rule->head.step_count++] = step;
}

static bool rule_from_return(struct flow_reader *reader, uint64_t address, bool is_return,
                             struct rule_draft *rule)
{
    struct flow_search *search = &reader->own;
    struct flow_path path;
    struct x86_decoder call;
    begin(search, address, false, 0);
    if (is_return) {
        bool is_direct = fetch(reader, address - 5, &call) && call.is_one_byte &&
                         call.opcode == 0xe8 && call.size == 5;
        uint64_t callee = is_direct ? address + (uint64_t)call.immediate : 0;
        path = search->paths[--search->count];
        pass_call(reader, search, &path,
                  callee - reader->segment->address < reader->segment->size ? callee : 0);
    }
    if (!find_path(reader, search, &path))
        return false;
    struct flow_value top = path.registers[UNWIND_SP];
    start_rule(rule, top.base, top.offset + 8);
    add_step(rule, COLUMN_IP, load(&path, top));
    for (unsigned i = 0; i < UNWIND_REGISTER_COUNT; i++)
        if (CALLEE_SAVED >> i & 1)
            add_step(rule, i, path.registers[i]);
    return true;
}

/* The places shortly before the address that a `call` or a `lea` refers to. */
static size_t find_starts(const struct flow_reader *reader, uint64_t address, uint64_t reach,
                          uint64_t *starts)
{
    const struct segment *segment = reader->segment;
    uint64_t into = address - segment->address;
    uint64_t first = into - MIN(into, reach);
    size_t size = MIN(segment->size, into + reach) - first, count = 0;
    AUTO_FREE uint8_t *code = malloc(size);
    if (!code || !file_read(reader->elf->file, segment->offset + first, code, size))
        return 0;
    for (size_t i = 3; i + 4 <= size && count < STARTS_MAX; i++) {
        if (code[i - 1] != 0xe8 &&
            (code[i - 2] != 0x8d || (code[i - 1] & 0xc7) != 5 || (code[i - 3] & 0xfb) != 0x48))
            continue;
        int32_t distance;
        memcpy(&distance, code + i, sizeof distance);
        uint64_t start = segment->address + first + i + 4 + (uint64_t)(int64_t)distance;
        if (address - start <= FUNCTION_BYTES_MAX && !memmem(starts, count * 8, &start, 8))
            starts[count++] = start;
    }
    return count;
}

/* False unless the path leaves the stack or the frame pointer at a known distance from its start.
 */
static bool rule_after_path(const struct flow_path *path, struct rule_draft *rule)
{
    unsigned base = path->registers[UNWIND_SP].kind == FLOW_SUM ? UNWIND_SP : UNWIND_FP;
    struct flow_value top = path->registers[base];
    if (top.kind != FLOW_SUM || top.base != UNWIND_SP || top.offset > 0 ||
        (path->push_count && path->pushes[0].place.offset >= 0))
        return false;
    start_rule(rule, base, 8 - top.offset);
    rule_add_saved(rule, COLUMN_IP, -8);
    for (unsigned column = 0; column < UNWIND_REGISTER_COUNT; column++) {
        size_t i = 0;
        while (i < path->push_count && !is_sum(path->pushes[i].value, column, 0))
            i++;
        if (CALLEE_SAVED >> column & 1 && i < path->push_count)
            rule_add_saved(rule, column, path->pushes[i].place.offset - 8);
        else if (CALLEE_SAVED >> column & 1 && !is_sum(path->registers[column], column, 0))
            add_step(rule, column, (struct flow_value){FLOW_UNKNOWN});
    }
    return true;
}

/* All the starts that lead to the address must agree. */
static bool rule_from_start(struct flow_reader *reader, uint64_t address, bool is_return,
                            struct rule_draft *rule)
{
    uint64_t starts[STARTS_MAX];
    /* A wide search is too slow for an interpreter's thousands of computed jumps. */
    uint64_t reach = reader->own.is_unsure ? NEAR_REFERENCE : FAR_REFERENCE;
    bool found = false;
    for (size_t i = find_starts(reader, address - is_return, reach, starts); i--;) {
        struct flow_path path;
        struct unwind_step before = rule->head.cfa;
        reader->steps_left = STEPS_MAX / 8;
        begin(&reader->own, starts[i], true, address);
        if (!find_path(reader, &reader->own, &path) || path.call_alignments & ~(1U << 8) ||
            !rule_after_path(&path, rule))
            continue;
        if (found && memcmp(&before, &rule->head.cfa, sizeof before) != 0)
            return false;
        found = true;
    }
    return found;
}

bool code_flow_rule(const struct elf_file *elf, uint64_t address, bool is_return,
                    struct rule_draft *rule)
{
    const struct segment *segment = elf_segment_at(&elf->layout, address - is_return);
    AUTO_FREE struct flow_reader *reader = segment ? malloc(sizeof *reader) : NULL;
    if (!reader)
        return false;
    reader->elf = elf;
    reader->segment = segment;
    reader->steps_left = STEPS_MAX;
    for (size_t i = 0; i < BLOCK_COUNT; i++)
        reader->blocks[i].number = 0;
    return rule_from_return(reader, address, is_return, rule) ||
           rule_from_start(reader, address, is_return, rule);
}

#else

bool code_flow_rule(const struct elf_file *elf, uint64_t address, bool is_return,
                    struct rule_draft *rule)
{
    (void)elf, (void)address, (void)is_return, (void)rule;
    return false;
}

#endif
