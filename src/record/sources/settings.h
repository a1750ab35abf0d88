/* What to record. Zero or NULL in any member asks for the default. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum target_kind {
    TARGET_NONE,
    TARGET_COMMAND,
    TARGET_PIDS,
    TARGET_CGROUP,
    TARGET_SYSTEM,
};

/* The arguments of an option that may be given more than once. */
struct text_list {
    const char **items;
    size_t count;
    size_t capacity;
};

struct settings {
    enum target_kind target;
    char *const *command;
    struct text_list pids; /* each may be a comma-separated list, as may `only` and `without` */
    bool tree;             /* with the descendants that those have already */
    const char *cgroup;
    uint64_t duration;

    struct text_list only;
    struct text_list without;
    const char *default_source; /* in place of all, beside those that other settings call for */
    uint64_t buffer_size;       /* of each ring */

    struct text_list syscalls;    /* -s */
    uint64_t data_bytes;          /* --data */
    bool keeps_secrets;           /* in command lines; only --data itself asks for that */
    bool shows_earlier_calls;     /* those that are in progress when -p attaches */
    uint64_t frequency;           /* -F */
    uint64_t wait_threshold;      /* --wait-threshold */
    struct text_list stacks;      /* --stacks; ask session_wants_stack */
    bool call_graphs;             /* -g; the command line turns it into `stacks` */
    bool no_statedump;            /* --no-statedump */
    struct text_list counters;    /* --counters */
    uint64_t interval;            /* --interval */
    bool is_streamed;             /* to a pipe, for which counters may rest with the target */
    uint64_t default_interval;    /* in place of 10 ms, if counters are recorded at all */
    struct text_list app;         /* --app */
    struct text_list lttng;       /* --lttng */
    bool streamline;              /* --streamline */
    bool block;                   /* --block */
    struct text_list tracepoints; /* -e */
    struct text_list probes;      /* --probe */
    struct text_list bpf_objects; /* --bpf */
    bool tls;                     /* --tls */
    bool goroutines;              /* --goroutines */
    const char *vmlinux;          /* --vmlinux */
    bool explain;                 /* --explain */
    const char *user;             /* --user */
    bool light;                   /* --light */
    uint64_t slow;                /* --slow */
    bool keeps_limits;            /* the process is not ours */

    uint64_t ring_size;        /* --ring */
    struct text_list triggers; /* --trigger */
    uint64_t after_trigger;    /* --after-trigger */
    uint64_t max_snapshots;    /* --max-snapshots */
    uint64_t rotate_size;      /* --rotate */
    uint64_t keep;             /* --keep */
};
