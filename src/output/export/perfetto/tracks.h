/* The tracks of processes and threads, and the named tracks below them. */
#pragma once

#include "output/export/perfetto/packets.h"

struct perfetto_slice {
    uint64_t begin, end;
    const struct buffer *at_begin, *at_end; /* fields for its TrackEvents; the second may be NULL */
    bool was_expected;                      /* by track_expect_slice */
};

/* A stretch of a lane that is taken. */
struct lane_stretch {
    uint64_t begin, end;
    uint32_t openings; /* spans that began just after it and are still open */
};

/* Slices on one Perfetto track must nest, so those that cross are put in further lanes. */
struct perfetto_lane {
    uint64_t uuid;
    ARRAY(struct lane_stretch) taken; /* in order, and not overlapping */
};

struct perfetto_track {
    uint64_t uuid;   /* also that of its first lane */
    uint64_t parent; /* of further lanes, or 0 */
    char *name;      /* of further lanes */
    bool nests;      /* otherwise slices that overlap at all are kept apart */
    ARRAY(struct perfetto_lane) lanes;
    double sum; /* of a counter's deltas */
};

struct perfetto_thread {
    struct task task;
    struct perfetto_track track;
};

/* Zero but for `packets` is the start. Without memory, its `out.failed` is set. */
struct perfetto_tracks {
    struct perfetto_packets *packets;
    uint64_t last_uuid;
    struct map processes, threads, named;
};

/* NULL if the task is NULL or is no thread. It lasts until the next start or exit of a thread. */
struct perfetto_thread *tracks_thread(struct perfetto_tracks *tracks, const struct task *task);

/* The next thread with this id is a new one. */
void tracks_forget_thread(struct perfetto_tracks *tracks, int32_t tid);

/* The uuid of the task's process, or 0. */
uint64_t tracks_process(struct perfetto_tracks *tracks, const struct task *task);

/*
 * The track of this name under the parent, which is 0 at the top. It is a counter's if `unit` is
 * not NULL. It lasts until the next call; NULL without memory.
 */
struct perfetto_track *tracks_named(struct perfetto_tracks *tracks, uint64_t parent,
                                    const char *name, size_t size, const char *unit);

/* The uuid of a lane with room for the slice, or 0. Slices come in the order of their ends. */
uint64_t tracks_place(struct perfetto_tracks *tracks, struct perfetto_track *track,
                      struct perfetto_slice slice);

/* A span begins here, so keep this place apart from what follows. */
void track_expect_slice(struct perfetto_track *track);

void tracks_deinit(struct perfetto_tracks *tracks);
