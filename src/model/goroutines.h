/* The events of --goroutines. A goroutine is known by its process and the id that Go gives it. */
#pragma once

#include "model/type.h"

/* A `wait` too, but of the goroutine alone: it comes on the thread that runs the goroutine next. */
enum goroutine_wait_field {
    GOROUTINE_WAIT_DURATION,
    GOROUTINE_WAIT_STATE,
    GOROUTINE_WAIT_WAKER_TID,
    GOROUTINE_WAIT_WAKER_COMM,
    GOROUTINE_WAIT_OPEN,
    GOROUTINE_WAIT_LOCK,
    GOROUTINE_WAIT_GOROUTINE,
    GOROUTINE_WAIT_WAKER_GOROUTINE,
    GOROUTINE_WAIT_FIELD_COUNT,
};

/* The thread begins to run a goroutine. That of a long wait comes just after the `wait`. */
enum goroutine_switch_field {
    GOROUTINE_SWITCH_GOROUTINE,
    GOROUTINE_SWITCH_PARKED, /* for how long, up to now; absent if it is new or was preempted */
    GOROUTINE_SWITCH_FIELD_COUNT,
};

/* Made with the waker's stack, and only for a goroutine that has been parked for long. */
enum goroutine_wakeup_field {
    GOROUTINE_WAKEUP_GOROUTINE,
    GOROUTINE_WAKEUP_BY_SCHEDULER, /* as for a timer, and not by the thread's goroutine */
    GOROUTINE_WAKEUP_FIELD_COUNT,
};

extern const struct event_type goroutine_wait_type, goroutine_switch_type, goroutine_wakeup_type;

static inline bool type_is_goroutine_wait(const struct event_type *type)
{
    return event_type_field(type, "waker_goroutine") >= 0;
}
