/* Many small allocations that end together. Their addresses never move. */
#pragma once

#include <stddef.h>

/* Zero is an empty arena. */
struct arena {
    struct arena_block *blocks; /* newest first */
    size_t used;                /* of the newest block */
    size_t total;               /* bytes held, for callers that bound their memory */
};

/* Zeroed and aligned for any scalar. Each returns NULL when there is no memory. */
void *arena_allocate(struct arena *arena, size_t size);

/* A copy with a NUL byte after it. */
void *arena_copy(struct arena *arena, const void *data, size_t size);
char *arena_copy_text(struct arena *arena, const char *text);

/* Ends every allocation and keeps the newest block for reuse. */
void arena_reset(struct arena *arena);
void arena_deinit(struct arena *arena);
