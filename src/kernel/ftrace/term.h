/*
 * What an argument of a print format stands for. The arguments are C expressions, of which only
 * those with one sure meaning are understood.
 */
#pragma once

#include "kernel/ftrace/format.h"

enum term_kind {
    TERM_OTHER,
    TERM_NUMBER,
    TERM_TEXT,
    TERM_FIELD,    /* the bits `number` of a field; also __get_str and __get_dynamic_array */
    TERM_SYMBOLIC, /* __print_symbolic of a whole field */
    TERM_FLAGS,    /* __print_flags, or a text that is printed where one bit is set */
    TERM_HEX,      /* __print_hex */
    TERM_ARRAY,    /* __print_array, of elements of `number` bytes */
};

struct term {
    enum term_kind kind;
    int field;
    uint64_t number;
    const char *text;
    const struct label *labels;
    uint32_t label_count;
};

struct term_reader {
    const char *next;
    const struct ftrace_format *format;
    struct arena *arena; /* for texts and labels */
    unsigned depth;
    bool failed; /* the rest cannot be trusted, for want of memory or of sense */
};

/* Reads one argument, and the comma after it. */
struct term term_read(struct term_reader *reader);
