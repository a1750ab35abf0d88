/* The text of a --probe, parsed. See docs/probes.md for the grammar. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

enum {
    SPEC_LENGTH_MAX = 4096,
    SPEC_EXPRESSIONS_MAX = 64,
    EXPRESSION_DEPTH_MAX = 128, /* operators and brackets in one expression */
};

enum expression_kind {
    EXPRESSION_NAME,        /* name: a variable, or one that starts with $, such as $retval */
    EXPRESSION_REGISTER,    /* %name */
    EXPRESSION_NUMBER,      /* number */
    EXPRESSION_MEMBER,      /* operand.name */
    EXPRESSION_ARROW,       /* operand->name */
    EXPRESSION_INDEX,       /* operand[index] */
    EXPRESSION_DEREFERENCE, /* *operand */
    EXPRESSION_ADDRESS,     /* &operand */
    EXPRESSION_CAST,        /* (name *...)operand, with `number` stars */
};

struct expression {
    enum expression_kind kind;
    const char *text; /* as typed */
    const char *name;
    int64_t number;
    const struct expression *operand;
    const struct expression *index;
};

enum spec_kind {
    SPEC_FUNCTION, /* BINARY:FUNCTION, where FUNCTION may be a glob */
    SPEC_LINE,     /* BINARY:FILE:LINE */
    SPEC_ADDRESS,  /* BINARY:0xADDRESS, a link-time address as objdump shows it */
    SPEC_USDT,     /* usdt:BINARY:PROVIDER:NAME */
};

struct probe_spec {
    enum spec_kind kind;
    const char *text;
    const char *binary;
    const char *place; /* all that follows "BINARY:", as typed */
    bool is_kernel;    /* BINARY is "kernel" */
    bool is_return;
    const char *function; /* for USDT, the NAME */
    const char *provider;
    const char *file;
    uint32_t line;
    uint64_t address;
    const struct expression *const *expressions;
    size_t expression_count;
    const char *filter; /* the text after `if`, or NULL */
};

/* The results live in the arena. Errors are ERROR_USAGE and point at their place. */
struct error *probe_spec_parse(const char *text, struct arena *arena, struct probe_spec *spec);
struct error *expression_parse(const char *text, struct arena *arena,
                               const struct expression **expression);
