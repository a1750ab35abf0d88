#include "input/perf_data/stacks.h"

#include <elf.h>
#include <linux/perf_event.h>

#include "base/text.h"
#include "binary/unwind_32.h"

enum {
    CHAIN_LIMIT_DEFAULT = 127,
    PAGE_MASK = 4095,
};

#define CONTEXT_USER_DEFERRED ((uint64_t)-640)

static void add_frame(struct perf_stacks *stacks, const struct frame *frame, bool has_binary)
{
    struct stack *stack = &stacks->stack;
    struct perf_images *images = &stacks->machine->images;
    const struct frame_naming *naming =
        has_binary || (frame->module != &unknown_module && frame->module->kind != MODULE_ELF)
            ? images_name(images, frame, has_binary)
            : NULL;
    size_t count = naming ? naming->count : 1;
    if (stack->count + count > PERF_FRAMES_MAX) {
        stack->end = STACK_TOO_DEEP;
        return;
    }
    memcpy(stacks->frames + stack->count, naming ? naming->named : frame, count * sizeof *frame);
    stack->count += (uint32_t)count;
    uint64_t words[] = {frame->address, (uintptr_t)frame->module + frame->flags};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        stacks->hash = (stacks->hash ^ words[i]) * 0x9e3779b97f4a7c15ULL;
        stacks->hash ^= stacks->hash >> 29;
    }
}

static bool find_code(void *context, uint64_t address, struct code_range *range)
{
    struct perf_stacks *stacks = context;
    const struct code_range *found = stacks->space ? space_find(stacks->space, address) : NULL;
    if (!found)
        return false;
    *range = *found;
    struct perf_image *image = CONTAINER_OF(found->module, struct perf_image, module);
    struct binary *binary = images_open(&stacks->machine->images, image);
    /* Where the file is not laid out like memory, its segments tell one from the other. */
    uint64_t offset = (found->start - found->bias) & ~(uint64_t)PAGE_MASK, start;
    if (binary && (binary_address_of_offset(binary, offset, true, &start))) {
        range->binary = binary;
        range->bias += offset - start;
    }
    return true;
}

static void add_address(struct perf_stacks *stacks, uint64_t context, uint64_t address,
                        uint32_t flags)
{
    struct perf_machine *machine = stacks->machine;
    struct code_range range = {.module = &unknown_module};
    if (context == PERF_CONTEXT_KERNEL) {
        const struct code_range *module = space_find(&machine->kernel_modules, address);
        const struct kernel_image *kernel = &machine->images.kernel;
        range =
            module ? *module
                   : (struct code_range){.bias = kernel->anchor_address, .module = &kernel->module};
    } else if (context == PERF_CONTEXT_USER) {
        find_code(stacks, address, &range);
    }
    struct frame frame = {range.binary ? &range.binary->module : range.module, address - range.bias,
                          .flags = flags};
    add_frame(stacks, &frame, range.binary);
}

static uint64_t context_of(const struct perf_sample *sample)
{
    unsigned mode = sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    return mode == PERF_RECORD_MISC_KERNEL ? PERF_CONTEXT_KERNEL
           : mode == PERF_RECORD_MISC_USER ? PERF_CONTEXT_USER
                                           : PERF_CONTEXT_GUEST;
}

/* The kernel does not say why a chain ends; one that ends in known code is taken to be whole. */
static void add_chain(struct perf_stacks *stacks, const struct perf_sample *sample)
{
    struct stack *stack = &stacks->stack;
    uint64_t context = context_of(sample);
    uint32_t flags = 0, depth = 0;
    for (struct perf_words chain = sample->chain;
         chain.in.left && context != CONTEXT_USER_DEFERRED;) {
        uint64_t address = words_u64(&chain);
        if (address >= PERF_CONTEXT_MAX) {
            context = address;
            flags = 0;
        } else {
            add_address(stacks, context, address, flags);
            flags = FRAME_RETURN_ADDRESS;
            depth++;
        }
    }
    uint16_t limit = sample->counter->chain_limit;
    if (context == CONTEXT_USER_DEFERRED)
        stack->end = STACK_NO_MEMORY;
    else if (depth == (limit ? limit : CHAIN_LIMIT_DEFAULT))
        stack->end = STACK_TOO_DEEP;
    else if (depth && stacks->frames[stack->count - 1].module == &unknown_module)
        stack->end = STACK_NO_MAPPING;
}

static bool read_register(const struct perf_sample *sample, unsigned number, uint64_t *value)
{
    uint64_t mask = sample->counter->user_registers, bit = UINT64_C(1) << number;
    struct perf_words registers = sample->registers;
    words_take(&registers, (uint64_t)__builtin_popcountll(mask & (bit - 1)), sizeof *value);
    *value = words_u64(&registers);
    return mask & bit && !registers.in.failed;
}

/* perf's numbers for the registers, in the order of DWARF's. */
#if defined(__x86_64__)
#define OWN_ARCHITECTURE "x86_64"
static const uint8_t perf_numbers[UNWIND_REGISTER_COUNT] = {0,  3,  2,  1,  4,  5,  6,  7,
                                                            16, 17, 18, 19, 20, 21, 22, 23};
#define PERF_NUMBER(dwarf_number) perf_numbers[dwarf_number]
#else
#define OWN_ARCHITECTURE "aarch64"
#define PERF_NUMBER(dwarf_number) (dwarf_number)
#endif

static bool read_ip(const char *architecture, const struct perf_sample *sample, uint64_t *ip)
{
    static const struct {
        const char *prefix;
        unsigned number;
    } counters[] = {{"x86", 8},    {"i386", 8}, {"i586", 8},  {"i686", 8}, {"aarch64", 32},
                    {"arm64", 32}, {"arm", 15}, {"riscv", 0}, {"ppc", 32}, {"s390", 33}};
    for (size_t i = 0; i < COUNT_OF(counters); i++)
        if (!strncmp(architecture, counters[i].prefix, strlen(counters[i].prefix)))
            return read_register(sample, counters[i].number, ip);
    return false;
}

/* False if they are not those of an i386 or a 32-bit Arm program. */
static bool read_registers_32(const char *architecture, const struct perf_sample *sample,
                              uint64_t ip, struct registers_32 *registers)
{
    static const uint8_t i386_numbers[] = {0, 2, 3, 1, 7, 6, 4, 5};
    bool is_arm = starts_with(architecture, "arm") || starts_with(architecture, "aarch64");
    if (sample->has_wide_registers || !(is_arm || strstr(architecture, "86")))
        return false;
    unsigned last = is_arm ? ARM_PC : I386_EIP;
    *registers = (struct registers_32){is_arm ? EM_ARM : EM_386, .valid = 1U << last};
    registers->values[last] = (uint32_t)ip;
    for (unsigned i = 0; i < last; i++) {
        uint64_t value;
        registers->valid |= (uint32_t)read_register(sample, is_arm ? i : i386_numbers[i], &value)
                            << i;
        registers->values[i] = (uint32_t)value;
    }
    return registers->valid >> (is_arm ? ARM_SP : I386_ESP) & 1;
}

static void add_unwound(struct perf_stacks *stacks, const struct perf_sample *sample)
{
    const char *architecture = stacks->architecture ? stacks->architecture : OWN_ARCHITECTURE;
    struct stack_piece memory = {.size = sample->stack.in.left, .data = sample->stack.in.next};
    struct unwind_request request = {.pieces = &memory, 1, find_code, stacks};
    struct unwind_registers *registers = &request.registers;
    stacks->stack.end = STACK_NO_RULE;
    if (!read_ip(architecture, sample, &registers->ip))
        return;
    for (unsigned i = 0; i < UNWIND_REGISTER_COUNT; i++)
        registers->valid |= (uint32_t)read_register(sample, PERF_NUMBER(i), &registers->values[i])
                            << i;
    struct registers_32 narrow;
    enum stack_end end;
    size_t count;
    if (read_registers_32(architecture, sample, registers->ip, &narrow)) {
        memory.address = narrow.values[narrow.machine == EM_ARM ? ARM_SP : I386_ESP];
        count = unwind_32(stacks->unwinder, &request, &narrow, stacks->unwound, UNWIND_FRAMES_MAX,
                          &end);
    } else if (sample->has_wide_registers && !strcmp(architecture, OWN_ARCHITECTURE) &&
               registers->valid >> UNWIND_SP & 1) {
        memory.address = registers->values[UNWIND_SP];
        count = unwind(stacks->unwinder, &request, stacks->unwound, UNWIND_FRAMES_MAX, &end);
    } else {
        add_address(stacks, PERF_CONTEXT_USER, registers->ip, 0);
        return;
    }
    stacks->stack.end = end;
    for (size_t i = 0; i < count; i++)
        add_frame(stacks, &stacks->unwound[i],
                  images_has_binary(&stacks->machine->images, stacks->unwound[i].module));
}

static uint64_t find_serial(struct perf_stacks *stacks)
{
    uint64_t hash = stacks->hash + stacks->stack.end;
    __auto_type slot = &stacks->recent[hash % STACK_MEMORY_SLOTS];
    if (slot->hash != hash || !slot->serial) {
        slot->hash = hash;
        slot->serial = ++stacks->last_serial;
    }
    return slot->serial;
}

const struct stack *perf_stacks_make(struct perf_stacks *stacks, const struct perf_sample *sample)
{
    const struct perf_counter *counter = sample->counter;
    struct stack *stack = &stacks->stack;
    *stack = (struct stack){stacks->frames};
    stacks->hash = 0;
    const struct perf_process *process =
        map_get(&stacks->machine->processes, (uint32_t)sample->pid);
    stacks->space = process ? &process->space : NULL;
    add_chain(stacks, sample);
    bool has_dump = counter->sample_type & PERF_SAMPLE_STACK_USER;
    if (has_dump && sample->registers.in.left &&
        (!stack->count || stacks->frames[stack->count - 1].module->kind == MODULE_KERNEL))
        add_unwound(stacks, sample);
    else if (!has_dump && counter_has(counter, COUNTER_EXCLUDE_CALLCHAIN_USER))
        stack->end = STACK_NO_MEMORY;
    if (!stack->count) {
        /* A tracepoint's address is only that of the tracepoint. */
        if (!(counter->sample_type & PERF_SAMPLE_IP) || counter->kind == PERF_TYPE_TRACEPOINT)
            return NULL;
        add_address(stacks, context_of(sample), sample->ip, 0);
        stack->end = STACK_NO_MEMORY;
    }
    stack->serial = find_serial(stacks);
    return stack;
}
