#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

enum {
    SMALLEST_BLOCK = 4096,
    LARGEST_BLOCK = 1 << 20,
};

struct arena_block {
    struct arena_block *older;
    size_t size;
    char data[];
};

static void *take(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = ALIGN_UP(size, sizeof(uint64_t));
    if (!arena->blocks || arena->blocks->size - arena->used < size) {
        size_t usual = MIN(MAX(arena->total, (size_t)SMALLEST_BLOCK), (size_t)LARGEST_BLOCK);
        size_t block_size = MAX(size, usual);
        struct arena_block *block = malloc(sizeof *block + block_size);
        if (!block)
            return NULL;
        *block = (struct arena_block){arena->blocks, block_size};
        *arena = (struct arena){block, 0, arena->total + block_size};
    }
    arena->used += size;
    return arena->blocks->data + arena->used - size;
}

void *arena_allocate(struct arena *arena, size_t size)
{
    void *memory = take(arena, size);
    return memory ? memset(memory, 0, size) : NULL;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
    char *copy = size < SIZE_MAX ? take(arena, size + 1) : NULL;
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, data, size);
    copy[size] = 0;
    return copy;
}

char *arena_copy_text(struct arena *arena, const char *text)
{
    return arena_copy(arena, text, strlen(text));
}

static void free_blocks(struct arena_block *block)
{
    while (block) {
        struct arena_block *older = block->older;
        free(block);
        block = older;
    }
}

void arena_reset(struct arena *arena)
{
    if (!arena->blocks)
        return;
    free_blocks(arena->blocks->older);
    arena->blocks->older = NULL;
    arena->used = 0;
    arena->total = arena->blocks->size;
}

void arena_deinit(struct arena *arena)
{
    free_blocks(arena->blocks);
    *arena = (struct arena){0};
}
