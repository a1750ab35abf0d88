/* What the steps of unpacking one layer share. */
#pragma once

#include "input/packed/packed.h"

enum packing {
    PACKING_NONE,
    PACKING_GZIP,
    PACKING_COMPRESSED, /* in any other way */
    PACKING_TAR,
    PACKING_ZIP,
};

#define PACKED_BLOCK_SIZE ((size_t)64 << 10)

struct packed_layer {
    struct input_file *source;
    enum packing packing;
    struct damage *damage;
    uint64_t packed_size; /* of the outermost layer; 0 while that is a pipe which is being read */
    uint8_t *in, *out;    /* PACKED_BLOCK_SIZE each */

    int scratch;
    uint64_t written;
    uint64_t room; /* what may be taken of the scratch file's disk */
    bool is_known; /* its first bytes are those of a trace, or of another layer */
};

/* By the file's head. */
enum packing packing_of(const struct input_file *file);

/* scratch.c. Checking says whether `size` more bytes would pass a limit. */
struct error *scratch_create(struct packed_layer *layer);
struct error *scratch_check(const struct packed_layer *layer, uint64_t size);
struct error *scratch_append(struct packed_layer *layer, size_t size); /* from `out` */

/* Each reads all of the source into the scratch file. Damage is noted, and is no error. */
struct error *unpack_gzip(struct packed_layer *layer);
struct error *unpack_members(struct packed_layer *layer, struct input_folder *members);

/* choice.c: turns a file whose folder has an archive's members into the trace among them. */
struct error *choose_trace(struct input_file *file);
