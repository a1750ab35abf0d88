/*
 * What the page draws: tracks, their lanes and the items in those, in bounded memory.
 *
 * Once the items outgrow the budget, time is cut into steps of one `grain`, and short items of one
 * lane and key that start in one step become a single summary. Counts and total times stay exact.
 * Threads that lived for less than a step are folded into one track, where the same applies.
 */
#pragma once

#include "base/map.h"
#include "store/interner.h"

enum {
    THREAD_TRACKS_MAX = 40000, /* further threads are folded */
    OTHER_TRACKS_MAX = 100000, /* further ones are left out */
    FOCUS_MAX = 32,
};

/* The page knows both of these by their numbers: see web/view/model.js. */
enum track_kind {
    TRACK_MACHINE,
    TRACK_CPU,
    TRACK_THREAD,
    TRACK_JOBS,
    TRACK_CHANNEL,
    TRACK_COUNTER,
    TRACK_OTHERS, /* the threads that were folded */
    TRACK_REQUESTS,
    TRACK_KIND_COUNT,
};

enum lane_kind {
    LANE_STATES, /* the key is a name, unless it says otherwise here */
    LANE_CALLS,
    LANE_SPANS,
    LANE_MARKS,
    LANE_SAMPLES, /* the key is a stack */
    LANE_WAITS,   /* the same */
    LANE_WAKES,   /* the key is the number of the waker's track, or 0 */
    LANE_RUNS,    /* the key is the number of the thread's track */
    LANE_LOSSES,
    LANE_FLOWS,
    LANE_LEVELS,
    LANE_REQUESTS,
    LANE_THROTTLING,
    LANE_LIVES, /* of a process, on the track of its first thread */
    LANE_KIND_COUNT,
};

struct chart_item {
    int64_t start; /* from the trace's start, which a span may have begun before */
    uint64_t duration;
    uint64_t count; /* above 1 in a summary, which reaches from its first start to its last end */
    union {
        struct {
            uint64_t busy, longest; /* the sum and the greatest of the durations */
            uint64_t queued;        /* in LANE_REQUESTS: the part of that sum */
        };
        struct {
            double last, least, most; /* in LANE_LEVELS */
        };
    };
    uint32_t key;
    uint32_t detail; /* its number in `details`, or 0 */
    uint32_t stack;  /* or 0 */
    bool is_kept;    /* it is near a slow span, and never summarised */
};

struct chart_lane {
    ARRAY(struct chart_item) items;
};

struct chart_track {
    uint32_t number; /* from 1 */
    enum track_kind kind;
    int32_t pid, id; /* the id is a thread's or a CPU's; either may be -1 */
    uint32_t name;
    int64_t born, ended; /* of a thread; `ended` is 0 while it lives */
    bool is_folded;
    const struct chart_track *leader; /* of a process's track: the thread it is folded with */
    struct chart_lane lanes[LANE_KIND_COUNT];
};

struct chart_focus {
    int64_t from, to;
    int32_t tid; /* of the span's thread, which is never folded */
    size_t used; /* bytes of the budget */
};

/*
 * Names and details are text that is safe to show: a line with a label, and then lines of a
 * field's name, a tab and its value.
 */
struct chart {
    uint64_t origin;
    int64_t from, to; /* what lies wholly outside is not wanted */
    size_t budget;    /* roughly, bytes before compression */
    struct chart_focus focus[FOCUS_MAX];
    size_t focus_count;

    ARRAY(struct chart_track *) tracks;
    struct chart_track *others; /* NULL until a thread is folded */
    size_t thread_tracks, folded;
    struct interner names, details;
    size_t item_count;
    unsigned grain_shift; /* the grain is 2 to this power in nanoseconds; 0 for no summaries */
    uint64_t left_out;    /* items that had no room even so */
    int64_t latest;
    struct map mergeable; /* by lane and key: 1 + the index of the latest item that can grow */
    bool is_full;
    bool failed; /* memory ran out */
};

static inline int64_t chart_time(const struct chart *chart, uint64_t ts)
{
    /* Far beyond any real trace, and small enough that sums of two times cannot overflow. */
    const int64_t limit = INT64_C(1) << 60;
    return MAX(-limit, MIN((int64_t)(ts - chart->origin), limit));
}

static inline bool chart_wants(const struct chart *chart, uint64_t start, uint64_t end)
{
    return chart_time(chart, start) <= chart->to && chart_time(chart, end) >= chart->from;
}

static inline uint64_t chart_grain(const struct chart *chart)
{
    return chart->grain_shift ? UINT64_C(1) << chart->grain_shift : 0;
}

/* The name's number, for a key. It empties `text`. */
uint32_t chart_name(struct chart *chart, struct buffer *text);

static inline bool chart_has_room_for_track(const struct chart *chart)
{
    return chart->tracks.count - chart->thread_tracks < OTHER_TRACKS_MAX;
}

/* NULL without memory. A thread that has no room gets the track of the others. */
struct chart_track *chart_add_track(struct chart *chart, enum track_kind kind, int32_t pid,
                                    int32_t id, uint32_t name);

/*
 * Adds what lasted from `start` to `end`, on the trace's clock; `track` may be NULL. Returns the
 * item if it stands alone, to be given a stack and details before the next is added; else NULL.
 */
struct chart_item *chart_add(struct chart *chart, struct chart_track *track, enum lane_kind lane,
                             uint32_t key, uint64_t start, uint64_t end);
struct chart_item *chart_add_request(struct chart *chart, struct chart_track *track, uint32_t key,
                                     uint64_t start, uint64_t end, uint64_t queued);
void chart_add_level(struct chart *chart, struct chart_track *track, uint64_t start, uint64_t end,
                     double value);
void chart_set_detail(struct chart *chart, struct chart_item *item, const struct buffer *text);

/* Makes the grain coarser until a good part of the room is free. False if it cannot. */
bool chart_shrink(struct chart *chart);

/* Puts each lane in the order of its starts, with an item before those that it holds. */
void chart_sort(struct chart *chart);

void chart_deinit(struct chart *chart);
