/* Joins an emitted program to the functions that it calls, which were compiled from C. */
#pragma once

#include "kernel/bpf/assembler.h"

struct linked_function {
    const char *name;
    uint32_t start; /* it ends where the next begins */
    uint32_t type;  /* in BTF */
};

/* Code in which only the calls between its own functions depend on where it lies. */
struct linked_code {
    ARRAY(struct bpf_insn) instructions;
    ARRAY(struct linked_function) functions;
};

void linked_code_deinit(struct linked_code *code);

/*
 * Fills `program` with the finished `code`, and after it those of the library's functions that it
 * needs. The library's first function lends its type to `code`, and is otherwise unused.
 */
struct error *link_program(const struct assembler *code, const struct linked_code *library,
                           struct linked_code *program);
