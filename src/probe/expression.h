/* The parser of expressions, as the parser of specs uses it. */
#pragma once

#include "probe/spec.h"

struct expression_parser {
    const char *text; /* a copy in the arena */
    const char *next;
    struct arena *arena;
    unsigned depth;
};

struct error *parser_init(struct expression_parser *parser, const char *text, struct arena *arena);
void parser_skip_spaces(struct expression_parser *parser);
bool parser_take_word(struct expression_parser *parser, const char *word);

/* A space ends it, except within brackets and after a cast. */
struct error *parser_take_expression(struct expression_parser *parser,
                                     const struct expression **result);

/* Points at `next`. */
RETURNS_ERROR struct error *parser_error(const struct expression_parser *parser,
                                         const char *problem);
