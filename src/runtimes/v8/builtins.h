/* V8's builtins: machine code without unwind rules that is built into it, the interpreter included.
 */
#pragma once

#include "runtimes/v8/heap.h"

enum v8_builtin_role {
    V8_BUILTIN_PLAIN,
    V8_BUILTIN_FUNCTION,          /* a function of the language, with a frame like any other's */
    V8_BUILTIN_INTERPRETER,       /* an interpreted function's frame returns here */
    V8_BUILTIN_HANDLER,           /* runs one bytecode */
    V8_BUILTIN_BASELINE_PROLOGUE, /* makes the frame of the baseline code that calls it */
    V8_BUILTIN_BARRIER,           /* a handler calls it without noting its place in the bytecode */
};

struct v8_builtin {
    uint32_t offset;
    enum v8_builtin_role role;
    const char *name;
};

/* The addresses of the functions of V8 that would return each. */
struct v8_builtin_getters {
    uint64_t code, data, name;
};

struct v8_builtins {
    uint64_t start;
    uint32_t size;
    ARRAY(struct v8_builtin) sorted;
    struct arena names;
    uint8_t first_bytes[64];
    uint64_t copy; /* the start of the last copy that was found */
};

/* False if they cannot be read, which is so until the loader has relocated V8. */
bool v8_builtins_read(struct v8_builtins *builtins, struct v8_heap *heap,
                      const struct v8_builtin_getters *getters);
void v8_builtins_deinit(struct v8_builtins *builtins);

/* The builtin at an address of the range, in the original or in a copy. NULL if there is none. */
const struct v8_builtin *v8_find_builtin(struct v8_builtins *builtins, struct v8_heap *heap,
                                         const struct code_range *range, uint64_t address);
