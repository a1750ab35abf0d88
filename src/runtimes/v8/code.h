/* The machine code that V8 compiles while it runs. */
#pragma once

#include "runtimes/v8/functions.h"

enum v8_code_kind {
    V8_CODE_REGEXP = 3,
    V8_CODE_BASELINE = 11,
    V8_CODE_OPTIMISED = 13,
};

enum {
    V8_BYTECODE_COUNT = 198
};

/* The size of each bytecode, without a prefix and after each of the two that widen its operands. */
struct v8_bytecode_sizes {
    uint8_t by_prefix[3][V8_BYTECODE_COUNT];
};

struct v8_inlined_call {
    struct v8_function callee;
    struct v8_position position; /* in the caller */
};

struct v8_code {
    uint64_t start;
    uint32_t size;
    enum v8_code_kind kind;
    const uint8_t *instructions;
    /* In baseline code, `source_offset` is an offset in the bytecode. */
    struct v8_positions positions;
    /* Of optimised code: */
    struct v8_function function;
    const struct v8_inlined_call *calls;
    size_t call_count;
    const uint32_t *returns; /* the offset after each call, in order */
    size_t return_count;

    uint64_t owner;   /* the bytecode of baseline code, or else the SharedFunctionInfo */
    uint64_t closure; /* the function object in the last frame that it named */
    uint64_t digest;  /* of its header */
    uint64_t known_from, checked_at; /* between these times it was certainly there */
};

struct v8_codes {
    struct v8_functions *functions;
    struct v8_bytecode_sizes sizes;
    ARRAY(struct v8_code *) sorted; /* by address; they lie in the heap's arena */
};

/* The code that is at the address now, or that was when it was last seen. NULL if there is none. */
struct v8_code *v8_find_code(struct v8_codes *codes, const struct code_range *range,
                             uint64_t address, uint64_t closure);

/* Whether a frame at this place, with this function object, was running that optimised code. */
bool v8_code_confirm(struct v8_codes *codes, struct v8_code *code, uint64_t ip, bool is_return,
                     uint64_t closure);
