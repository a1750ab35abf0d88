/* Names addresses in ELF files from every source that they have, in bounded memory. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "binary/split_dwarf.h"

/* The files of one binary. Any may be missing. */
struct elf_sources {
    struct elf_file code;
    struct elf_file debug;
    struct elf_file alt;
    struct split_finder split;
};

/* The one of `code` and `debug` whose DWARF is used. */
static inline const struct elf_file *elf_sources_dwarf(const struct elf_sources *sources)
{
    return elf_has(&sources->debug, SECTION_DEBUG_INFO) ? &sources->debug : &sources->code;
}

/* The owner sets the first three members and zeroes the rest. */
struct elf_names {
    size_t budget; /* in bytes, roughly */
    /* Opens what can be found for the module. Called again after an eviction. */
    void (*find_sources)(void *context, const struct module *module, struct elf_sources *sources);
    void *context;

    struct map binaries;
    struct map crowded_out; /* how often each large binary was evicted for want of memory */
    uint64_t clock;
    size_t binary_bytes;
    struct map answers;
    struct map strings; /* by their hash */
    struct arena answer_arena;
    struct arena scratch;
    bool skips_separate_dwarf;
};

void elf_names_deinit(struct elf_names *names);

/* As a frame_namer does. `key` stands for the frame's binary, and any names it has are ignored. */
size_t elf_names_find(struct elf_names *names, uint64_t key, const struct frame *frame,
                      struct frame *named);

/* As a frame_namer's `choose` does. */
const char *elf_names_choose(struct elf_names *names, uint64_t key, const struct frame *frame,
                             uint64_t caller_key, const struct frame *caller);
