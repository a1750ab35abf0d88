/* Names the frames of a recording, in bounded memory. */
#pragma once

#include "binary/binary.h"
#include "binary/kallsyms.h"

struct symbolizer;

/* Loads nothing until a frame needs it. */
struct error *symbolizer_create(struct binary_set *set, struct symbolizer **result);
void symbolizer_destroy(struct symbolizer *symbolizer);
DEFINE_CLEANUP(struct symbolizer, symbolizer_destroy)

/*
 * For one thread, which need not be the set's. Every frame's module must be the very object that
 * the set gave, or unknown_module. C++ and Rust functions have their qualified names, without
 * parameters, return type or hash.
 */
struct frame_namer symbolizer_namer(struct symbolizer *symbolizer);

/*
 * Names the frames of JIT code as of the time of their stack, which the namer could no longer do.
 * The names go into `room`; frames for which it has none are left to the namer. For the set's
 * thread.
 */
void symbolizer_name_jit(struct symbolizer *symbolizer, struct frame *frames, size_t count,
                         uint64_t ts, char *room, size_t size);

/* The namer's thread is the one that asks. */
void symbolizer_ask_kernel(struct symbolizer *symbolizer, struct kernel_oracle oracle);

/* From now on a separate debug file gives only its symbols, which is far quicker than its DWARF. */
void symbolizer_skip_separate_dwarf(struct symbolizer *symbolizer);
