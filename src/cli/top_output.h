/* What would garble the screen of `weft top`, held until it ends: warnings, and a command's output.
 */
#pragma once

#include "base/error.h"
#include "input/warnings.h"

struct held_output {
    int file;        /* the command writes here; or -1 */
    off_t released;  /* how much of it has been shown */
    int standard[3]; /* this process's own descriptors, while they are diverted; or -1 */
    struct warnings warnings;
    size_t warnings_released;
};

#define HELD_OUTPUT_NONE ((struct held_output){.file = -1, .standard = {-1, -1, -1}})

/* Between the two, a command that is started inherits no terminal as a standard descriptor. */
struct error *held_output_divert(struct held_output *held);
void held_output_undivert(struct held_output *held);

/* For any thread. The context is the held output. */
void held_output_warn(void *context, const char *message);

/* One safe line about the warnings, or nothing. */
void held_output_describe(struct held_output *held, struct buffer *out);

/* Prints what is held. Deinitialising does so too. */
void held_output_release(struct held_output *held);
void held_output_deinit(struct held_output *held);
