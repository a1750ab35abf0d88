/* Joins an emitted program to the functions that it calls, which were compiled from C. */
#pragma once

#include "kernel/bpf/assembler.h"

struct linked_function {
    const char *name;
    uint32_t start;  /* it ends where the next begins */
    uint32_t type;   /* in BTF */
    uint32_t origin; /* in a program: its start in the library */
    /* Only for a user's function. */
    const char *object, *source_name;
    const char *license; /* or NULL */
};

struct source_line {
    uint32_t start; /* its first instruction */
    uint32_t number;
    const char *file, *text;
};

/* Code in which only the calls between its own functions depend on where it lies. */
struct linked_code {
    ARRAY(struct bpf_insn) instructions;
    ARRAY(struct linked_function) functions;
    ARRAY(struct source_line) lines; /* in a library, of users' functions */
};

void linked_code_deinit(struct linked_code *code);

/* False without memory. */
bool linked_code_append(struct linked_code *code, const struct bpf_insn *instructions,
                        size_t count);

/* A call, or the address of a callback. The function starts `imm` after the next instruction. */
static inline bool refers_to_function(const struct bpf_insn *instruction)
{
    return (instruction->code == (BPF_JMP | BPF_CALL) && instruction->src_reg == BPF_PSEUDO_CALL) ||
           (instruction->code == (BPF_LD | BPF_DW) && instruction->src_reg == BPF_PSEUDO_FUNC);
}

/*
 * Fills `program` with the finished `code`, and after it those of the library's functions that it
 * needs. The library's first function lends its type to `code`, and is otherwise unused.
 */
struct error *link_program(const struct assembler *code, const struct linked_code *library,
                           struct linked_code *program);
