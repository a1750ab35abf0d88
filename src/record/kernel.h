/* The state that a recording keeps in the kernel. All of it hangs on descriptors. */
#pragma once

#include <bpf/libbpf.h>

#include "base/buffer.h"
#include "kernel/bpf/type_index.h"
#include "record/memory_plan.h"
#include "record/rings.h"

#define KERNEL_NEEDED "they need Linux 5.15 or later, or 5.18 on arm64"

struct shared_map {
    const char *name;
    int fd;
    void *memory;
    size_t size;
};

enum {
    MAP_TARGETS,
    MAP_RINGS,
    MAP_BLOCKS,
    SHARED_MAPS,
};

struct kernel {
    struct kernel_constants constants;
    struct shared_map maps[SHARED_MAPS];
    ARRAY(const struct bpf_map *) source_maps;
    struct type_index types;
    int wanted_types; /* a file in memory, which libbpf reads in place of all of them */
    char wanted_types_path[32];
    struct bpf_object_open_opts open_options;
    struct ring_consumer consumer;
    struct ring_reader *readers;
    size_t reader_count;
    size_t mapped_ahead; /* bytes of the rings */
    ARRAY(struct bpf_link *) links;
    ARRAY(int) programs; /* descriptors that the sources own */
    uint64_t skipped;
    bool has_refused; /* to load or attach a program */
};

/* NULL if this user may load kernel programs here, and otherwise why not. */
struct error *kernel_check(void);

/* --buffer, or else a size that suits the chosen sources, or else 0. */
uint64_t kernel_ring_size(const struct session *session);

/* `ring_size` is 0 for the default. Unless it `is_demanded`, it shrinks to fit the memory. */
struct error *kernel_create(uint64_t ring_size, bool is_demanded, const struct memory_plan *memory,
                            struct kernel **result);
void kernel_destroy(struct kernel *kernel);
DEFINE_CLEANUP(struct kernel, kernel_destroy)

/* Frees the megabytes that only loading needs. */
void kernel_forget_types(struct kernel *kernel);

/* Maps the next few megabytes of the rings, if any are left. That is cheaper than their faults. */
void kernel_map_ahead(struct kernel *kernel);

void kernel_detach(struct kernel *kernel);

void kernel_mark_target(struct kernel *kernel, int32_t pid, enum target_state state);
void kernel_mark_everything(struct kernel *kernel);
bool kernel_is_traced(const struct kernel *kernel, int32_t pid);

/* How often since the last call the kernel skipped a program that was already running on that CPU.
 */
uint64_t kernel_take_skipped(struct kernel *kernel);
