#include "probe/operation.h"

#include <inttypes.h>

static const char *const x86_64_names[][4] = {
    {"rax", "eax", "ax", "al"},      {"rdx", "edx", "dx", "dl"},
    {"rcx", "ecx", "cx", "cl"},      {"rbx", "ebx", "bx", "bl"},
    {"rsi", "esi", "si", "sil"},     {"rdi", "edi", "di", "dil"},
    {"rbp", "ebp", "bp", "bpl"},     {"rsp", "esp", "sp", "spl"},
    {"r8", "r8d", "r8w", "r8b"},     {"r9", "r9d", "r9w", "r9b"},
    {"r10", "r10d", "r10w", "r10b"}, {"r11", "r11d", "r11w", "r11b"},
    {"r12", "r12d", "r12w", "r12b"}, {"r13", "r13d", "r13w", "r13b"},
    {"r14", "r14d", "r14w", "r14b"}, {"r15", "r15d", "r15w", "r15b"},
};

static const char *const arm64_names[] = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
    "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
    "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",
};

static int find_arm64_register(const char *name, unsigned *bytes)
{
    name = !strcmp(name, "fp") ? "x29" : !strcmp(name, "lr") ? "x30" : name;
    *bytes = *name == 'w' ? 4 : 8;
    for (size_t i = 0; i < COUNT_OF(arm64_names); i++)
        if (!strcmp(name, arm64_names[i]) ||
            (*name == 'w' && *arm64_names[i] == 'x' && !strcmp(name + 1, arm64_names[i] + 1)))
            return (int)i;
    return -1;
}

int register_find(enum machine machine, const char *name, unsigned *bytes)
{
    if (machine == MACHINE_ARM64)
        return find_arm64_register(name, bytes);
    for (size_t i = 0; i < COUNT_OF(x86_64_names); i++) {
        for (size_t width = 0; width < COUNT_OF(x86_64_names[i]); width++) {
            if (!strcmp(name, x86_64_names[i][width])) {
                *bytes = 8U >> width;
                return (int)i;
            }
        }
    }
    return -1;
}

const char *register_name(enum machine machine, unsigned number)
{
    if (machine == MACHINE_ARM64)
        return number < COUNT_OF(arm64_names) ? arm64_names[number] : NULL;
    return number < COUNT_OF(x86_64_names) ? x86_64_names[number][0] : NULL;
}

int operation_effect(const struct operation *operation)
{
    if (operation->code <= OP_PICK)
        return 1;
    return operation->code <= OP_ABSOLUTE || operation->code == OP_SWAP ? 0 : -1;
}

static void describe(const struct operation *operation, enum machine machine, struct buffer *text)
{
    static const char *const names[] = {
        [OP_THREAD_POINTER] = "thread pointer",
        [OP_CONTEXT] = "context",
        [OP_DURATION] = "duration",
        [OP_PICK] = "pick",
        [OP_LOAD] = "load",
        [OP_NOT_NULL] = "not null",
        [OP_ZERO_EXTEND] = "zero-extend",
        [OP_SIGN_EXTEND] = "sign-extend",
        [OP_NEGATE] = "negate",
        [OP_NOT] = "not",
        [OP_ABSOLUTE] = "absolute",
        [OP_ADD] = "add",
        [OP_SUBTRACT] = "subtract",
        [OP_MULTIPLY] = "multiply",
        [OP_DIVIDE] = "divide",
        [OP_MODULO] = "modulo",
        [OP_AND] = "and",
        [OP_OR] = "or",
        [OP_XOR] = "xor",
        [OP_SHIFT_LEFT] = "<<",
        [OP_SHIFT_RIGHT] = ">>",
        [OP_SHIFT_RIGHT_SIGNED] = "signed >>",
        [OP_EQUAL] = "==",
        [OP_NOT_EQUAL] = "!=",
        [OP_LESS] = "<",
        [OP_LESS_EQUAL] = "<=",
        [OP_GREATER] = ">",
        [OP_GREATER_EQUAL] = ">=",
        [OP_SWAP] = "swap",
        [OP_DROP] = "drop",
        [OP_STORE] = "store",
        [OP_COPY] = "copy",
        [OP_STRING] = "string",
    };
    int64_t value = operation->value;
    if (operation->code == OP_CONSTANT)
        buffer_printf(text, "%" PRId64, value);
    else if (operation->code == OP_ADDRESS)
        buffer_printf(text, "address %#" PRIx64, (uint64_t)value);
    else if (operation->code == OP_REGISTER || operation->code == OP_ENTRY_REGISTER)
        buffer_printf(text, "%s%s", operation->code == OP_REGISTER ? "" : "entry's ",
                      register_name(machine, (unsigned)value));
    else if (operation->code == OP_VECTOR)
        buffer_printf(text, "%s%" PRId64, machine == MACHINE_X86_64 ? "xmm" : "v", value);
    else if (operation->code == OP_OFFSET)
        buffer_printf(text, "%+" PRId64, value);
    else if (operation->code == OP_CONTEXT || operation->code == OP_PICK)
        buffer_printf(text, "%s %" PRId64, names[operation->code], value);
    else
        buffer_append_text(text, names[operation->code]);
    if (operation->size)
        buffer_printf(text, " %u", operation->size);
    if (operation->offset)
        buffer_printf(text, " at %u", operation->offset);
}

void operations_describe(struct operations operations, enum machine machine, struct buffer *text)
{
    for (size_t i = 0; i < operations.count; i++) {
        buffer_append_text(text, i ? ", " : "");
        describe(&operations.items[i], machine, text);
    }
}

bool operations_use(struct operations operations, enum operation_code code)
{
    for (size_t i = 0; i < operations.count; i++)
        if (operations.items[i].code == code)
            return true;
    return false;
}

/* Whether the operation could be done without, perhaps by a change to the last one. */
static bool fold(struct operation *last, const struct operation *operation)
{
    if (operation->code == OP_NOT_NULL)
        return last->code == OP_ADDRESS;
    if (operation->code == OP_ZERO_EXTEND)
        return last->code == OP_LOAD && last->size * 8 <= operation->size;
    if (operation->code != OP_OFFSET)
        return false;
    if (last->code != OP_OFFSET && last->code != OP_CONSTANT && last->code != OP_ADDRESS)
        return !operation->value;
    last->value = (int64_t)((uint64_t)last->value + (uint64_t)operation->value);
    return true;
}

void operation_list_add(struct operation_list *list, struct operation operation)
{
    if (list->overflowed || (list->count && fold(&list->items[list->count - 1], &operation)))
        return;
    list->depth += operation_effect(&operation);
    if (list->count == OPERATIONS_MAX || list->depth > OPERATION_DEPTH_MAX)
        list->overflowed = true;
    else
        list->items[list->count++] = operation;
}

void operation_list_append(struct operation_list *list, struct operations operations)
{
    for (size_t i = 0; i < operations.count; i++)
        operation_list_add(list, operations.items[i]);
}

bool operations_copy(struct operations from, struct arena *arena, struct operations *to)
{
    *to = (struct operations){0};
    if (from.count && (to->items = arena_copy(arena, from.items, from.count * sizeof *from.items)))
        to->count = from.count;
    return to->count == from.count;
}
