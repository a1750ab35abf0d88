/* The names, scripts and lines of JavaScript functions. */
#pragma once

#include "base/clock.h"
#include "base/map.h"
#include "runtimes/v8/heap.h"

/*
 * What was read cannot be checked once the process has ended, or the collector has moved it. It
 * then still serves, for this long, frames that hold the very function object that an earlier one
 * held.
 */
#define V8_UNCHECKED_LIFETIME SECOND

struct v8_script {
    int32_t id;
    const char *name; /* NULL if it has none */
    int32_t first_line;
    bool is_eval;
    uint64_t tried_at, pause; /* between tries at reading its source */
    const uint32_t *ends;     /* the offset of each line's end; NULL if the source was not read */
    size_t count;
};

struct v8_function {
    const char *name;
    const struct v8_script *script;
    uint32_t only_line; /* of a function that has but one, or else 0 */
};

/* A place in a function's source. */
struct v8_position {
    int32_t code_offset;   /* it holds from here on */
    int32_t source_offset; /* or -1 */
    int32_t inlining;      /* which inlined call it is within, or -1 */
};

struct v8_positions {
    const struct v8_position *items;
    size_t count;
};

/* A function that runs from its bytecode, in the interpreter or as baseline code. */
struct v8_bytecode {
    struct v8_function function;
    struct v8_positions positions; /* V8 makes them only when it first needs them */
    uint32_t size;
    uint64_t shared;         /* the address of its SharedFunctionInfo */
    uint64_t closure;        /* of the function object in the last frame that it named */
    uint64_t proven_closure; /* the last function object that was read, and is of this function */
    uint64_t checked_at;
};

struct v8_functions {
    struct v8_heap *heap;
    struct map scripts; /* both by address, with values in the heap's arena */
    struct map bytecodes;
};

void v8_functions_deinit(struct v8_functions *functions);

/* The SharedFunctionInfo of a function object, or 0. */
uint64_t v8_closure_shared(struct v8_heap *heap, uint64_t closure);

/* Whether a function object is one of V8's builtins, such as Array.prototype.map. */
bool v8_closure_is_builtin(struct v8_heap *heap, uint64_t closure);

bool v8_read_function(struct v8_functions *functions, uint64_t shared,
                      struct v8_function *function);

/*
 * From three words of a frame; the last is a feedback vector in baseline code. NULL if they cannot
 * be shown to belong to one function.
 */
struct v8_bytecode *v8_find_bytecode(struct v8_functions *functions, uint64_t address,
                                     uint64_t closure, uint64_t feedback);

struct v8_position v8_unpack_position(uint64_t packed);
bool v8_read_positions(struct v8_heap *heap, uint64_t table, struct v8_positions *positions);

/* The last one at or before the offset. Both of its other members are -1 if there is none. */
struct v8_position v8_position_at(const struct v8_positions *positions, int64_t code_offset);

/* From 1, or 0 if it is not known. */
uint32_t v8_function_line(const struct v8_function *function, int32_t source_offset);

/* Whether the function object is of that function. The last answer serves once it cannot be read.
 */
bool v8_closure_has(struct v8_heap *heap, uint64_t closure, struct v8_bytecode *bytecode);
