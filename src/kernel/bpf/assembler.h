/*
 * Writes BPF instructions, for the programs that cannot be known at build time.
 *
 *     CLEANUP(assembler_deinit) struct assembler code = {0};
 *     jump_label done = label_create(&code);
 *     emit_load(&code, 4, R0, R1, 8);
 *     emit_jump_if(&code, BPF_JEQ, R0, 0, done);
 *     ...
 *     label_place(&code, done);
 *     emit_return(&code, 0);
 *     TRY(assembler_finish(&code));
 *
 * No call but assembler_finish can fail. Instructions that nothing leads to, which the kernel would
 * refuse, are dropped there.
 */
#pragma once

#include <linux/bpf.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"

/* A call takes R1 to R5 and spoils them, returns in R0, and keeps R6 to R9. */
enum code_register {
    R0,
    R1,
    R2,
    R3,
    R4,
    R5,
    R6,
    R7,
    R8,
    R9,
    FRAME,
};

/* A jump reaches 32,767 instructions, and the kernel makes some of ours into several. */
#define ASSEMBLER_SIZE_MAX 16384

typedef uint32_t jump_label;

/* A note on the instruction at `position`, or the name of the routine that it calls. */
struct code_annotation {
    uint32_t position;
    const char *text;
};

/* Zero is an empty program. */
struct assembler {
    bool is_sizing; /* only count: `size` is then the most that the same calls would emit */
    bool failed;
    size_t size;
    jump_label label_count;
    ARRAY(struct bpf_insn) instructions;
    ARRAY(uint32_t) labels;
    ARRAY(struct code_annotation) notes;
    ARRAY(struct code_annotation) calls;
    struct arena texts;
};

void assembler_deinit(struct assembler *code);

/* Resolves the jumps. ERROR_USAGE if there are more than ASSEMBLER_SIZE_MAX instructions. */
struct error *assembler_finish(struct assembler *code);

jump_label label_create(struct assembler *code);
void label_place(struct assembler *code, jump_label label);

/* A comment for the listing, above the next instruction. */
void emit_note(struct assembler *code, const char *format, ...) PRINTF_LIKE(2);

/* All on 64 bits. `operation` is BPF_ADD, BPF_AND, BPF_LSH and so on; BPF_NEG ignores its operand.
 */
void emit_set(struct assembler *code, int target, uint64_t value);
void emit_move(struct assembler *code, int target, int source);
void emit_compute(struct assembler *code, int operation, int target, int32_t operand);
void emit_combine(struct assembler *code, int operation, int target, int source);
/* target = base + offset */
void emit_address(struct assembler *code, int target, int base, int32_t offset);
/* Keeps `width` bits from bit `first` on, and extends them to 64. */
void emit_extract(struct assembler *code, int target, unsigned first, unsigned width,
                  bool is_signed);

/* `size` is 1, 2, 4 or 8 bytes. A load extends with zeros. */
void emit_load(struct assembler *code, unsigned size, int target, int base, int32_t offset);
void emit_store(struct assembler *code, unsigned size, int base, int32_t offset, int source);
void emit_store_value(struct assembler *code, unsigned size, int base, int32_t offset,
                      int32_t value);

/* `condition` is BPF_JEQ, BPF_JSGT, BPF_JSET and so on. `value` is extended by its sign. */
void emit_jump(struct assembler *code, jump_label label);
void emit_jump_if(struct assembler *code, int condition, int left, int32_t value, jump_label label);
void emit_jump_if_registers(struct assembler *code, int condition, int left, int right,
                            jump_label label);

void emit_helper(struct assembler *code, enum bpf_func_id helper);
/* Calls a function that was compiled from C: see bpf/linker.h. The name is not copied. */
void emit_call(struct assembler *code, const char *routine);
void emit_return(struct assembler *code, int32_t value);

/* Appends a line for each instruction and note of a finished program, each after `indent`. */
void disassemble(const struct assembler *code, const char *indent, struct buffer *text);
