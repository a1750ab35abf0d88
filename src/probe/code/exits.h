/*
 * The ways out of a function. A return probe is a probe on each of them: the kernel's own replaces
 * the return address, which kills a program that throws an exception or switches stacks meanwhile.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "binary/cfi_table.h"
#include "binary/symbol_table.h"
#include "probe/operation.h"

struct code_extent {
    uint64_t start, size;
};

struct way_out {
    uint64_t address;
    bool is_return;           /* otherwise a jump to code that is not followed */
    struct operations target; /* where such a jump may also stay within the extents */
};

struct function_exits {
    /* The function, its cold part, and the functions in which it ends by a tail call. */
    ARRAY(struct code_extent) extents;
    ARRAY(struct way_out) ways;
};

/* Zero but for the first two is ready for use. */
struct code_reader {
    struct elf_file elf;
    bool nops_become_calls; /* see kernel/bpf/features.h */
    bool is_loaded;
    struct cfi_table cfi;
    struct symbol_table symbols[2];
};

void code_reader_deinit(struct code_reader *reader);
void exits_deinit(struct function_exits *exits);

/* Fails unless every instruction of the function is understood. Operations go in the arena. */
struct error *find_exits(struct code_reader *reader, uint64_t entry, struct arena *arena,
                         struct function_exits *exits);

/* Of the instruction at this offset in the file. The kernel would not say until a process maps it,
 * and then only by leaving the probe out. */
bool accepts_probe(const struct code_reader *reader, uint64_t offset, bool is_function_start);

/* Whether the function may come to its first instruction again within one call. */
bool function_may_restart(struct code_reader *reader, uint64_t entry);
