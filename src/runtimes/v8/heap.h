/* Objects in the heap of a running V8, whose collector may move or free them at any time. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "runtimes/runtime.h"

/* What differs between the versions of V8 that are read. */
struct v8_layout {
    int32_t major, minor;
    struct {
        uint16_t byte_array, bytecode, code, code_block, debug_info, fixed_array, feedback_vector,
            interpreter_data, first_function, last_function, scope, script, shared, weak_array;
    } types;
    uint8_t bytecode_header;    /* bytes before the first bytecode */
    uint8_t code_block_header;  /* bytes before the first machine instruction */
    uint8_t code_size_offset;   /* of the size of the instructions, in a Code object */
    uint8_t script_url_word;    /* the "//# sourceURL" in a Script */
    uint8_t builtin_entry_size; /* in the table of the builtins' places */
};

/* NULL for a version that is not known. */
const struct v8_layout *v8_layout_find(int32_t major, int32_t minor);

enum {
    V8_TYPE_NONE = -1,
    V8_MAPS_KEPT = 256,
    V8_BYTES_PER_STACK = 96 << 20,
};

struct v8_heap {
    struct runtime_target *target;
    const struct v8_layout *layout;
    struct arena arena;    /* all that is kept of the heap, which is dropped together */
    struct buffer scratch; /* the last array that was read */
    size_t bytes_left;     /* of arrays and strings, for this stack */
    struct {
        uint64_t map;
        int type;
    } maps[V8_MAPS_KEPT];
    uint64_t builtin_closures[251];
};

/* A word is either the address of an object plus 1, or a number in its upper half. */
static inline bool v8_is_object(uint64_t word)
{
    return (word & 7) == 1 && word >> 16 && !(word >> 47);
}

static inline bool v8_is_number(uint64_t word)
{
    return !(uint32_t)word;
}

static inline int32_t v8_number(uint64_t word)
{
    return (int32_t)(word >> 32);
}

/* The type of the objects whose first word this is, or V8_TYPE_NONE. */
int v8_map_type(struct v8_heap *heap, uint64_t map);

/* Reads an object's first words, and returns its type or V8_TYPE_NONE. */
int v8_read_object(struct v8_heap *heap, uint64_t object, uint64_t *words, size_t count);
#define V8_READ(heap, object, words) v8_read_object(heap, object, words, COUNT_OF(words))

/* An element of a fixed array, strong or weak. */
bool v8_read_element(struct v8_heap *heap, uint64_t array, uint64_t index, uint64_t *element);

/* The contents of a byte array or of a bytecode array, valid until the next such call. */
struct cursor v8_read_bytes(struct v8_heap *heap, uint64_t array);

/* Gives a string's characters in order, each `width` bytes wide. */
typedef void v8_text_visitor(void *context, const uint8_t *characters, size_t count, size_t width);
bool v8_visit_string(struct v8_heap *heap, uint64_t string, v8_text_visitor *visit, void *context);

/* As UTF-8 in the arena, with a long one cut short. "" for `undefined`, NULL if it is unreadable.
 */
const char *v8_read_name(struct v8_heap *heap, uint64_t string);
