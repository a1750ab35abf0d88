/* The events that only a light recording has. See docs/light.md. */
#pragma once

#include "base/clock.h"
#include "model/type.h"

/* A trace's attribute: the nanoseconds from which a request is kept. Only a light one has it. */
#define ATTRIBUTE_SLOW "slow_threshold"

#define LIGHT_SLOW_DEFAULT (20 * MILLISECOND)
/* Half of that, so that whatever takes most of a slow request's time has its stack. */
#define LIGHT_WAIT_THRESHOLD_DEFAULT (10 * MILLISECOND)
/* Often enough to catch any 20 ms of running, and in step with no common timer. */
#define LIGHT_FREQUENCY_DEFAULT 53
/* Of the summaries of requests, and of the counters. */
#define LIGHT_PERIOD_DEFAULT (5 * SECOND)

/* The requests of one process, role and name that were answered well, and are no `request`. */
enum summary_field {
    SUMMARY_PROTOCOL,
    SUMMARY_ROLE,
    SUMMARY_NAME, /* absent for nameless exchanges */
    SUMMARY_COUNT,
    SUMMARY_TOTAL,
    SUMMARY_SHORTEST,
    SUMMARY_LONGEST,
    SUMMARY_QUEUED, /* the sum; null if it is known of none */
    SUMMARY_PERIOD, /* they all ended within this long before the event */
    /* Of {up_to, count}, in rising order. Each request is less than 1/16 shorter than `up_to`. */
    SUMMARY_HISTOGRAM,
    SUMMARY_FIELD_COUNT,
};

extern const struct event_type request_summary_type;

/*
 * The rest is the detail around a slow request. It is written once that proves to be slow, so each
 * event says how `late` it is, and its thread may be gone by then.
 */

/* `dur`, `late`: the detail of its process was kept for this request's time. */
extern const struct event_type detail_type;

/* A quick request, which a summary counts too. Its one file is the connection. */
enum counted_field {
    COUNTED_PROTOCOL,
    COUNTED_ROLE,
    COUNTED_NAME,
    COUNTED_DURATION,
    COUNTED_QUEUED,
    COUNTED_FIRST_TID,
    COUNTED_LATE,
    COUNTED_FIELD_COUNT,
};

extern const struct event_type counted_request_type;

/* The numbers are stored in traces. */
enum stint_waking {
    STINT_WOKEN_BY_THREAD = 0,
    STINT_WOKEN_BY_PACKET = 1, /* that the waker sent over loopback */
    STINT_WOKEN_BY_INTERRUPT = 2,
    STINT_WOKEN_BY_TIMEOUT = 3,
};

/*
 * A stint is a thread's time on a CPU and the pause that followed: it `ran`, was `blocked`, and was
 * then `runnable`. One thread's stints tile its life, but only some of them are kept.
 */
enum stint_field {
    STINT_RAN,
    STINT_PREEMPTED, /* the part of `ran` that others took, in pieces too short to be told of */
    STINT_BLOCKED,
    STINT_RUNNABLE,
    STINT_LATE,
    STINT_STATE,   /* in which it left the CPU */
    STINT_IS_OPEN, /* the recording ended first */
    /* These apply if it blocked. */
    STINT_WAKING,
    STINT_WAKER_TID,
    STINT_WAKER_COMM,
    STINT_IS_SIGNALLED,
    STINT_IS_FOR_IO,
    STINT_CALL,
    STINT_TIMEOUT, /* of a poll; -1 if it has none */
    STINT_FUTEX_ADDRESS,
    STINT_FUTEX_OPERATION,
    STINT_FUTEX_VALUE,
    /* The thread that it got the CPU from, which had that for so much of the runnable time. */
    STINT_HOLDER_TID,
    STINT_HOLDER_COMM,
    STINT_HELD,
    STINT_FIELD_COUNT,
};

extern const struct event_type stint_type;
