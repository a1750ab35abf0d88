/*
 * The code that a recording saw, and the names in it. A file on this machine is used only if it is
 * certainly the one that was mapped.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "binary/kallsyms.h"
#include "binary/symbolizer.h"
#include "input/file.h"
#include "input/perf_data/loaded_code.h"

struct image_id {
    uint8_t size; /* 0 if it is not known */
    uint8_t bytes[20];
};

struct perf_image {
    struct module module; /* for frames while there is no `binary`: addresses are file offsets */
    struct image_id id;
    uint64_t inode, generation; /* where the mapping gave them */
    bool was_sought;
    struct binary *binary; /* or NULL */

    /* Of code that is in no binary. */
    int32_t jit_pid;       /* whose anonymous memory it is */
    uint64_t load_address; /* of a kernel module */
    bool is_one_function;  /* which the path names, as that of a BPF program does */
    struct function_list listed;
    uint64_t listed_shift; /* from a frame's address to those in that list */
};

struct kernel_image {
    struct module module;
    struct image_id id;
    const char *anchor; /* the symbol that lay at `anchor_address`, such as _text; or NULL */
    uint64_t anchor_address, start, end;
    bool was_sought;
    struct kallsyms symbols;
    const char *symbols_path;
    uint64_t shift; /* from the recording's addresses to theirs */
};

struct perf_images {
    const struct input_file *file;
    bool is_this_host; /* the names of the host and of the kernel's release are this machine's */
    struct frame_namer namer; /* the consumer's, for what is still unnamed */
    struct arena arena;
    struct map ids;     /* of struct image_id, by the hash of a path */
    struct map by_file; /* of struct perf_image */
    struct map names;   /* of struct frame_naming */
    struct map opened;  /* of struct binary, by its module */
    struct map texts;
    struct kernel_image kernel;
    struct binary_set *binaries;
    struct symbolizer *symbolizer;
    struct buffer name;
    unsigned complaints;
};

struct error *images_init(struct perf_images *images, const struct input_file *file);
void images_deinit(struct perf_images *images);

struct error *images_note_id(struct perf_images *images, const char *path, size_t length,
                             const struct image_id *id);

/* The lasting image for `wanted`, which has yet to be sought. NULL without memory.
 */
struct perf_image *images_intern(struct perf_images *images, const struct perf_image *wanted,
                                 size_t path_length);

/* Looks for the file the first time. NULL if it is not at hand. */
struct binary *images_open(struct perf_images *images, struct perf_image *image);
void images_open_kernel(struct perf_images *images);

/* Fills in `listed` the first time, for a kernel module or anonymous memory. */
void images_list_functions(struct perf_images *images, struct perf_image *image);

/* Whether the module is that of a binary which images_open gave. */
static inline bool images_has_binary(const struct perf_images *images, const struct module *module)
{
    return map_get(&images->opened, (uintptr_t)module);
}

/* What a frame is called, inlined functions first. It lasts as long as the images. */
struct frame_naming {
    struct frame frame;
    size_t count;
    struct frame named[];
};

/* NULL if there is no memory, or no more is to be spent on names. */
const struct frame_naming *images_name(struct perf_images *images, const struct frame *frame,
                                       bool has_binary);
