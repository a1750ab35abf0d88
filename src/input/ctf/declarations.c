#include "input/ctf/declarations.h"

enum {
    NESTING_MAX = 32,
    NAMES_MAX = 4096,
    MEMBERS_MAX = 1 << 16,
    ALIGNMENT_MAX = 1 << 20,
    NAME_SIZE = 256,
};

typedef ARRAY(struct ctf_member) member_list;

static struct ctf_type *keep(struct tsdl_tokens *tokens, const struct ctf_type *type)
{
    struct ctf_type *copy = tokens->fault[0] ? NULL : tokens_allocate(tokens, sizeof *copy);
    return copy ? memcpy(copy, type, sizeof *copy) : NULL;
}

static void *keep_items(struct tsdl_tokens *tokens, const void *items, size_t size)
{
    void *copy = tokens_allocate(tokens, size + 1);
    return copy && size ? memcpy(copy, items, size) : copy;
}

static void *unsupported(struct tsdl_tokens *tokens, const char *what)
{
    tokens->is_unsupported |= !tokens->fault[0];
    return tokens_fail(tokens, "%s", what);
}

static const struct ctf_type *define(struct tsdl_declarations *declarations, const char *name,
                                     const struct ctf_type *type)
{
    struct tsdl_tokens *tokens = declarations->tokens;
    if (!type || !name[0])
        return type;
    struct ctf_member entry = {keep_items(tokens, name, strlen(name)), type};
    if (!entry.name || declarations->names.count >= NAMES_MAX ||
        !ARRAY_PUSH(&declarations->names, entry))
        return tokens_fail(tokens, "too many types have names");
    return type;
}

static const struct ctf_type *look_up(struct tsdl_declarations *declarations, const char *name)
{
    for (size_t i = declarations->names.count; i--;)
        if (strcmp(declarations->names.items[i].name, name) == 0)
            return declarations->names.items[i].type;
    return tokens_fail(declarations->tokens, "no type is called '%.40s'", name);
}

static bool is_one_of(const char *text, const char *words)
{
    size_t length = strlen(text);
    for (const char *at = words; length && (at = strcasestr(at, text)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static void append_token(struct tsdl_tokens *tokens, char name[NAME_SIZE])
{
    size_t length = strlen(name);
    snprintf(name + length, NAME_SIZE - length, "%s%.*s", length ? " " : "",
             (int)MIN(tokens->length, (size_t)NAME_SIZE), tokens->text);
    tokens_advance(tokens);
}

/* One word, or several of C's own such as `unsigned long`. */
static void take_type_name(struct tsdl_tokens *tokens, char name[NAME_SIZE])
{
    name[0] = 0;
    for (bool is_closed = false; tokens->kind == TOKEN_WORD || tokens_at(tokens, "*");) {
        char word[16];
        snprintf(word, sizeof word, "%.*s", (int)MIN(tokens->length, sizeof word), tokens->text);
        bool is_c = word[0] >= 'a' &&
                    is_one_of(word, "unsigned signed long short int char float double void");
        if (tokens_accept(tokens, "const"))
            continue;
        if (word[0] != '*' && name[0] && (is_closed || !is_c))
            break;
        is_closed |= !is_c;
        append_token(tokens, name);
    }
}

enum ctf_order declarations_take_order(struct tsdl_tokens *tokens)
{
    const char *text = tokens_take_text(tokens);
    if (!is_one_of(text, "le be network native"))
        tokens_fail(tokens, "'%.40s' is no byte order", text);
    return is_one_of(text, "le")       ? ORDER_LITTLE
           : is_one_of(text, "native") ? ORDER_OF_TRACE
                                       : ORDER_BIG;
}

static uint32_t take_alignment(struct tsdl_tokens *tokens)
{
    uint64_t bits = tokens_take_number(tokens);
    if (!bits || bits & (bits - 1) || bits > ALIGNMENT_MAX)
        tokens_fail(tokens, "an alignment is not a small power of two");
    return (uint32_t)bits;
}

static void take_property(struct tsdl_tokens *tokens, const char *key, struct ctf_type *type,
                          uint64_t *exponent)
{
    if (!strcmp(key, "align")) {
        type->alignment = take_alignment(tokens);
        return;
    }
    if (!strcmp(key, "byte_order")) {
        type->order = declarations_take_order(tokens);
        return;
    }
    bool is_number = tokens->kind == TOKEN_NUMBER || tokens->kind == TOKEN_MARK;
    uint64_t number = is_number ? tokens_take_number(tokens) : 0;
    const char *text = is_number ? "" : tokens_take_text(tokens);
    if (!strcmp(key, "size") || !strcmp(key, "mant_dig"))
        type->size = (uint32_t)MIN(number, UINT16_MAX);
    else if (!strcmp(key, "exp_dig"))
        *exponent = number;
    else if (!strcmp(key, "signed"))
        type->is_signed = number || is_one_of(text, "true");
    else if (!strcmp(key, "encoding"))
        type->is_text = !is_one_of(text, "none");
    else if (!strcmp(key, "base") && (number == 16 || is_one_of(text, "hexadecimal hex x p")))
        type->display = DISPLAY_HEX;
    else if (!strcmp(key, "base") && (number == 8 || is_one_of(text, "octal oct o")))
        type->display = DISPLAY_OCTAL;
    else if (!strcmp(key, "map") && !strncmp(text, "clock.", 6))
        type->clock = keep_items(tokens, text + 6, strcspn(text + 6, "."));
}

static const struct ctf_type *take_scalar(struct tsdl_tokens *tokens, enum ctf_kind kind)
{
    struct ctf_type type = {kind};
    uint64_t exponent = 0;
    if (kind != CTF_STRING || tokens_at(tokens, "{")) {
        tokens_expect(tokens, "{");
        while (!tokens->fault[0] && !tokens_accept(tokens, "}")) {
            const char *key = tokens_take_text(tokens);
            tokens_expect(tokens, "=");
            take_property(tokens, key, &type, &exponent);
            tokens_expect(tokens, ";");
        }
    }
    if (kind == CTF_FLOAT && !(exponent == 8 && type.size == 24) &&
        !(exponent == 11 && type.size == 53))
        return unsupported(tokens, "floating-point numbers of other than 32 or 64 bits");
    if (kind == CTF_INTEGER && type.size > 64)
        return unsupported(tokens, "integers of more than 64 bits");
    if (kind == CTF_INTEGER && !type.size)
        return tokens_fail(tokens, "an integer has no size");
    type.size += kind == CTF_FLOAT ? (uint32_t)exponent : 0;
    if (!type.alignment || kind == CTF_STRING)
        type.alignment = type.size % 8 && kind != CTF_STRING ? 1 : 8;
    return keep(tokens, &type);
}

/* In `a[2][3]` the first length is the outer one. */
static const struct ctf_type *take_lengths(struct tsdl_tokens *tokens, const struct ctf_type *type,
                                           unsigned depth)
{
    if (!type || !tokens_accept(tokens, "["))
        return type;
    if (depth == NESTING_MAX)
        return tokens_fail(tokens, "arrays nest too deeply");
    struct ctf_type array = {CTF_ARRAY, type->alignment};
    if (tokens->kind == TOKEN_WORD)
        array.reference = tokens_take_text(tokens);
    else
        array.length = tokens_take_number(tokens);
    tokens_expect(tokens, "]");
    array.element = take_lengths(tokens, type, depth + 1);
    return keep(tokens, &array);
}

static struct ctf_member take_declarator(struct tsdl_tokens *tokens, const struct ctf_type *type)
{
    const char *name = tokens_take_text(tokens);
    return (struct ctf_member){name, take_lengths(tokens, type, 0)};
}

bool declarations_take_alias(struct tsdl_declarations *declarations)
{
    struct tsdl_tokens *tokens = declarations->tokens;
    if (tokens_accept(tokens, "typealias")) {
        const struct ctf_type *type = take_lengths(tokens, declarations_take_type(declarations), 0);
        char name[NAME_SIZE];
        tokens_expect(tokens, ":=");
        take_type_name(tokens, name);
        define(declarations, name, type);
        return true;
    }
    if (!tokens_accept(tokens, "typedef"))
        return false;
    const struct ctf_type *type = declarations_take_type(declarations);
    do {
        struct ctf_member alias = take_declarator(tokens, type);
        define(declarations, alias.name, alias.type);
    } while (tokens_accept(tokens, ","));
    return true;
}

static void take_members(struct tsdl_declarations *declarations, struct ctf_type *whole)
{
    struct tsdl_tokens *tokens = declarations->tokens;
    member_list members = {0};
    size_t names_outside = declarations->names.count;
    while (!tokens->fault[0] && !tokens_accept(tokens, "}")) {
        const struct ctf_type *type =
            declarations_take_alias(declarations) ? NULL : declarations_take_type(declarations);
        for (bool more = type && !tokens_at(tokens, ";"); more; more = tokens_accept(tokens, ",")) {
            if (members.count == MEMBERS_MAX ||
                !ARRAY_PUSH(&members, take_declarator(tokens, type)))
                tokens_fail(tokens, "a type has too many members");
            if (whole->kind == CTF_STRUCT)
                whole->alignment = MAX(whole->alignment, type->alignment);
        }
        tokens_expect(tokens, ";");
    }
    declarations->names.count = names_outside;
    whole->count = (uint32_t)members.count;
    whole->members = keep_items(tokens, members.items, members.count * sizeof *members.items);
    free(members.items);
}

/* The name is that of a struct, variant or enum after its keyword; or "". */
static void take_tag(struct tsdl_tokens *tokens, const char *keyword, char name[NAME_SIZE])
{
    snprintf(name, NAME_SIZE, "%s", tokens->kind == TOKEN_WORD ? keyword : "");
    if (name[0])
        append_token(tokens, name);
}

static const struct ctf_type *take_compound(struct tsdl_declarations *declarations,
                                            enum ctf_kind kind)
{
    struct tsdl_tokens *tokens = declarations->tokens;
    struct ctf_type type = {kind, 1};
    char name[NAME_SIZE];
    take_tag(tokens, kind == CTF_STRUCT ? "struct" : "variant", name);
    const char *tag = NULL;
    if (kind == CTF_VARIANT && tokens_accept(tokens, "<")) {
        tag = tokens_take_text(tokens);
        tokens_expect(tokens, ">");
    }
    if (tokens_accept(tokens, "{")) {
        take_members(declarations, &type);
    } else {
        const struct ctf_type *known = look_up(declarations, name);
        type = known ? *known : type;
        name[0] = 0;
    }
    type.reference = tag ? tag : type.reference;
    if (kind == CTF_STRUCT && tokens_accept(tokens, "align")) {
        tokens_expect(tokens, "(");
        uint32_t least = take_alignment(tokens);
        type.alignment = MAX(type.alignment, least);
        tokens_expect(tokens, ")");
    }
    return define(declarations, name, keep(tokens, &type));
}

static void take_ranges(struct tsdl_tokens *tokens, struct ctf_type *type)
{
    ARRAY(struct ctf_range) ranges = {0};
    for (uint64_t next = 0; !tokens->fault[0] && !tokens_accept(tokens, "}");) {
        struct ctf_range range = {tokens_take_text(tokens), next, next};
        if (tokens_accept(tokens, "="))
            range.low = range.high = tokens_take_number(tokens);
        if (tokens_accept(tokens, "..."))
            range.high = tokens_take_number(tokens);
        next = range.high + 1;
        if (ranges.count == MEMBERS_MAX || !ARRAY_PUSH(&ranges, range))
            tokens_fail(tokens, "an enum has too many labels");
        if (!tokens_at(tokens, "}"))
            tokens_expect(tokens, ",");
    }
    type->range_count = (uint32_t)ranges.count;
    type->ranges = keep_items(tokens, ranges.items, ranges.count * sizeof *ranges.items);
    free(ranges.items);
}

static const struct ctf_type *take_enum(struct tsdl_declarations *declarations)
{
    struct tsdl_tokens *tokens = declarations->tokens;
    char name[NAME_SIZE];
    take_tag(tokens, "enum", name);
    if (!tokens_at(tokens, ":") && !tokens_at(tokens, "{"))
        return look_up(declarations, name);
    const struct ctf_type *container = tokens_accept(tokens, ":")
                                           ? declarations_take_type(declarations)
                                           : look_up(declarations, "int");
    if (!container || container->kind != CTF_INTEGER)
        return tokens_fail(tokens, "an enum is not held in an integer");
    struct ctf_type type = *container;
    type.kind = CTF_ENUM;
    tokens_expect(tokens, "{");
    take_ranges(tokens, &type);
    return define(declarations, name, keep(tokens, &type));
}

static const struct ctf_type *take_type(struct tsdl_declarations *declarations)
{
    struct tsdl_tokens *tokens = declarations->tokens;
    tokens_accept(tokens, "const");
    if (tokens_accept(tokens, "integer"))
        return take_scalar(tokens, CTF_INTEGER);
    if (tokens_accept(tokens, "floating_point"))
        return take_scalar(tokens, CTF_FLOAT);
    if (tokens_accept(tokens, "string"))
        return take_scalar(tokens, CTF_STRING);
    if (tokens_accept(tokens, "struct"))
        return take_compound(declarations, CTF_STRUCT);
    if (tokens_accept(tokens, "variant"))
        return take_compound(declarations, CTF_VARIANT);
    if (tokens_accept(tokens, "enum"))
        return take_enum(declarations);
    char name[NAME_SIZE];
    take_type_name(tokens, name);
    return name[0] ? look_up(declarations, name) : tokens_fail(tokens, "a type is missing");
}

const struct ctf_type *declarations_take_type(struct tsdl_declarations *declarations)
{
    if (declarations->depth == NESTING_MAX)
        return tokens_fail(declarations->tokens, "types nest too deeply");
    declarations->depth++;
    const struct ctf_type *type = take_type(declarations);
    declarations->depth--;
    return type;
}
