#include <ctype.h>
#include <errno.h>

#include "base/units.h"
#include "model/filter_tree.h"

/* Both bound the depth of recursion. */
enum {
    NESTING_MAX = 64,
    NODES_MAX = 2048,
};

struct parser {
    struct filter *filter;
    const char *next;
    int nesting;
};

static uint32_t offset_of(const struct parser *parser, const char *place)
{
    return (uint32_t)(place - parser->filter->text);
}

static struct error *syntax_error(const struct parser *parser, const char *place, const char *cause)
{
    int column = 0;
    for (const char *next = parser->filter->text; next < place; next++)
        column += (*next & 0xc0) != 0x80;
    return error_usage("cannot parse the filter: %s\n%s\n%*s^", cause, parser->filter->text, column,
                       "");
}

static void skip_space(struct parser *parser)
{
    while (isspace((unsigned char)*parser->next))
        parser->next++;
}

static bool accept(struct parser *parser, const char *symbol)
{
    skip_space(parser);
    size_t length = strlen(symbol);
    bool is_half = length == 1 && strchr("&|", *symbol) && *parser->next == *symbol &&
                   parser->next[1] == *symbol;
    if (is_half || strncmp(parser->next, symbol, length) != 0)
        return false;
    parser->next += length;
    return true;
}

static struct node *node_at(const struct parser *parser, uint32_t index)
{
    return &parser->filter->nodes.items[index];
}

/* The root of what was parsed last. */
static uint32_t latest(const struct parser *parser)
{
    return (uint32_t)parser->filter->nodes.count - 1;
}

static struct error *add_node(struct parser *parser, struct node node)
{
    if (parser->filter->nodes.count >= NODES_MAX)
        return syntax_error(parser, parser->next, "it is too long");
    return ARRAY_PUSH(&parser->filter->nodes, node) ? NULL : error_no_memory();
}

static struct error *add_leaf(struct parser *parser, enum node_kind kind, struct scalar constant,
                              const char *start)
{
    return add_node(parser, (struct node){.kind = kind,
                                          .first = (uint32_t)parser->filter->nodes.count,
                                          .constant = constant,
                                          .start = offset_of(parser, start),
                                          .end = offset_of(parser, parser->next)});
}

/* Joins `left` and the latest node, which are the same for an operator with one operand. */
static struct error *add_operator(struct parser *parser, enum node_kind kind, uint32_t left)
{
    uint32_t right = latest(parser);
    for (int side = 0; kind < NODE_NOT && side < 2; side++) {
        const struct node *operand = node_at(parser, side ? right : left);
        if (operand->kind >= NODE_TRUTH)
            return syntax_error(parser, parser->filter->text + operand->start,
                                "a value is needed here, not a condition");
    }
    return add_node(parser, (struct node){.kind = kind,
                                          .first = node_at(parser, left)->first,
                                          .left = left,
                                          .right = right,
                                          .start = node_at(parser, left)->start,
                                          .end = node_at(parser, right)->end});
}

static struct error *add_text(struct parser *parser, enum node_kind kind, const void *text,
                              size_t length, const char *start)
{
    struct scalar constant = {SCALAR_TEXT, .length = (uint32_t)length};
    constant.text = arena_copy(&parser->filter->arena, length ? text : "", length);
    return constant.text ? add_leaf(parser, kind, constant, start) : error_no_memory();
}

/* An escape that is not C's keeps its backslash, for globs. */
static char read_escape(const char **next)
{
    static const char letters[] = "nrt0\\\"'";
    static const char meanings[] = "\n\r\t\0\\\"'";
    const char *text = *next;
    if (text[0] == 'x' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
        *next += 3;
        return (char)strtol((char[]){text[1], text[2], 0}, NULL, 16);
    }
    const char *letter = *text ? strchr(letters, *text) : NULL;
    if (!letter)
        return '\\';
    *next += 1;
    return meanings[letter - letters];
}

/* A string, or a name between backquotes. */
static struct error *parse_quoted(struct parser *parser)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *start = parser->next++;
    while (*parser->next != *start) {
        char character = *parser->next++;
        if (!character)
            return syntax_error(parser, start, "this quote is not closed");
        if (character == '\\' && *start != '`')
            character = read_escape(&parser->next);
        buffer_append(&text, &character, 1);
    }
    parser->next++;
    if (text.failed)
        return error_no_memory();
    return add_text(parser, *start == '`' ? NODE_NAME : NODE_CONSTANT, text.data, text.size, start);
}

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || character == '_' || character == '$' ||
           character == '.' || (character & 0x80);
}

static bool read_number(const char *word, struct scalar *number)
{
    char *end;
    errno = 0;
    *number = (struct scalar){SCALAR_INTEGER, .integer = strtoull(word, &end, 0)};
    if (!*end || !word[strspn(word, "0123456789")])
        return !*end && !errno;
    *number = (struct scalar){SCALAR_FLOAT, .real = strtod(word, &end)};
    if (!*end)
        return true;
    uint64_t nanoseconds = 0;
    AUTO_ERROR struct error *error = parse_duration(word, &nanoseconds);
    *number = (struct scalar){SCALAR_INTEGER, .integer = nanoseconds};
    return !error;
}

static struct error *parse_number(struct parser *parser)
{
    const char *start = parser->next;
    while (is_word_character(*parser->next) ||
           ((*parser->next == '-' || *parser->next == '+') && tolower(parser->next[-1]) == 'e'))
        parser->next++;
    const char *word = arena_copy(&parser->filter->arena, start, (size_t)(parser->next - start));
    struct scalar number;
    if (!word)
        return error_no_memory();
    if (!read_number(word, &number))
        return syntax_error(
            parser, start, "this is not a 64-bit number (42, 0x2a, 052, 4.2) or a duration (50ms)");
    return add_leaf(parser, NODE_CONSTANT, number, start);
}

static struct error *parse_name(struct parser *parser)
{
    const char *start = parser->next;
    parser->next += strspn(start, "*%");
    for (;;) {
        if (*parser->next == '[') {
            const char *index = parser->next + 1;
            size_t length = *index == '*' ? 1 : strspn(index, "0123456789");
            if (!length || length > 9 || index[length] != ']')
                return syntax_error(parser, parser->next, "an index is written like [0] or [*]");
            parser->next = index + length + 1;
        } else if (parser->next[0] == '-' && parser->next[1] == '>') {
            parser->next += 2;
        } else if (is_word_character(*parser->next)) {
            parser->next++;
        } else {
            return add_text(parser, NODE_NAME, start, (size_t)(parser->next - start), start);
        }
    }
}

static struct error *parse_binary(struct parser *parser, size_t level);

static struct error *descend(struct parser *parser, struct error *(*parse)(struct parser *))
{
    if (++parser->nesting > NESTING_MAX)
        return syntax_error(parser, parser->next, "it is nested too deeply");
    TRY(parse(parser));
    parser->nesting--;
    return NULL;
}

static struct error *parse_expression(struct parser *parser)
{
    return parse_binary(parser, 0);
}

static struct error *parse_operand(struct parser *parser)
{
    skip_space(parser);
    const char *start = parser->next;
    if (accept(parser, "-")) {
        TRY(descend(parser, parse_operand));
        TRY(add_operator(parser, NODE_NEGATE, latest(parser)));
        node_at(parser, latest(parser))->start = offset_of(parser, start);
        return NULL;
    }
    if (accept(parser, "(")) {
        TRY(descend(parser, parse_expression));
        return accept(parser, ")") ? NULL : syntax_error(parser, parser->next, "expected ')'");
    }
    if (*start && strchr("\"'`", *start))
        return parse_quoted(parser);
    if (isdigit((unsigned char)start[*start == '.']))
        return parse_number(parser);
    /* A probe's field may be named *pointer or %register. */
    if (is_word_character(start[strspn(start, "*%")]))
        return parse_name(parser);
    return syntax_error(parser, start, "expected a field, a number or a quoted string");
}

/* From the loosest to the tightest. `!` and the comparisons come between the two pairs. */
static const struct {
    const char *symbol;
    enum node_kind kind;
} binary_operators[] = {{"||", NODE_OR}, {"&&", NODE_AND}, {"|", NODE_BIT_OR}, {"&", NODE_BIT_AND}};

enum {
    LEVEL_BITS = 2,
};

static struct error *parse_comparison(struct parser *parser)
{
    static const struct {
        const char *symbol;
        enum node_kind kind;
        unsigned accepted;
    } comparisons[] = {
        {"==", NODE_COMPARE, ORDER_EQUAL},
        {"!=", NODE_COMPARE, ORDER_LESS | ORDER_GREATER | ORDER_DIFFERENT},
        {"<=", NODE_COMPARE, ORDER_LESS | ORDER_EQUAL},
        {">=", NODE_COMPARE, ORDER_GREATER | ORDER_EQUAL},
        {"<", NODE_COMPARE, ORDER_LESS},
        {">", NODE_COMPARE, ORDER_GREATER},
        {"~", NODE_GLOB, ORDER_EQUAL},
        {"!~", NODE_GLOB, ORDER_DIFFERENT},
    };
    TRY(parse_binary(parser, LEVEL_BITS));
    uint32_t left = latest(parser);
    for (size_t i = 0; i < COUNT_OF(comparisons); i++) {
        if (accept(parser, comparisons[i].symbol)) {
            TRY(parse_binary(parser, LEVEL_BITS));
            TRY(add_operator(parser, comparisons[i].kind, left));
            node_at(parser, latest(parser))->accepted = comparisons[i].accepted;
            return NULL;
        }
    }
    if (*parser->next == '=')
        return syntax_error(parser, parser->next, "equality is written ==");
    return NULL;
}

/* An operand where a condition is needed is tested for being other than zero. */
static struct error *make_condition(struct parser *parser)
{
    if (node_at(parser, latest(parser))->kind >= NODE_TRUTH)
        return NULL;
    return add_operator(parser, NODE_TRUTH, latest(parser));
}

static struct error *parse_negation(struct parser *parser)
{
    if (!accept(parser, "!"))
        return parse_comparison(parser);
    TRY(descend(parser, parse_negation));
    TRY(make_condition(parser));
    return add_operator(parser, NODE_NOT, latest(parser));
}

static struct error *parse_tighter(struct parser *parser, size_t level)
{
    if (level + 1 == LEVEL_BITS)
        return parse_negation(parser);
    if (level + 1 == COUNT_OF(binary_operators))
        return parse_operand(parser);
    return parse_binary(parser, level + 1);
}

static struct error *parse_binary(struct parser *parser, size_t level)
{
    TRY(parse_tighter(parser, level));
    while (accept(parser, binary_operators[level].symbol)) {
        if (level < LEVEL_BITS)
            TRY(make_condition(parser));
        uint32_t left = latest(parser);
        TRY(parse_tighter(parser, level));
        if (level < LEVEL_BITS)
            TRY(make_condition(parser));
        TRY(add_operator(parser, binary_operators[level].kind, left));
    }
    return NULL;
}

struct error *filter_parse(struct filter *filter)
{
    struct parser parser = {filter, filter->text};
    TRY(parse_expression(&parser));
    skip_space(&parser);
    if (*parser.next)
        return syntax_error(&parser, parser.next, "expected a comparison, &&, || or the end");
    return make_condition(&parser);
}
