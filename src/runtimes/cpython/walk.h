/*
 * Walks a thread's Python frames at the moment of an event. The frames are on the heap and change
 * within microseconds, and the process may be gone by the time that the recorder sees the event. So
 * the walk takes all that is needed, names and line tables too. The thread's frames keep those
 * alive meanwhile. Each text is hashed, and is passed on only if the recorder does not know the
 * hash; an address would not do, since a new function often takes the place of a freed one.
 *
 * The walk needs no setup for a process, so it works from the first instruction and across forks.
 * CPython keeps each thread's state in a pthread key, and that state names its thread in turn. The
 * recorder later checks the layout that was assumed against the interpreter's real version.
 *
 * This file is compiled both for the kernel and for the recorder. The includer defines
 * WALK_FUNCTION, WALK_INLINE, WALK_CLAMP and the walk_ functions that are declared below.
 */
#pragma once

#include <stdbool.h>

#include "runtimes/cpython/items.h"

enum {
    PYTHON_KEYS = 32,      /* those that glibc keeps in the thread's control block */
    PYTHON_MUSL_KEYS = 16, /* CPython makes its own as it starts, so it is among the first */
    PYTHON_BATCH = 32,
    PYTHON_BATCHES = PYTHON_STEPS_MAX / PYTHON_BATCH,
    PYTHON_RECENT_TEXTS = 16,
    PYTHON_INSTRUCTIONS_MAX = 1 << 26,
};

/* Places in CPython's objects, in 8-byte words unless they say otherwise. */
enum {
    THREAD_LIMIT_3_11 = 4, /* in its upper half; later versions have a small enumerator there */
    THREAD_C_FRAME = 7,
    THREAD_FRAME_3_13 = 9,
    THREAD_SELF_3_12 = 17,
    THREAD_SELF = 19,
    OBJECT_TYPE = 1,
    OBJECT_LENGTH = 2,
    TYPE_SIZES_BYTE = 32,
    STRING_STATE = 4,
    BYTES_DATA_BYTE = 32,
    FRAME_CODE_3_11 = 4,
    FRAME_CALLER_3_11 = 6,
    FRAME_CALLER = 1,
    FRAME_INSTRUCTION = 7,
    FRAME_OWNER_BYTE_3_12 = 70,
    OWNER_C_STACK = 3,
    CODE_FILE_NAME = 14,
    CODE_QUALIFIED_NAME = 16,
    CODE_LINE_TABLE = 17,
    CODE_WORDS = 25,
    CODE_SIZE_LEAST = 184, /* in bytes, as are the next two */
    CODE_SIZE_MOST = 208,
    CODE_FIRST_INSTRUCTION_FROM_END = 16,
};

/* glibc's control block begins at the thread pointer on x86-64. On arm64 it ends there, and its
 * size depends on the version, so the keys are sought from the lowest place that they may have.
 * That of musl 1.2 lies likewise, but has only a pointer to an array of the keys' values. */
#if defined(__TARGET_ARCH_x86) || (defined(__x86_64__) && !defined(__bpf__))
enum {
    PYTHON_KEYS_OFFSET = 0x310,
    PYTHON_MUSL_KEYS_OFFSET = 128,
    PYTHON_SELF_DISTANCE_MAX = 0,
};
#else
enum {
    PYTHON_KEYS_OFFSET = 0x110 - 0x7c0,
    PYTHON_MUSL_KEYS_OFFSET = 112 - 200,
    PYTHON_SELF_DISTANCE_MAX = 0x7c0,
};
#endif

/* A kernel program has little stack, so all of the walk's variables are here. */
struct python_walk {
    __u64 layout;
    __u64 frame;
    __u64 code_type, code_size;
    __u64 hash;
    /* Of 3.11: the record that the current call of the interpreter has on the C stack, the record
     * of the call before it, and the innermost frame of that one. */
    __u64 c_frame, outer_c_frame, outer_frame;
    __u64 texts[PYTHON_ROLES];
    __u64 object[5];
    __u64 frame_words[10];
    __u64 code[CODE_WORDS];
    struct {
        __u64 address, reference;
    } recent[PYTHON_RECENT_TEXTS];
    struct {
        __u64 sequence, value;
    } keys[PYTHON_KEYS];
    __u64 musl_keys[PYTHON_MUSL_KEYS];
};

WALK_INLINE struct python_walk *walk_state(__u64 handle);
WALK_INLINE bool walk_read(__u64 handle, void *to, __u64 size, __u64 address);
WALK_INLINE union python_item *walk_room(__u64 handle); /* or NULL */
WALK_INLINE void walk_keep(__u64 handle, union python_item *item, __u64 size);
WALK_INLINE __u64 walk_position(__u64 handle);
WALK_INLINE void walk_rewind(__u64 handle, __u64 position);
WALK_INLINE bool walk_is_known(__u64 hash);

WALK_INLINE __u64 python_mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 29;
}

/* An item that is only a head. */
WALK_FUNCTION int weft_python_mark(__u64 handle, __u64 kind, __u64 width, __u64 value)
{
    const struct python_walk *walk = walk_state(handle);
    union python_item *item = walk_room(handle);
    if (!walk || !item)
        return false;
    item->head = (struct python_item_head){(__u8)kind, (__u8)walk->layout, (__u16)width, 0, value};
    walk_keep(handle, item, sizeof item->head);
    return true;
}

WALK_FUNCTION int weft_python_chunk(__u64 handle, __u64 address, __u64 size)
{
    struct python_walk *walk = walk_state(handle);
    union python_item *item = walk_room(handle);
    if (!walk || !item)
        return false;
    WALK_CLAMP(size, PYTHON_CHUNK_SIZE);
    __u64 *words = item->chunk.words, *last = words + size / PYTHON_HASH_STEP * 4;
    last[0] = last[1] = last[2] = last[3] = 0;
    if (!walk_read(handle, words, size, address))
        return false;
    __u64 hash = walk->hash;
    for (__u64 at = 0; at < PYTHON_CHUNK_SIZE / 8 && at * 8 < size; at += 4)
        hash = python_mix(python_mix(hash, words[at]), words[at + 1]) +
               python_mix(python_mix(~hash, words[at + 2]), words[at + 3]);
    walk->hash = hash;
    item->head = (struct python_item_head){PYTHON_ITEM_CHUNK, (__u8)walk->layout};
    walk_keep(handle, item, sizeof item->head + size);
    return true;
}

/* Leaves the reference in `hash`. False if the text cannot be read, or there is no room for it. */
WALK_INLINE bool python_copy_text(__u64 handle, struct python_walk *walk, __u64 address, __u64 role)
{
    if (!walk_read(handle, walk->object, sizeof walk->object, address))
        return false;
    __u64 size = walk->object[OBJECT_LENGTH], width = 0;
    if (role == PYTHON_LINES) {
        address += BYTES_DATA_BYTE;
    } else {
        /* From its low end: 2 bits of interning, 3 of width, "is compact" and "is ASCII". */
        __u64 state = walk->object[STRING_STATE];
        if (!(state & 0x20))
            return false;
        width = state >> 2 & 7;
        size *= width;
        if (walk->layout == PYTHON_LAYOUT_3_11)
            address += state & 0x40 ? 48 : 72;
        else
            address += state & 0x40 ? 40 : 56;
    }
    walk->hash = python_mix(size, width << 32);
    __u64 start = walk_position(handle);
    for (__u64 done = 0; done < PYTHON_CHUNKS_MAX * PYTHON_CHUNK_SIZE && done < size;
         done += PYTHON_CHUNK_SIZE) {
        if (!weft_python_chunk(handle, address + done, size - done)) {
            walk_rewind(handle, start);
            return false;
        }
    }
    walk->hash |= 1;
    if (walk_is_known(walk->hash) ||
        !weft_python_mark(handle, PYTHON_ITEM_TEXT_END, width, walk->hash))
        walk_rewind(handle, start);
    return true;
}

/* Returns the reference to the text. Recursion and file names repeat texts within one stack. */
WALK_FUNCTION __u64 weft_python_text(__u64 handle, __u64 address, __u64 role)
{
    struct python_walk *walk = walk_state(handle);
    if (!walk)
        return 0;
    __u64 slot = (address >> 4 ^ address >> 9) & (PYTHON_RECENT_TEXTS - 1);
    WALK_CLAMP(slot, PYTHON_RECENT_TEXTS - 1);
    if (walk->recent[slot].address != address) {
        walk->recent[slot].address = address;
        walk->recent[slot].reference =
            python_copy_text(handle, walk, address, role) ? walk->hash : address & ~1ULL;
    }
    return walk->recent[slot].reference;
}

/* Code objects are told by their type's sizes: 2-byte instructions follow a large fixed part. */
WALK_INLINE bool python_read_code(__u64 handle, struct python_walk *walk, __u64 code)
{
    if (!walk_read(handle, walk->code,
                   walk->layout == PYTHON_LAYOUT_3_13 ? sizeof walk->code : CODE_SIZE_LEAST, code))
        return false;
    __u64 type = walk->code[OBJECT_TYPE];
    if (type && type == walk->code_type)
        return true;
    if (!walk_read(handle, walk->object, 16, type + TYPE_SIZES_BYTE) || walk->object[1] != 2 ||
        walk->object[0] - CODE_SIZE_LEAST > CODE_SIZE_MOST - CODE_SIZE_LEAST)
        return false;
    walk->code_type = type;
    walk->code_size = walk->object[0];
    return true;
}

WALK_INLINE bool python_add_frame(__u64 handle, struct python_walk *walk, __u64 code)
{
    __s64 instruction = (__s64)(walk->frame_words[FRAME_INSTRUCTION] - code - walk->code_size) >> 1;
    /* It is -1 in a frame that has not begun. Until a new frame is filled in, it may be anything.
     */
    if ((__u64)instruction + 1 > (walk->code[OBJECT_LENGTH] & (PYTHON_INSTRUCTIONS_MAX - 1)) + 1)
        return false;
    walk->texts[PYTHON_FUNCTION] =
        weft_python_text(handle, walk->code[CODE_QUALIFIED_NAME], PYTHON_FUNCTION);
    walk->texts[PYTHON_FILE] = weft_python_text(handle, walk->code[CODE_FILE_NAME], PYTHON_FILE);
    walk->texts[PYTHON_LINES] = weft_python_text(handle, walk->code[CODE_LINE_TABLE], PYTHON_LINES);
    union python_item *item = walk_room(handle);
    if (!item)
        return false;
    struct python_frame_item *frame = &item->frame;
    frame->head = (struct python_item_head){PYTHON_ITEM_FRAME, (__u8)walk->layout};
    __builtin_memcpy(frame->texts, walk->texts, sizeof frame->texts);
    __builtin_memcpy(frame->tail, (__u8 *)walk->frame_words + PYTHON_FRAME_TAIL,
                     sizeof frame->tail);
    frame->first_line =
        (__s32)(walk->layout == PYTHON_LAYOUT_3_11 ? walk->code[9] : walk->code[8] >> 32);
    frame->instruction = (__s32)instruction;
    __u64 word = (walk->code_size - CODE_FIRST_INSTRUCTION_FROM_END) / 8;
    WALK_CLAMP(word, CODE_WORDS - 1);
    frame->first_instruction = (__s32)walk->code[word];
    walk_keep(handle, item, sizeof *frame);
    return true;
}

/* 3.11's record is a flag, the innermost frame and the record before. */
WALK_INLINE bool python_enter_c_frame(__u64 handle, struct python_walk *walk, __u64 c_frame)
{
    walk->c_frame = c_frame;
    walk->outer_frame = 0;
    if (!walk_read(handle, walk->object, 24, c_frame))
        return false;
    walk->frame = walk->object[1];
    walk->outer_c_frame = walk->object[2];
    return !walk->outer_c_frame ||
           walk_read(handle, &walk->outer_frame, 8, walk->outer_c_frame + 8);
}

/* Takes one frame, and says whether to go on. */
WALK_FUNCTION int weft_python_frame(__u64 handle)
{
    struct python_walk *walk = walk_state(handle);
    if (!walk)
        return false;
    __u64 frame = walk->frame;
    if (!frame) {
        weft_python_mark(handle, PYTHON_ITEM_ROOT, 0, 0);
        return false;
    }
    const __u64 *words = walk->frame_words;
    if (!walk_read(handle, walk->frame_words, sizeof walk->frame_words, frame))
        return false;
    bool is_old = walk->layout == PYTHON_LAYOUT_3_11;
    __u64 code = (is_old ? words[FRAME_CODE_3_11] : words[0]) & ~3ULL; /* 3.14 tags it */
    walk->frame = is_old ? words[FRAME_CALLER_3_11] : words[FRAME_CALLER];
    /* From 3.12, each call of the interpreter puts a frame of its own on the C stack. */
    if (walk->layout == PYTHON_LAYOUT_3_12 &&
        ((const __u8 *)words)[FRAME_OWNER_BYTE_3_12] == OWNER_C_STACK)
        return weft_python_mark(handle, PYTHON_ITEM_ENTRY, 0, frame);
    if (!python_read_code(handle, walk, code))
        return walk->layout == PYTHON_LAYOUT_3_13 &&
               weft_python_mark(handle, PYTHON_ITEM_ENTRY, 0, frame);
    if (!python_add_frame(handle, walk, code))
        return false;
    if (walk->layout != PYTHON_LAYOUT_3_11 || walk->frame != walk->outer_frame)
        return walk->frame != 0;
    return weft_python_mark(handle, PYTHON_ITEM_ENTRY, 0, walk->c_frame) &&
           (!walk->frame || python_enter_c_frame(handle, walk, walk->outer_c_frame));
}

/* The verifier follows a loop's every turn, so two short loops stand for one long one. */
WALK_FUNCTION int weft_python_batch(__u64 handle)
{
    for (int i = 0; i < PYTHON_BATCH; i++)
        if (!weft_python_frame(handle))
            return false;
    return true;
}

/* If `state` is the thread's state in CPython, prepares the walk. */
WALK_FUNCTION int weft_python_try(__u64 handle, __u64 state, __u64 thread_pointer)
{
    struct python_walk *walk = walk_state(handle);
    if (!walk || !walk_read(handle, walk->code, (THREAD_SELF + 1) * 8, state))
        return false;
    const __u64 *words = walk->code;
    if (thread_pointer - words[THREAD_SELF_3_12] <= PYTHON_SELF_DISTANCE_MAX)
        walk->layout = PYTHON_LAYOUT_3_12;
    else if (thread_pointer - words[THREAD_SELF] <= PYTHON_SELF_DISTANCE_MAX)
        walk->layout = words[THREAD_LIMIT_3_11] >> 32 > 8 ? PYTHON_LAYOUT_3_11 : PYTHON_LAYOUT_3_13;
    else
        return false;
    walk->code_type = 0;
    __builtin_memset(walk->recent, 0, sizeof walk->recent);
    if (walk->layout == PYTHON_LAYOUT_3_11)
        return python_enter_c_frame(handle, walk, words[THREAD_C_FRAME]);
    walk->frame = words[THREAD_FRAME_3_13];
    return walk->layout == PYTHON_LAYOUT_3_13 ||
           walk_read(handle, &walk->frame, 8, words[THREAD_C_FRAME]);
}

/* For a thread that is not Python's, this is one read, and one more for each key that it uses. */
WALK_FUNCTION int weft_python_find(__u64 handle, __u64 thread_pointer)
{
    struct python_walk *walk = walk_state(handle);
    if (!walk || !thread_pointer ||
        !walk_read(handle, walk->keys, sizeof walk->keys,
                   thread_pointer + (__u64)(__s64)PYTHON_KEYS_OFFSET))
        return false;
    /* A key in use has a small odd sequence number. */
    for (int key = 0; key < PYTHON_KEYS; key++)
        if ((walk->keys[key].sequence & ~0xfffeULL) == 1 && walk->keys[key].value >> 16 &&
            weft_python_try(handle, walk->keys[key].value, thread_pointer))
            return true;
    return false;
}

/* For a thread of glibc's this is one read, since it has a 0 in that place on x86-64. */
WALK_FUNCTION int weft_python_find_in_musl(__u64 handle, __u64 thread_pointer)
{
    struct python_walk *walk = walk_state(handle);
    if (!walk || !thread_pointer ||
        !walk_read(handle, walk->object, 8,
                   thread_pointer + (__u64)(__s64)PYTHON_MUSL_KEYS_OFFSET) ||
        !(walk->object[0] >> 16) ||
        !walk_read(handle, walk->musl_keys, sizeof walk->musl_keys, walk->object[0]))
        return false;
    for (int key = 0; key < PYTHON_MUSL_KEYS; key++)
        if (walk->musl_keys[key] >> 16 &&
            weft_python_try(handle, walk->musl_keys[key], thread_pointer))
            return true;
    return false;
}

WALK_INLINE void python_walk(__u64 handle, __u64 thread_pointer)
{
    if (!weft_python_find(handle, thread_pointer) &&
        !weft_python_find_in_musl(handle, thread_pointer))
        return;
    for (int i = 0; i < PYTHON_BATCHES; i++)
        if (!weft_python_batch(handle))
            return;
}
