/*
 * One pass over a trace that gives the rows of one or more tables.
 *
 * A scan of a stretch of time gives exactly the rows that a whole scan gives in that stretch. It
 * skips only what a table's `reach` says cannot matter to them.
 */
#pragma once

#include "analysis/sql/stack_ids.h"
#include "analysis/sql/tables.h"

/* What the scans of a trace share. The caller sets the first four members, and zeroes the rest. */
struct table_source {
    /* Opens the trace anew, in native shapes. NULL if it can be read only once. */
    struct error *(*open)(void *context, struct input **input);
    /* Appends the event's fields as a JSON object. They belong to the input of this pass. */
    void (*put_fields)(void *context, uint64_t pass, struct buffer *out, const struct event *event);
    void *context;
    struct value traces[HOSTS_MAX]; /* their names, in the order in which they are merged */

    /* Set by table_source_describe. */
    uint64_t start;
    uint64_t wall_offset; /* added to a `ts`, gives the wall clock; it may wrap around */
    bool has_wall_clock;
    bool is_foreign;
    char host[65];

    struct stack_ids stacks;
    uint64_t passes;
    bool is_surveyed; /* a scan has read all of the trace, so the next three are final */
    struct losses lost;
    bool is_light; /* of one of its traces, quick requests were only counted */
    struct error *damage;
};

void table_source_describe(struct table_source *source, const struct input *input);
void table_source_deinit(struct table_source *source);

/* Makes `lost`, `is_light` and `damage` final. Unless they are, it reads the losses, and decodes
 * nothing else.
 */
struct error *table_source_survey(struct table_source *source);

/* The caller sets the members down to `context`, and zeroes the rest. It must then not move. */
struct table_scan {
    struct table_source *source;
    struct input *input; /* has not run; NULL to have the source open one */
    uint32_t tables;     /* a bit for each enum table_id */
    column_set columns;  /* the others may be left NULL */
    /* Only rows with a `ts` in this range, or of a table that is not about single moments. */
    uint64_t from, to;
    struct filter *filter; /* or NULL */
    /* Optional. Rows with a name that it refuses may be left out. */
    bool (*wants_name)(void *context, const char *name);
    /* The row lasts until it returns, and is its to change. */
    void (*receive)(void *context, enum table_id table, struct value *row);
    void *context;

    struct replay replay;
    struct receiver events; /* of the table `events` */
    uint64_t pass;
    bool is_over;       /* no more rows are given */
    bool may_end_early; /* once the calls that began in the range have returned */
    size_t open_calls;
    struct socket_end peer; /* the latest, and as text */
    struct socket_end_text peer_text;
    size_t stacks_told;
    struct buffer scratch;
    ARRAY(struct value) values;
};

/* Damage is no failure here: it is left in the source. */
struct error *table_scan_run(struct table_scan *scan);

/* While it runs: no further rows come, and it ends soon. It takes the error, which may be NULL. */
void table_scan_end(struct table_scan *scan, struct error *error);
