#include "probe/expression.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/buffer.h"

enum {
    SHOWN_AROUND = 40
};

struct error *parser_init(struct expression_parser *parser, const char *text, struct arena *arena)
{
    *parser = (struct expression_parser){"", "", arena};
    if (strnlen(text, SPEC_LENGTH_MAX + 1) > SPEC_LENGTH_MAX)
        return error_usage("the probe is too large: it is longer than %d bytes\n"
                           "split it into several probes",
                           SPEC_LENGTH_MAX);
    const char *copy = arena_copy_text(arena, text);
    *parser = (struct expression_parser){copy, copy, arena};
    return copy ? NULL : error_no_memory();
}

struct error *parser_error(const struct expression_parser *parser, const char *problem)
{
    int before = (int)MIN(parser->next - parser->text, (ptrdiff_t)SHOWN_AROUND);
    return error_usage("cannot read the probe: %s\n%.*s\n%*s^", problem, before + SHOWN_AROUND,
                       parser->next - before, before, "");
}

static const char *after_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

void parser_skip_spaces(struct expression_parser *parser)
{
    parser->next = after_spaces(parser->next);
}

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || byte & 0x80;
}

static size_t name_length(const char *text)
{
    size_t length = 0;
    if (isdigit((unsigned char)*text))
        return 0;
    for (;;) {
        if (is_name_byte(text[length]))
            length++;
        else if (!strncmp(text + length, "::", 2) && is_name_byte(text[length + 2]))
            length += 2;
        else
            return length;
    }
}

static bool take(struct expression_parser *parser, const char *token)
{
    if (strncmp(parser->next, token, strlen(token)) != 0)
        return false;
    parser->next += strlen(token);
    return true;
}

bool parser_take_word(struct expression_parser *parser, const char *word)
{
    return name_length(parser->next) == strlen(word) && take(parser, word);
}

static struct error *take_name(struct expression_parser *parser, const char *problem,
                               const char **name)
{
    size_t length = name_length(parser->next);
    if (!length)
        return parser_error(parser, problem);
    *name = arena_copy(parser->arena, parser->next, length);
    parser->next += length;
    return *name ? NULL : error_no_memory();
}

/* Makes a node of the text from `start` to the parser's place. */
static struct error *finish(struct expression_parser *parser, const char *start,
                            struct expression node, const struct expression **result)
{
    node.text = arena_copy(parser->arena, start, (size_t)(parser->next - start));
    *result = arena_copy(parser->arena, &node, sizeof node);
    return node.text && *result ? NULL : error_no_memory();
}

static struct error *descend(struct expression_parser *parser)
{
    if (++parser->depth <= EXPRESSION_DEPTH_MAX)
        return NULL;
    return error_usage("the probe is too large: an expression has more than %d operators",
                       EXPRESSION_DEPTH_MAX);
}

static struct error *take_unary(struct expression_parser *parser, const struct expression **result);

static struct error *take_bracketed(struct expression_parser *parser, const char *closing,
                                    const struct expression **result)
{
    TRY(descend(parser));
    parser_skip_spaces(parser);
    TRY(take_unary(parser, result));
    parser_skip_spaces(parser);
    if (take(parser, closing))
        return NULL;
    return parser_error(parser, *closing == ')' ? "expected ')'" : "expected ']'");
}

static struct error *take_number(struct expression_parser *parser, int64_t *number)
{
    char *end;
    errno = 0;
    *number = *parser->next == '-' ? strtoll(parser->next, &end, 0)
                                   : (int64_t)strtoull(parser->next, &end, 0);
    if (errno || end == parser->next || is_name_byte(*end))
        return parser_error(parser, "expected a whole number of at most 64 bits");
    parser->next = end;
    return NULL;
}

static struct error *take_primary(struct expression_parser *parser,
                                  const struct expression **result)
{
    const char *start = parser->next;
    struct expression node = {EXPRESSION_NAME};
    if (take(parser, "("))
        return take_bracketed(parser, ")", result);
    if (take(parser, "%")) {
        node.kind = EXPRESSION_REGISTER;
        TRY(take_name(parser, "expected the name of a register", &node.name));
    } else if (isdigit((unsigned char)*start) || *start == '-') {
        node.kind = EXPRESSION_NUMBER;
        TRY(take_number(parser, &node.number));
    } else {
        TRY(take_name(parser, "expected the name of a variable", &node.name));
    }
    return finish(parser, start, node, result);
}

static struct error *take_postfix(struct expression_parser *parser,
                                  const struct expression **result)
{
    const char *start = parser->next;
    TRY(take_primary(parser, result));
    for (;;) {
        struct expression node = {.operand = *result};
        if (take(parser, "[")) {
            node.kind = EXPRESSION_INDEX;
            TRY(take_bracketed(parser, "]", &node.index));
        } else if (take(parser, ".") || take(parser, "->")) {
            node.kind = parser->next[-1] == '.' ? EXPRESSION_MEMBER : EXPRESSION_ARROW;
            TRY(descend(parser));
            TRY(take_name(parser, "expected the name of a member", &node.name));
        } else {
            return NULL;
        }
        TRY(finish(parser, start, node, result));
    }
}

static bool is_qualifier(const char *word, size_t length)
{
    return (length == strlen("const") && !strncmp(word, "const", length)) ||
           (length == strlen("volatile") && !strncmp(word, "volatile", length));
}

/*
 * Reads "(words *...)" and returns what follows it, or NULL if it is no cast. One word in brackets
 * is a cast only if an operand follows at once, since a space there starts the next expression.
 */
static const char *scan_cast(const char *next, struct buffer *name, int64_t *stars)
{
    size_t words = 0, length;
    if (*next != '(')
        return NULL;
    for (next = after_spaces(next + 1); (length = name_length(next));
         next = after_spaces(next + length))
        if (!is_qualifier(next, length))
            buffer_printf(name, "%s%.*s", words++ ? " " : "", (int)length, next);
    for (; *next == '*'; next = after_spaces(next + 1))
        ++*stars;
    if (!words || *next++ != ')')
        return NULL;
    if (words > 1 || *stars)
        return after_spaces(next);
    return is_name_byte(*next) || (*next && strchr("(*&%", *next)) ? next : NULL;
}

static struct error *take_unary(struct expression_parser *parser, const struct expression **result)
{
    const char *start = parser->next;
    struct expression node = {EXPRESSION_CAST};
    AUTO_BUFFER struct buffer type = {0};
    const char *operand = scan_cast(start, &type, &node.number);
    if (operand) {
        parser->next = operand;
        node.name = arena_copy_text(parser->arena, buffer_text(&type));
        if (!node.name || type.failed)
            return error_no_memory();
        for (int64_t i = 0; i < node.number; i++)
            TRY(descend(parser));
    } else if (take(parser, "*") || take(parser, "&")) {
        node = (struct expression){*start == '*' ? EXPRESSION_DEREFERENCE : EXPRESSION_ADDRESS};
    } else {
        return take_postfix(parser, result);
    }
    TRY(descend(parser));
    TRY(take_unary(parser, &node.operand));
    return finish(parser, start, node, result);
}

struct error *parser_take_expression(struct expression_parser *parser,
                                     const struct expression **result)
{
    const char *start = parser->next;
    parser->depth = 0;
    TRY(take_unary(parser, result));
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes an error for a success */
    return finish(parser, start, **result, result); /* with any brackets around it */
}

struct error *expression_parse(const char *text, struct arena *arena,
                               const struct expression **expression)
{
    struct expression_parser parser;
    TRY(parser_init(&parser, text, arena));
    TRY(parser_take_expression(&parser, expression));
    return *parser.next ? parser_error(&parser, "expected '.', '->' or '['") : NULL;
}
