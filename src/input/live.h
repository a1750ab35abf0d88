/* A recording whose trace is read as it is made: a recorder, on a thread, writes into a pipe. */
#pragma once

#include <pthread.h>

#include "base/clock.h"
#include "input/input.h"
#include "record/recorder.h"

/* How often a live view reads counters by default, so that it costs little when idle. */
#define LIVE_COUNTER_INTERVAL (100 * MILLISECOND)

/* Zero is safe to deinit. */
struct live {
    struct recorder *recorder; /* outlasts the recording, for the state of its command */
    pthread_t thread;
    bool is_running;
};

/*
 * Starts recording; the options' output is filled in here. Destroying the input closes the pipe,
 * which ends a recording that is still going.
 */
struct error *live_start(struct live *live, struct recorder_options options, struct input **input);

/*
 * Waits for the recording's end, so the input must have been read to its end or destroyed. Takes
 * the reader's error, and returns the one to tell of.
 */
struct error *live_finish(struct live *live, struct error *reading_error);

void live_deinit(struct live *live);
