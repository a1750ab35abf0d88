/* What other sources hand to the source `light`, which decides what a light recording keeps. */
#pragma once

#include "model/light.h"
#include "record/protocols/conversation.h"
#include "record/sources/session.h"

struct light;

/* NULL in any other recording. It is there from the sources' `start` on. */
static inline struct light *session_light(const struct session *session)
{
    return session_source_state(session, "light");
}

/* Takes every request. True if it has only been counted, and so is to have no event. */
bool light_counts_request(struct light *light, const struct found_request *request, int32_t pid,
                          int32_t tid, const struct descriptor *connection);

/* See enum stint_field. */
struct stint {
    uint64_t start, left, woken, end;
    int64_t timeout;  /* 0 unless it is known */
    const char *call; /* which lasts for ever; or NULL */
    uint64_t futex;   /* or 0 */
    uint64_t held;
    uint32_t futex_operation, futex_value;
    uint32_t preempted;
    int32_t pid, tid, cpu;
    int32_t waker_pid, waker_tid, holder_tid; /* or 0 */
    uint8_t state;                            /* enum task_state */
    uint8_t waking;                           /* enum stint_waking */
    bool is_open, is_signalled, is_for_io;
    bool is_long; /* it is, or it is part of a long time without sleep */
    bool is_kept; /* the source's own */
    char comm[COMM_SIZE], waker_comm[COMM_SIZE], holder_comm[COMM_SIZE];
};

/* Takes every stint as it ends, and at the end of a snapshot or the recording those still open. */
void light_add_stint(struct light *light, const struct stint *stint);
