/* What the unwinder and the symbolizer know of a binary set. */
#pragma once

#include <sys/queue.h>

#include "binary/binary.h"
#include "binary/elf_file.h"

struct binary_record {
    struct binary binary;
    struct binary_set *set;
    uint32_t serial; /* from 1 */
    uint64_t identity;
    uint64_t root; /* a key for binary_set_open_directory; 0 for the recorder's own */
    const struct elf_layout *layout;
    bool opened; /* false if the file could never be read */
    bool in_memory;
    /* Under the set's lock: */
    struct file *file; /* NULL while evicted */
    TAILQ_ENTRY(binary_record) link;
};

/* Where a process's perf-PID.map would be, and whose it may be. */
struct jit_record {
    struct module module;
    uint64_t directory; /* a key for binary_set_open_directory */
    int32_t pid;        /* in the process's own PID namespace */
    uid_t owner;
    uint64_t started; /* on CLOCK_REALTIME */
};

/* The very string that the module of every jit_record has. */
extern const char jit_module_path[];

/* These two may be called on any thread. The first opens an evicted file again by its path. */
bool binary_open_elf(struct binary_record *record, struct elf_file *elf);
int binary_set_open_directory(struct binary_set *set, uint64_t key);

/* Fills in `pid`, `owner` and `started` from /proc. */
bool jit_record_read(struct jit_record *record, int32_t pid);
