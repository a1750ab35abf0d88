/* What the walk of a thread's Python frames leaves for the recorder. Kernel programs include it. */
#pragma once

#include <linux/types.h>

enum python_item_kind {
    PYTHON_ITEM_FRAME, /* innermost first */
    PYTHON_ITEM_ENTRY, /* the frames since the last one were run by one call of the interpreter */
    PYTHON_ITEM_ROOT,  /* there are no more frames */
    PYTHON_ITEM_CHUNK, /* part of a text */
    PYTHON_ITEM_TEXT_END, /* the chunks since the last other item are a whole text */
};

/* The layouts that the walk tells apart. */
enum python_layout {
    PYTHON_LAYOUT_3_11,
    PYTHON_LAYOUT_3_12,
    PYTHON_LAYOUT_3_13, /* and 3.14 */
};

enum {
    PYTHON_CHUNK_SIZE = 1024,
    PYTHON_CHUNKS_MAX = 48, /* of a line table; what is past them is left out */
    PYTHON_HASH_STEP = 32,
    PYTHON_STEPS_MAX = 1024, /* frames and entries */
    PYTHON_FRAME_TAIL = 68,  /* where in a frame the bytes are that may hold its owner */
};

struct python_item_head {
    __u8 kind;   /* enum python_item_kind */
    __u8 layout; /* enum python_layout */
    __u16 width; /* of a text's characters in bytes, or 0 for a line table */
    __u32 unused;
    __u64 value; /* of an entry, an address in that call's native frame; of a text, its reference */
};

/*
 * A text is a string or a line table. A reference to one is the hash of its contents, which is odd.
 * If it could not be read, the reference is its address, which is even.
 */
enum python_text_role {
    PYTHON_FUNCTION,
    PYTHON_FILE,
    PYTHON_LINES,
    PYTHON_ROLES
};

struct python_frame_item {
    struct python_item_head head;
    __u64 texts[PYTHON_ROLES];
    __u8 tail[8];
    __s32 first_line;
    __s32 instruction;       /* in code units */
    __s32 first_instruction; /* before it the frame is still being set up */
    __u32 unused;
};

struct python_chunk_item {
    struct python_item_head head;
    __u64 words[(PYTHON_CHUNK_SIZE + PYTHON_HASH_STEP) / 8]; /* as many bytes as its size says */
};

union python_item {
    struct python_item_head head;
    struct python_frame_item frame;
    struct python_chunk_item chunk;
};

/* The hashes of the texts that the recorder has, and that need not be sent. It alone writes here.
 */
enum {
    PYTHON_KNOWN_SETS = 1 << 13,
    PYTHON_KNOWN_WAYS = 4,
};

struct python_known_texts {
    __u64 sets[PYTHON_KNOWN_SETS][PYTHON_KNOWN_WAYS];
};

#define PYTHON_KNOWN_SET(hash) ((hash) >> 32 & (PYTHON_KNOWN_SETS - 1))
