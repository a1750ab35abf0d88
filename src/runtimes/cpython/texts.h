/* The names and line tables that walks have sent, by their hashes. All processes share them. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "runtimes/cpython/items.h"

struct python_text {
    uint32_t size;
    bool is_string;
    bool is_in_standard_library; /* if it is taken as a file's name */
    char bytes[];                /* a string is UTF-8, and ends with a NUL */
};

enum {
    PYTHON_LINES_KEPT = 1 << 12
};

/* Zero is empty. */
struct python_texts {
    struct python_known_texts *known; /* shared with the kernel's programs, or NULL */
    /* When the newer is full it becomes the older, which still serves the records on their way. */
    struct python_text_generation {
        struct map by_hash;
        struct arena arena;
    } newer, older;
    struct buffer chunks, converted;
    struct python_known_line {
        uint64_t table;
        int32_t instruction, distance;
    } lines[PYTHON_LINES_KEPT];
};

void python_texts_deinit(struct python_texts *texts);

/* Before each stack. The texts that were given out before may be freed. */
void python_texts_begin(struct python_texts *texts);

/* Takes a chunk or a text's end, of which `size` has been checked to hold the head. */
void python_texts_take(struct python_texts *texts, const struct python_item_head *item,
                       size_t size);

/* Lets another key lead to a text that was just found. */
void python_texts_alias(struct python_texts *texts, uint64_t key, const struct python_text *text);

const struct python_text *python_texts_find(const struct python_texts *texts, uint64_t key);

/* The frame's line, or 0 if its instruction has none. `key` is that of the table. */
uint32_t python_texts_line(struct python_texts *texts, uint64_t key,
                           const struct python_text *table, const struct python_frame_item *frame);
