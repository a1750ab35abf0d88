/* A function on a stack of its own, which can pause in the middle: formats push, and some pull. */
#pragma once

#include "base/error.h"

struct fiber;

/* It does not run yet. */
struct error *fiber_create(void (*function)(void *context), void *context, struct fiber **result);

/* Only one that has not begun or has returned, since nothing on its stack is cleaned up. */
void fiber_destroy(struct fiber *fiber);
DEFINE_CLEANUP(struct fiber, fiber_destroy)

/* Runs it until it pauses or returns. It must not be resumed after it has returned. */
void fiber_resume(struct fiber *fiber);

/* From within: makes fiber_resume return. */
void fiber_pause(struct fiber *fiber);
