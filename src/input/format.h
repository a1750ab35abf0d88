/* What an input needs from a trace format. A new format adds a line to the table in input.c. */
#pragma once

#include "input/input.h"
#include "store/decoder.h"

struct input_format {
    /* Whether the descriptor holds this format; it must not move. NULL claims everything. */
    bool (*claims)(int fd);
    /* The descriptor and the name outlive the state. */
    struct error *(*open)(int fd, const char *name, void **state);
    void (*close)(void *state);
    void (*summarise)(const void *state, struct input_summary *summary);
    struct error *(*list_types)(void *state, const struct event_type *const **types, size_t *count);
    /* Damage is no failure here; `damage` tells of it afterwards. */
    struct error *(*run)(void *state, const struct consumer *consumer);
    struct error *(*damage)(void *state);
};

extern const struct input_format weft_format;
