/* What the parts of the Perfetto export share. */
#pragma once

#include "analysis/profile/spans.h"
#include "analysis/report/thread_times.h"
#include "base/arena.h"
#include "output/export/export.h"
#include "output/export/perfetto/tracks.h"
#include "replay/calls.h"

struct perfetto;
struct perfetto_type;
typedef void perfetto_handler(struct perfetto *perfetto, const struct perfetto_type *type,
                              const struct event *event);

enum {
    FTRACE_FIELDS_MAX = 7,
};

struct perfetto_type {
    perfetto_handler *handle;
    uint64_t name, category, location; /* iids; the last may be 0 */
    uint64_t *field_names;
    struct call_type call;
    struct span_type span;
    struct thread_event_type thread;
    const struct ftrace_layout *ftrace; /* or NULL */
    int ftrace_fields[FTRACE_FIELDS_MAX];
    unsigned priorities;     /* a bit for each of those that is one */
    int text, value, detail; /* indexes of fields, or -1 */
    const char *unit;
    bool is_delta;
};

/* Spans that have begun, and jobs that arrows may yet need. */
struct open_spans {
    struct map begins;
    struct span_begin *spare;
    size_t size;
    struct map jobs;
    struct arena job_arena;
    uint64_t last_flow;
};

struct perfetto {
    const struct export_request *request;
    struct packets packets;
    struct tracks tracks;
    struct map types;
    struct calls calls;
    struct open_spans spans;
    struct map cpus;
    bool has_switches;     /* all those of the threads that are followed */
    bool has_every_switch; /* and all threads are */
    struct buffer details; /* fields for the TrackEvent in hand */
    struct buffer name;
};

/* slices.c */

/* Both fill `details` with the event's arguments and stack; the first with its name too. */
void details_begin(struct perfetto *perfetto, const struct perfetto_type *type,
                   const struct event *event);
void details_set(struct perfetto *perfetto, const struct perfetto_type *type,
                 const struct event *event);

/* `details` may be NULL. */
void put_track_event(struct perfetto *perfetto, enum track_event_type type, uint64_t ts,
                     uint64_t track, const struct buffer *details);

/* Returns the lane's uuid. If none has room that is 0, and the slice's ends are instants. */
uint64_t perfetto_put_slice(struct perfetto *perfetto, struct track *track, struct slice slice);

/* The thread's, or else one for the whole machine. NULL without memory. */
struct track *perfetto_track_of(struct perfetto *perfetto, const struct event *event);

perfetto_handler perfetto_add_instant, perfetto_add_entry, perfetto_add_exit, perfetto_add_wait,
    perfetto_add_loss;

/* A call that will have no exit is an instant; at the trace's end, a slice that does not end. */
void abandon_entry(struct perfetto *perfetto, struct traced_thread *thread,
                   enum track_event_type type);

/* spans.c */

perfetto_handler perfetto_add_span_begin, perfetto_add_span_end, perfetto_add_flow;

/* Writes the begins that have had no end, as instants. */
void abandon_begins(struct perfetto *perfetto);
void open_spans_deinit(struct open_spans *spans);

/* counters.c */

perfetto_handler perfetto_add_counter, perfetto_add_sample;

/* scheduler.c */

struct cpu_state {
    struct buffer events; /* FtraceEvents for its next bundle */
    uint32_t number;
    int32_t running; /* as Perfetto was last told; 0 for idle or unknown */
    bool has_lost;
    uint64_t sampled; /* the sum of its samples' periods */
};

/* NULL for an unknown CPU. */
struct cpu_state *perfetto_cpu(struct perfetto *perfetto, int32_t cpu);

/* False if Perfetto has no ftrace event for the type. */
bool describe_ftrace(struct perfetto_type *described, const struct event_type *type);
perfetto_handler perfetto_add_ftrace;
void lose_switches(struct perfetto *perfetto, const struct event *loss);
void flush_cpus(struct perfetto *perfetto);
