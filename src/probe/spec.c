#include "probe/spec.h"

#include <ctype.h>
#include <string.h>

#include "base/units.h"
#include "probe/expression.h"

#define FORMS "a probe is BINARY:FUNCTION, BINARY:FUNCTION%%return or BINARY:FILE:LINE"

/* C++ names hold spaces only within brackets, and an operator's own brackets do not nest. */
static const char *end_of_place(const char *next)
{
    for (size_t depth = 0; *next && (depth || !isspace((unsigned char)*next));) {
        if (!strncmp(next, "operator", strlen("operator"))) {
            next += strlen("operator");
            next += strspn(next, "<>=-");
            continue;
        }
        if (*next == '(' || *next == '<')
            depth++;
        else if ((*next == ')' || *next == '>') && depth)
            depth--;
        next++;
    }
    return next;
}

static bool consists_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static struct error *parse_usdt(char *rest, struct probe_spec *spec)
{
    spec->kind = SPEC_USDT;
    spec->binary = strsep(&rest, ":");
    spec->provider = strsep(&rest, ":");
    spec->function = rest;
    if (!rest || !*spec->binary || !*spec->provider || !*rest || strpbrk(rest, ":%"))
        return error_usage("'%s' names no USDT probe\nwrite usdt:BINARY:PROVIDER:NAME", spec->text);
    spec->place += strlen(spec->binary) + 1;
    return NULL;
}

static struct error *parse_place(char *place, struct probe_spec *spec)
{
    size_t length = strlen(place), suffix = strlen("%return");
    spec->is_return = length >= suffix && !strcmp(place + length - suffix, "%return");
    if (spec->is_return)
        place[length - suffix] = 0;
    char *colon = strrchr(place, ':');
    if (colon && consists_of(colon + 1, "0123456789")) {
        uint64_t line;
        TRY(parse_count(colon + 1, 1, INT32_MAX, &line));
        *colon = 0;
        spec->kind = SPEC_LINE;
        spec->file = place;
        spec->line = (uint32_t)line;
    } else if (!strncmp(place, "0x", 2) && consists_of(place + 2, "0123456789abcdefABCDEF")) {
        spec->kind = SPEC_ADDRESS;
        spec->address = strtoull(place, NULL, 16);
    } else {
        spec->function = place;
    }
    if (!*place)
        return error_usage("'%s' names no place\n" FORMS, spec->text);
    if (spec->is_return && spec->kind != SPEC_FUNCTION)
        return error_usage("'%s': only a function has a %%return\n" FORMS, spec->text);
    return NULL;
}

static struct error *parse_head(struct expression_parser *parser, struct probe_spec *spec)
{
    const char *start = parser->next, *colon = start + strcspn(start, ":");
    if (!*colon || colon == start || colon[1] == ':')
        return error_usage("'%s' names no binary\n" FORMS, spec->text);
    parser->next = end_of_place(colon);
    size_t length = (size_t)(parser->next - colon - 1);
    char *place = arena_copy(parser->arena, colon + 1, length);
    spec->place = arena_copy(parser->arena, colon + 1, length);
    spec->binary = arena_copy(parser->arena, start, (size_t)(colon - start));
    if (!place || !spec->place || !spec->binary)
        return error_no_memory();
    spec->is_kernel = !strcmp(spec->binary, "kernel");
    return strcmp(spec->binary, "usdt") ? parse_place(place, spec) : parse_usdt(place, spec);
}

static struct error *parse_tail(struct expression_parser *parser, struct probe_spec *spec)
{
    const struct expression **list =
        arena_allocate(parser->arena, SPEC_EXPRESSIONS_MAX * sizeof(void *));
    if (!list)
        return error_no_memory();
    spec->expressions = list;
    for (parser_skip_spaces(parser); *parser->next; parser_skip_spaces(parser)) {
        if (parser_take_word(parser, "if")) {
            parser_skip_spaces(parser);
            spec->filter = parser->next;
            return *spec->filter ? NULL : parser_error(parser, "a filter must follow 'if'");
        }
        if (spec->expression_count == SPEC_EXPRESSIONS_MAX)
            return error_usage("the probe is too large: it has more than %d expressions\n"
                               "split it into several probes",
                               SPEC_EXPRESSIONS_MAX);
        TRY(parser_take_expression(parser, &list[spec->expression_count++]));
        if (*parser->next == ',')
            parser->next++;
        else if (*parser->next && !isspace((unsigned char)*parser->next))
            return parser_error(parser, "expected a space, '.', '->' or '['");
    }
    return NULL;
}

struct error *probe_spec_parse(const char *text, struct arena *arena, struct probe_spec *spec)
{
    struct expression_parser parser;
    TRY(parser_init(&parser, text, arena));
    *spec = (struct probe_spec){.text = parser.text};
    parser_skip_spaces(&parser);
    TRY(parse_head(&parser, spec));
    return parse_tail(&parser, spec);
}
