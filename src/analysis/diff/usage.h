/* What one run spent its time on, summed by name, for `weft diff`. */
#pragma once

#include "analysis/report/requests.h"
#include "replay/replay.h"

enum usage_kind {
    USAGE_PROCESS,
    USAGE_FUNCTION,
    USAGE_CALL,
    USAGE_WAIT,
    USAGE_FILE,
    USAGE_PEER,
    USAGE_REQUEST,
    USAGE_SPAN,
    USAGE_KIND_COUNT,
};

extern const char *const usage_kind_names[USAGE_KIND_COUNT];

/* Neither text is safe for a terminal yet. */
struct usage_row {
    uint64_t key; /* the same in every run */
    enum usage_kind kind;
    const char *name;
    const char *detail; /* "served by nginx", "in fsync"; or empty */

    uint64_t count, errors, time;
    double squares;                /* of the times that were added: how much their sum may vary */
    struct distribution durations; /* of a request, a span or a peer */
    uint64_t lifetime;             /* of the processes that started; their `time` is on a CPU */

    bool is_idle;      /* a call that waits for work, so its count depends on timing alone */
    bool is_timer;     /* a sleep, or a wait that timed out */
    bool is_sync;      /* a call that writes through to a disk */
    uint64_t endpoint; /* of a peer */
    bool is_traced;    /* a peer whose own time is in the other rows */
};

/* Zero is empty. It refers to its input, which must outlive it. */
struct run_usage {
    ARRAY(struct usage_row *) rows;
    struct map by_key;
    bool has_kind[USAGE_KIND_COUNT]; /* the trace would show those, if there were any */
    uint64_t duration;
    uint64_t length;   /* the same, less what a whole command's first thread waited for a CPU */
    uint64_t requests; /* that came from outside the traced processes */
    uint64_t running, runnable;
    bool is_whole_command; /* recorded from its start to its end */
    bool has_untimed_samples, has_gaps;

    struct replay replay;
    const struct input_summary *summary;
    struct request_totals request_totals;
    struct map endpoints, row_by_stack;
    const struct replay_process *command;
    uint64_t command_start;
    bool has_first_thread;
    uint64_t sample_time; /* 0 where each sample's period is its time */
    size_t counts[USAGE_KIND_COUNT];
    struct buffer scratch;
    struct arena arena;
};

/* The sums are whole once the input has run. The filter may be NULL. */
struct error *usage_attach(struct run_usage *usage, struct input *input, struct filter *filter);
void usage_deinit(struct run_usage *usage);
