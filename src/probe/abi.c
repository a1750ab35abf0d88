#include "probe/abi.h"

#include "probe/abi_class.h"

static const uint8_t x86_64_arguments[] = {5, 4, 1, 2, 8, 9};
static const uint8_t x86_64_results[] = {0, 1};
static const uint8_t arm64_arguments[] = {0, 1, 2, 3, 4, 5, 6, 7};

enum {
    VECTOR_ARGUMENTS = 8,
    PIECES_MAX = 8,
};

static const char reason_doubt[] = "the calling convention leaves its place in doubt";

/* What is left to hand out. */
struct abi_allocator {
    struct arena *arena;
    enum machine machine;
    const uint8_t *registers;
    unsigned register_count;
    unsigned next_register;
    unsigned next_vector;
    uint64_t stack; /* bytes of arguments so far */
    bool in_doubt;
    bool failed;
};

static struct abi_allocator allocator_for(struct arena *arena, enum machine machine, bool is_result)
{
    if (machine == MACHINE_ARM64)
        return (struct abi_allocator){arena, machine, arm64_arguments, COUNT_OF(arm64_arguments)};
    if (is_result)
        return (struct abi_allocator){arena, machine, x86_64_results, COUNT_OF(x86_64_results)};
    return (struct abi_allocator){arena, machine, x86_64_arguments, COUNT_OF(x86_64_arguments)};
}

static struct piece make_piece(struct abi_allocator *allocator, enum piece_kind kind, uint64_t bits,
                               const struct operation *operations, size_t count)
{
    struct piece piece = {kind, bits};
    allocator->failed |= !operations_copy((struct operations){operations, count}, allocator->arena,
                                          &piece.operations);
    return piece;
}

static struct piece take_register(struct abi_allocator *allocator, enum piece_kind kind,
                                  uint64_t bits)
{
    struct operation read = {OP_REGISTER,
                             .value = allocator->registers[allocator->next_register++]};
    return make_piece(allocator, kind, bits, &read, 1);
}

static struct piece vector_half(struct abi_allocator *allocator, uint64_t bits, uint32_t offset)
{
    struct operation read = {OP_VECTOR, .offset = offset, .value = allocator->next_vector - 1};
    return make_piece(allocator, PIECE_VALUE, bits, &read, 1);
}

static struct piece take_stack(struct abi_allocator *allocator, uint64_t size, uint64_t alignment,
                               bool is_indirect)
{
    allocator->stack = ALIGN_UP(allocator->stack, MAX(alignment, UINT64_C(8)));
    uint64_t return_address = allocator->machine == MACHINE_X86_64 ? 8 : 0;
    struct operation steps[] = {
        {OP_REGISTER, .value = stack_register(allocator->machine)},
        {OP_OFFSET, .value = (int64_t)(allocator->stack + return_address)},
        {OP_LOAD, 8},
    };
    allocator->stack += size;
    return make_piece(allocator, PIECE_MEMORY, 0, steps, is_indirect ? 3 : 2);
}

static struct piece take_word(struct abi_allocator *allocator, bool is_indirect)
{
    if (allocator->next_register >= allocator->register_count)
        return take_stack(allocator, 8, 8, is_indirect);
    return take_register(allocator, is_indirect ? PIECE_MEMORY : PIECE_VALUE, 0);
}

/* Returns how many pieces it made; 0 if the registers do not hold it all. */
static size_t take_registers(struct abi_allocator *allocator, const struct abi_class *class,
                             struct piece *pieces)
{
    unsigned general = 0, vectors = 0;
    for (size_t i = 0; i < class->count; i++) {
        general += class->parts[i] == PART_GENERAL;
        vectors += class->parts[i] == PART_VECTOR;
    }
    bool is_arm64 = allocator->machine == MACHINE_ARM64;
    if (is_arm64 && general && class->alignment == 16)
        allocator->next_register = ALIGN_UP(allocator->next_register, 2);
    if (allocator->next_register + general > allocator->register_count ||
        allocator->next_vector + vectors > VECTOR_ARGUMENTS) {
        /* Only on x86-64 may a later, smaller argument have the registers that are left. */
        if (is_arm64 && general)
            allocator->next_register = allocator->register_count;
        if (is_arm64 && vectors)
            allocator->next_vector = VECTOR_ARGUMENTS;
        return 0;
    }
    for (size_t i = 0; i < class->count; i++) {
        allocator->next_vector += class->parts[i] == PART_VECTOR;
        if (class->parts[i] == PART_GENERAL)
            pieces[i] = take_register(allocator, PIECE_VALUE, class->part_bits);
        else
            pieces[i] =
                vector_half(allocator, class->part_bits, class->parts[i] == PART_UPPER ? 8 : 0);
    }
    return class->count;
}

static void set_pieces(struct abi_allocator *allocator, struct variable *variable,
                       struct ctype *type, const struct piece *pieces, size_t count)
{
    variable->type = type;
    variable->pieces = arena_copy(allocator->arena, pieces, count * sizeof *pieces);
    variable->piece_count = count;
    allocator->failed |= !variable->pieces;
}

static void place_argument(struct abi_allocator *allocator, struct ctype *type,
                           struct variable *variable)
{
    struct abi_class class = abi_classify(allocator->machine, type);
    struct piece pieces[PIECES_MAX] = {{.reason = reason_doubt}};
    size_t count = 0;
    allocator->in_doubt |= class.passing == ABI_DOUBT;
    if (allocator->in_doubt)
        count = 1;
    else if (class.passing == ABI_INDIRECT)
        pieces[count++] = take_word(allocator, true);
    else if (class.passing == ABI_REGISTERS)
        count = take_registers(allocator, &class, pieces);
    if (!count && class.must_fit) {
        allocator->in_doubt = true;
        count = 1;
    }
    if (!count)
        pieces[count++] = take_stack(allocator, type->size, class.alignment, false);
    set_pieces(allocator, variable, type, pieces, count);
}

static void place_result(struct abi_allocator *arguments, struct ctype *type,
                         struct variable *variable)
{
    struct abi_allocator allocator = allocator_for(arguments->arena, arguments->machine, true);
    struct abi_class class = {ABI_REGISTERS};
    struct piece pieces[PIECES_MAX] = {{.reason = reason_doubt}};
    size_t count = 1;
    if (type->kind != CTYPE_VOID)
        class = abi_classify(allocator.machine, type);
    if (class.passing == ABI_REGISTERS) {
        count = take_registers(&allocator, &class, pieces);
    } else if (class.passing == ABI_X87) {
        pieces[0].reason = "it is in an x87 register, which the kernel does not give to BPF";
    } else if (allocator.machine == MACHINE_ARM64) {
        if (class.passing != ABI_DOUBT)
            pieces[0].reason = "it is returned in memory whose address arm64 does not keep";
    } else if (class.passing == ABI_DOUBT) {
        arguments->in_doubt = true; /* its address may be a hidden first argument */
    } else {
        pieces[0] = take_register(&allocator, PIECE_MEMORY, 0);
        arguments->next_register++;
    }
    set_pieces(&allocator, variable, type, pieces, count);
    arguments->failed |= allocator.failed;
}

struct error *abi_place(struct arena *arena, enum machine machine,
                        const struct signature *signature, struct variable *arguments,
                        struct variable *result)
{
    struct abi_allocator allocator = allocator_for(arena, machine, false);
    place_result(&allocator, signature->result, result);
    for (size_t i = 0; i < signature->argument_count; i++)
        place_argument(&allocator, signature->arguments[i], &arguments[i]);
    return allocator.failed ? error_no_memory() : NULL;
}

static struct variable *raw_word(struct abi_allocator allocator, const char *name, unsigned index)
{
    if (index > allocator.register_count)
        allocator.stack = (uint64_t)(index - allocator.register_count) * 8;
    allocator.next_register = index;
    struct piece piece = take_word(&allocator, false);
    struct ctype *type = ctype_integer(allocator.arena, 8, true);
    return allocator.failed
               ? NULL
               : variable_create(allocator.arena, name, type, piece.kind, piece.operations);
}

struct variable *abi_raw_argument(struct arena *arena, enum machine machine, unsigned index)
{
    return raw_word(allocator_for(arena, machine, false), "$arg", index);
}

struct variable *abi_raw_result(struct arena *arena, enum machine machine)
{
    return raw_word(allocator_for(arena, machine, true), "$retval", 0);
}
