/* A USDT argument is a size and an operand in the assembler's own notation. */
#include <ctype.h>

#include "probe/usdt/usdt.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_."

struct usdt_operand {
    const char *next;
    const struct probe_plan *plan;
    struct symbol_finder symbols;
    bool has_symbol;
    size_t count;
    struct operation operations[16];
};

static bool push(struct usdt_operand *operand, enum operation_code code, int64_t value)
{
    if (operand->count == COUNT_OF(operand->operations))
        return false;
    operand->operations[operand->count++] = (struct operation){code, .value = value};
    return true;
}

static bool accept(struct usdt_operand *operand, const char *symbol)
{
    if (strncmp(operand->next, symbol, strlen(symbol)) != 0)
        return false;
    operand->next += strlen(symbol);
    return true;
}

static bool read_name(struct usdt_operand *operand, char *name, size_t size)
{
    size_t length = strspn(operand->next, NAME_CHARACTERS);
    snprintf(name, size, "%.*s", (int)MIN(length, size), operand->next);
    operand->next += length;
    return length && length < size;
}

static bool read_number(struct usdt_operand *operand, int64_t *number)
{
    char *end;
    if (!isdigit((unsigned char)operand->next[*operand->next == '-']))
        return false;
    *number = (int64_t)strtoull(operand->next, &end, 0);
    operand->next = end;
    return true;
}

static bool read_vector(struct usdt_operand *operand, const char *name)
{
    bool is_x86 = operand->plan->machine == MACHINE_X86_64;
    if (is_x86 ? strncmp(name, "xmm", 3) != 0 : !strchr("vdsq", *name))
        return false;
    char *end;
    unsigned long number = strtoul(name + (is_x86 ? 3 : 1), &end, 10);
    return !*end && number < (is_x86 ? 16 : 32) && operand->plan->can_read_vectors &&
           push(operand, OP_VECTOR, (int64_t)number);
}

/* A part of an address must be a whole register. */
static bool read_register(struct usdt_operand *operand, bool is_address)
{
    char name[8];
    unsigned bytes;
    if ((operand->plan->machine == MACHINE_X86_64 && !accept(operand, "%")) ||
        !read_name(operand, name, sizeof name))
        return false;
    if (!strcmp(name, "xzr") || !strcmp(name, "wzr"))
        return push(operand, OP_CONSTANT, 0);
    int number = register_find(operand->plan->machine, name, &bytes);
    if (number < 0)
        return !is_address && read_vector(operand, name);
    return (!is_address || bytes == 8) && push(operand, OP_REGISTER, number);
}

/* Such as 16, -8, table, 16+table or table+16; or nothing. */
static bool read_displacement(struct usdt_operand *operand)
{
    uint64_t sum = 0;
    while (*operand->next && *operand->next != '(') {
        accept(operand, "+");
        int64_t number;
        char name[256];
        uint64_t address;
        if (read_number(operand, &number)) {
            sum += (uint64_t)number;
            continue;
        }
        if (operand->has_symbol || !read_name(operand, name, sizeof name) ||
            !operand->symbols.find(operand->symbols.context, name, &address))
            return false;
        operand->has_symbol = true;
        sum += address;
    }
    return push(operand, operand->has_symbol ? OP_ADDRESS : OP_CONSTANT, (int64_t)sum);
}

static bool read_x86_address(struct usdt_operand *operand)
{
    int64_t scale = 1;
    if (!read_displacement(operand))
        return false;
    if (!accept(operand, "(") || accept(operand, "%rip)"))
        return operand->has_symbol;
    if (*operand->next != ',' && !(read_register(operand, true) && push(operand, OP_ADD, 0)))
        return false;
    if (accept(operand, ",") &&
        !(read_register(operand, true) && (!accept(operand, ",") || read_number(operand, &scale)) &&
          push(operand, OP_CONSTANT, scale) && push(operand, OP_MULTIPLY, 0) &&
          push(operand, OP_ADD, 0)))
        return false;
    return accept(operand, ")");
}

static bool read_arm64_address(struct usdt_operand *operand)
{
    int64_t number;
    if (!read_register(operand, true))
        return false;
    if (!accept(operand, ", "))
        return accept(operand, "]");
    accept(operand, "#");
    if (read_number(operand, &number))
        return push(operand, OP_OFFSET, number) && accept(operand, "]");
    if (!read_register(operand, true))
        return false;
    if (accept(operand, ", lsl ")) {
        accept(operand, "#");
        if (!read_number(operand, &number) || !push(operand, OP_CONSTANT, number) ||
            !push(operand, OP_SHIFT_LEFT, 0))
            return false;
    }
    return push(operand, OP_ADD, 0) && accept(operand, "]");
}

static enum piece_kind read_operand(struct usdt_operand *operand)
{
    int64_t number;
    if (operand->plan->machine == MACHINE_ARM64) {
        if (accept(operand, "["))
            return read_arm64_address(operand) ? PIECE_MEMORY : PIECE_MISSING;
        accept(operand, "#");
        if (read_number(operand, &number))
            return push(operand, OP_CONSTANT, number) ? PIECE_VALUE : PIECE_MISSING;
    } else if (accept(operand, "$")) {
        return *operand->next && read_displacement(operand) ? PIECE_VALUE : PIECE_MISSING;
    } else if (*operand->next != '%') {
        return read_x86_address(operand) ? PIECE_MEMORY : PIECE_MISSING;
    }
    return read_register(operand, false) ? PIECE_VALUE : PIECE_MISSING;
}

static size_t argument_length(const char *text)
{
    size_t length = 0;
    for (bool in_brackets = false; text[length] && (in_brackets || text[length] != ' '); length++)
        in_brackets = text[length] == '[' || (in_brackets && text[length] != ']');
    return length;
}

struct variable *usdt_argument(const char **text, const struct probe_plan *plan,
                               struct symbol_finder symbols, struct arena *arena)
{
    size_t length = argument_length(*text);
    const char *argument = arena_copy(arena, *text, length);
    *text += length + strspn(*text + length, " ");
    if (!argument)
        return NULL;
    struct usdt_operand operand = {argument, plan, symbols};
    bool is_signed = accept(&operand, "-");
    int64_t size = 0;
    read_number(&operand, &size);
    bool is_float = accept(&operand, "f");
    bool has_size = accept(&operand, "@") &&
                    (size == 8 || size == 4 || (!is_float && (size == 2 || size == 1)));
    enum piece_kind kind = has_size ? read_operand(&operand) : PIECE_MISSING;
    struct ctype *type = arena_allocate(arena, sizeof *type);
    const struct ctype *integer = ctype_integer(arena, has_size ? (unsigned)size : 8, is_signed);
    if (!type || !integer)
        return NULL;
    *type = is_float && has_size
                ? (struct ctype){CTYPE_FLOAT, size == 4 ? "float" : "double", (uint64_t)size}
                : *integer;
    if (kind != PIECE_MISSING && !*operand.next)
        return variable_create(arena, NULL, type, kind,
                               (struct operations){operand.operations, operand.count});
    static const struct piece missing = {
        PIECE_MISSING, .reason = "its note describes it in a way that weft cannot follow"};
    struct variable unread = {.type = type, .pieces = &missing, .piece_count = 1};
    return arena_copy(arena, &unread, sizeof unread);
}
