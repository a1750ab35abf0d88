/*
 * For sources that also work without kernel programs. ptrace and perf events then make the records
 * that those programs would, so a source only says what it wants, in `create`.
 */
#pragma once

#include "record/sources/common/kernel.h"

enum rootless_means {
    MEANS_PTRACE = 1 << 0,
    MEANS_PERF = 1 << 1,
};

struct rootless_wishes {
    const struct plan *plans; /* PLANS of them, or NULL for no system calls and signals */
    uint32_t data_bytes;
    uint64_t sample_period; /* nanoseconds, or 0 for no samples */
    bool switches;
    bool requests;
    bool stack_on[RECORD_KINDS]; /* for signals and the life cycle */
};

/* NULL where kernel programs are used. */
struct rootless_wishes *session_wishes(struct session *session);

/* The set of enum rootless_means in use. Known before any source is created. */
unsigned session_means(const struct session *session);

/* Like kernel_on_record, whatever makes the records. */
void session_on_record(struct session *session, unsigned kind, kernel_handler *handler,
                       void *state);
