/* Takes a chunk's payload apart, within a fixed amount of memory whatever the payload claims. */
#pragma once

#include "store/bytes.h"
#include "store/format.h"

struct unpacker {
    uint8_t *pool; /* reserved once; only the pages that are used take memory */
    size_t used;
    size_t most_used;
    uint64_t *numbers; /* room for any one column, for callers to use in passing */
    struct ZSTD_DCtx_s *decompressor;
};

struct section {
    uint64_t tag;
    uint64_t size; /* once decompressed */
    struct cursor stored;
};

/* False without memory. */
bool unpacker_init(struct unpacker *unpacker);
void unpacker_deinit(struct unpacker *unpacker);

/* Ends everything that was allocated or unpacked. */
void unpacker_reset(struct unpacker *unpacker);

/* Uninitialised. When the pool is spent, fails the cursor; once that has failed, returns NULL. */
void *unpacker_allocate(struct unpacker *unpacker, struct cursor *in, uint64_t count, size_t size);

/* Advances past the next section with the tag. False if there is none. */
bool section_find(struct cursor *payload, enum section_tag tag, struct section *section);

struct cursor unpack_section(struct unpacker *unpacker, const struct section *section);

/* The contents of the first section with the tag; a failed cursor if there is none. */
struct cursor unpack_first(struct unpacker *unpacker, struct cursor payload, enum section_tag tag);

/* A string with a NUL byte after it, or NULL. */
char *unpack_text(struct unpacker *unpacker, struct cursor *in);

/* Takes the next column if that is empty or all zeros by its encoding, and otherwise nothing. */
bool skip_zero_column(struct cursor *in, size_t count);

/* The same for a column that has rows, and whose encoding says that they are all one number. */
bool skip_constant_column(struct cursor *in, uint64_t *number);

/* `count` must not exceed COLUMN_LENGTH_MAX. */
bool unpack_column(struct unpacker *unpacker, struct cursor *in, uint64_t *numbers, size_t count);

/* A column in new memory, none of whose numbers exceeds `most`; or NULL. */
uint64_t *unpack_bounded(struct unpacker *unpacker, struct cursor *in, uint64_t count,
                         uint64_t most);
