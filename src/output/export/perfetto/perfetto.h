/* What the parts of the Perfetto export share. */
#pragma once

#include "output/export/export.h"
#include "output/export/perfetto/tracks.h"
#include "replay/replay.h"

enum {
    FTRACE_FIELDS_MAX = 7,
};

struct perfetto_type {
    uint64_t name, category, location; /* iids; the last may be 0 */
    uint64_t *field_names;
    const struct ftrace_layout *ftrace; /* or NULL */
    int ftrace_fields[FTRACE_FIELDS_MAX];
    unsigned priorities; /* a bit for each of those that is one */
    struct perfetto_type *next;
};

/* Jobs that arrows may yet need. */
struct known_jobs {
    struct map by_id;
    struct arena arena;
    uint64_t last_flow;
};

struct perfetto_writer {
    const struct export_request *request;
    struct perfetto_packets packets;
    struct perfetto_tracks tracks;
    struct replay replay;
    struct perfetto_type *types;
    struct known_jobs jobs;
    struct map cpus;
    bool has_switches;     /* all those of the threads that are followed */
    bool has_every_switch; /* and all threads are */
    bool is_written;       /* the event in hand, as a part of something */
    bool is_finishing;
    struct buffer details; /* fields for the TrackEvent in hand */
    struct buffer name;
};

/* Those that take a `context` are hooks of the replay. */

/* slices.c */

/* Fills the buffer with the name, arguments and stack of the event in hand. */
void details_put(struct perfetto_writer *perfetto, struct buffer *out);

/* Fills `details` with them, but for the name. */
void details_set(struct perfetto_writer *perfetto);

/* `details` may be NULL. */
void put_track_event(struct perfetto_writer *perfetto, enum track_event_type type, uint64_t ts,
                     uint64_t track, const struct buffer *details);

/* Returns the lane's uuid. If none has room that is 0, and the slice's ends are instants. */
uint64_t perfetto_put_slice(struct perfetto_writer *perfetto, struct perfetto_track *track,
                            struct perfetto_slice slice);

/* The thread's, or else one for the whole machine. NULL without memory. */
struct perfetto_track *perfetto_track_of(struct perfetto_writer *perfetto,
                                         const struct event *event);

/* The event in hand. */
void perfetto_add_instant(struct perfetto_writer *perfetto);

void perfetto_begin_call(void *perfetto, const struct replay_step *entry, struct open_call *call);
void perfetto_add_call(void *context, const struct system_call *call);
void perfetto_add_wait(void *context, const struct long_wait *wait);
void perfetto_add_throttling(void *context, const struct throttling *throttling);
void perfetto_add_gap(void *context, const struct replay_gap *gap);

/* spans.c */

void perfetto_begin_span(void *context, const struct replay_step *begin, struct memo *memo);
void perfetto_add_span(void *context, const struct replay_span *span);
void perfetto_add_request(void *context, const struct replay_request *request);
void perfetto_add_flow(struct perfetto_writer *perfetto, const struct replay_step *step);

/* counters.c */

void perfetto_add_reading(void *context, const struct counter_reading *reading);
void perfetto_add_sample(void *context, const struct replay_step *sample);

/* scheduler.c */

struct perfetto_cpu {
    struct buffer events; /* FtraceEvents for its next bundle */
    uint32_t number;
    int32_t running; /* as Perfetto was last told; 0 for idle or unknown */
    bool has_lost;
    uint64_t sampled; /* the sum of its samples' periods */
};

/* NULL for an unknown CPU. */
struct perfetto_cpu *perfetto_cpu(struct perfetto_writer *perfetto, int32_t cpu);

/* Does nothing if Perfetto has no ftrace event for the type. */
void describe_ftrace(struct perfetto_type *described, const struct event_type *type);
void perfetto_add_ftrace(struct perfetto_writer *perfetto, const struct replay_step *step);
void lose_switches(struct perfetto_writer *perfetto, const struct event *loss);
void flush_cpus(struct perfetto_writer *perfetto);
