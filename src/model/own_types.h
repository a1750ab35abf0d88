/* The types that the recorder's sources make, and that imports and exports make in their image. */
#pragma once

#include "base/clock.h"
#include "model/losses.h"

#define EVENT_SAMPLE "sample"
#define EVENT_WAIT "wait"
#define EVENT_IO_URING "io_uring"

/* A shorter time off the CPU is not a `wait`. */
#define WAIT_THRESHOLD_DEFAULT MILLISECOND

enum {
    SWITCH_FIELD_COUNT = 7
};

enum own_type {
    OWN_SWITCH,
    OWN_WAKING,
    OWN_WAKEUP_NEW,
    OWN_MIGRATE,
    OWN_FORK,
    OWN_EXEC,
    OWN_EXIT,
    OWN_SAMPLE,
    OWN_ATTACH, /* from here on, no other tool has such an event */
    OWN_RENAME,
    OWN_WAIT,
    OWN_TYPE_COUNT,
};

extern const struct event_type own_types[OWN_TYPE_COUNT];

/*
 * OWN_EXEC and OWN_ATTACH with one more field, `command`: the process's command line as one string,
 * with its secrets masked. Of a process's attach events only the first has it.
 */
extern const struct event_type exec_with_command_type, attach_with_command_type;
