/* Names the frames of JavaScript and of V8's builtins, and steps over them. */
#pragma once

#include "runtimes/v8/builtins.h"
#include "runtimes/v8/code.h"

struct v8_process {
    struct v8_heap heap;
    struct v8_builtins builtins;
    struct v8_functions functions;
    struct v8_codes codes;
    /* Of the stack being made: */
    const struct v8_builtin *callee; /* of the frame on offer; NULL if that is no builtin */
    bool offset_is_stale; /* the interpreter has moved on from the offset in the next frame */
    bool has_function;    /* a JavaScript frame has been given */
};

enum foreign_result v8_step(struct v8_process *process, struct foreign_step *step);
