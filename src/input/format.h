/* What an input needs from a trace format. A new format adds a line to the table in table.c. */
#pragma once

#include "input/file.h"
#include "input/input.h"
#include "store/decoder.h"

struct input_format {
    /* Whether it is this format, by the head or by what a folder holds. It must not read a pipe. */
    bool (*claims)(const struct input_file *file);
    bool needs_seeking; /* so a pipe is copied to a temporary file before `open` */
    /* The file outlives the state. Its descriptor's position must not be relied on. */
    struct error *(*open)(struct input_file *file, void **state);
    void (*close)(void *state);
    /* For merging, the attributes give "host", and "realtime_offset": wall clock less `ts`. */
    void (*summarise)(const void *state, struct input_summary *summary);
    struct error *(*list_types)(void *state, const struct event_type *const **types, size_t *count);
    /*
     * Damage is no failure here; `damage` tells of it afterwards. An error from the consumer must
     * end the run and be returned as it is. All calls to the consumer are on the caller's thread.
     */
    struct error *(*run)(void *state, const struct consumer *consumer);
    struct error *(*damage)(void *state);
};

extern const struct input_format weft_format;

/* NULL if none does. */
const struct input_format *input_format_claiming(const struct input_file *file);
