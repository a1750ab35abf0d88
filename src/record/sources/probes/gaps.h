/*
 * Nobody can count the hits of a process that lacks its probes, so the trace marks the place. Gaps
 * are found on the follower's thread, and wait here for the recorder's, as do its warnings.
 */
#pragma once

#include <pthread.h>

#include "base/buffer.h"
#include "record/sources/session.h"

/* Traces store these numbers. */
enum probe_gap_reason {
    GAP_NEW_PROCESS,
    GAP_DEBUGGER,
    GAP_MOVED_CODE,
    GAP_CHANGED_FILE,
    GAP_FAILURE,
    GAP_REASON_COUNT,
};

struct probe_gap {
    enum probe_gap_reason reason;
    const char *binary; /* outlives the queue */
    int32_t pid;        /* or 0, for any process */
    uint64_t since;
    bool is_over; /* this tells of the end of a gap that was marked before */
};

struct gap_queue {
    struct stream stream;
    struct session *session;
    pthread_mutex_t lock;
    ARRAY(struct probe_gap) gaps;
    ARRAY(char *) warnings;
    uint64_t delivered_until, next_delivery;
    uint64_t counts[GAP_REASON_COUNT];
};

struct error *gap_queue_init(struct gap_queue *queue, struct session *session);
void gap_queue_deinit(struct gap_queue *queue);

/* On any thread. */
void gap_queue_add(struct gap_queue *queue, struct probe_gap gap);
void gap_queue_warn(struct gap_queue *queue, const char *format, ...) PRINTF_LIKE(2);

/* As a source's `poll` and `finish`. */
void gap_queue_poll(struct gap_queue *queue, uint64_t now);
void gap_queue_finish(struct gap_queue *queue, uint64_t end);
