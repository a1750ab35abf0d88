/*
 * What the parts of the walk share. It goes back in time, and gives each stretch to one step: a
 * thread that did one thing. The hops are the waits that led from the span to that step.
 */
#pragma once

#include "analysis/why/frames.h"
#include "analysis/why/timeline.h"

enum {
    HOPS_MAX = 128,
};

/* Reasons to doubt that a step is what the span waited for. */
enum doubt {
    DOUBT_WAKER,    /* it may only have been interrupted */
    DOUBT_READERS,  /* of a lock, of which only the last is known */
    DOUBT_UPSTREAM, /* whose request that was */
    DOUBT_LOOP,     /* what an event loop was waiting for on this request's behalf */
    DOUBT_COUNT,
};

enum hop_kind {
    HOP_WAIT,    /* for the thread of the next step */
    HOP_REQUEST, /* for the reply to `request` */
    HOP_QUEUE,   /* for `thread` to be free; it works for `request`, if that is known */
};

struct path_step {
    struct timeline_thread *thread;
    const struct timeline_slice *slice; /* NULL if the thread did not exist, or nothing was kept */
    const struct timeline_call *call;   /* or NULL */
    struct timeline_thread *waker;      /* that ended the wait, or its last try; or NULL */
    enum wake_cause waking;
    enum futex_use use;
    enum path_state state;
    bool is_retried;
    bool follows_waker; /* then the state is of no use */
    bool names_holder;  /* of a lock: the next step's thread is known to have held it */

    enum hop_kind hop;
    const struct timeline_request
        *request; /* of a hop; or the one that a wait on the network is for */
    const struct timeline_request *served; /* of a HOP_REQUEST: the same, as its server saw it */
    const char *text; /* all that there is to say of a step that has no slice */
    const char *cgroup;
    uint64_t deadlocked_at;

    /* For a goroutine's wait, which has no slice. A hop has the other two as well. */
    const struct goroutine_run *parked;
    const struct goroutine_wakeup *wakeup;
    uint64_t waker_goroutine; /* or 0 */
};

/* Where the step waits, or NULL. */
static inline const struct stack *step_stack(const struct path_step *step)
{
    return step->parked ? step->parked->stack : slice_stack(step->slice);
}

struct path_walk {
    struct timeline *timeline;
    struct critical_path *path;
    const struct span_instance *span;     /* in hand */
    const struct timeline_thread *thread; /* its own */
    struct path_step hops[HOPS_MAX];
    size_t depth;
    const struct timeline_request *served; /* on whose behalf the thread in hand works, or NULL */
    unsigned doubts;                       /* a bit for each that holds for the step in hand */
    uint64_t doubtful[DOUBT_COUNT];
    bool sums_threads;  /* of one name, since the work moves among them */
    bool is_of_typical; /* the span is only there for comparison */
    struct map shares, short_processes, minor_files;
    struct buffer text;
    bool has_no_memory;
};

/* Within the block, all time is added with this doubt if the condition holds. */
#define WITH_DOUBT(walk, doubt, condition)                                                         \
    for (unsigned before_ = (walk)->doubts,                                                        \
                  once_ = ((walk)->doubts |= (unsigned)(bool)(condition) << (doubt), 1);           \
         once_; once_ = 0, (walk)->doubts = before_)

/* False if the walk is too deep, and then nothing is pushed. */
static inline bool push_hop(struct path_walk *walk, struct path_step hop)
{
    if (walk->depth == HOPS_MAX)
        return false;
    walk->hops[walk->depth++] = hop;
    return true;
}

/* threads.c. Chooses between the next and walk_loop. */
void walk_thread(struct path_walk *walk, struct timeline_thread *thread, uint64_t from,
                 uint64_t to);

/* Takes each of the thread's waits to be a wait of the span's. */
void walk_slices(struct path_walk *walk, struct timeline_thread *thread, uint64_t from,
                 uint64_t to);

/* Gives all that time to what ended the step's wait, even where that wait was shorter. */
void walk_wait(struct path_walk *walk, struct path_step step, uint64_t from, uint64_t to);

/* loops.c: for a thread that serves other clients meanwhile. */
void walk_loop(struct path_walk *walk, struct timeline_thread *thread, uint64_t from, uint64_t to);

/* Time in which an event loop waited for something, and nothing tells what. */
void add_untold(struct path_walk *walk, struct timeline_thread *thread, uint64_t from, uint64_t to);

/* Its time up to `to` in which it was not idle, as the served request's own or as queued. */
void walk_busy(struct path_walk *walk, struct timeline_thread *thread, uint64_t from, uint64_t to,
               bool is_all_queued);

/* goroutines.c: through that turn and the earlier ones of its goroutine. */
void walk_goroutine(struct path_walk *walk, const struct goroutine_run *run, uint64_t from,
                    uint64_t to);

/* upstream.c */
void walk_request(struct path_walk *walk, struct timeline_request *request, uint64_t from,
                  uint64_t to);

/* The same, with a hop, for one that was made and up to the arrival of its reply. */
void walk_upstream(struct path_walk *walk, struct timeline_request *made, uint64_t from,
                   uint64_t to);

/* The request whose reply a blocked step waits for, if its server is traced; or NULL. */
struct timeline_request *step_awaited_request(const struct path_walk *walk,
                                              const struct path_step *step);

/* classify.c. Tries that begin after the span are not looked at. */
struct path_step step_of(const struct path_walk *walk, struct timeline_thread *thread,
                         const struct timeline_slice *slice);
bool step_may_await_readers(const struct path_step *step);
const char *step_file(const struct path_step *step);
const struct descriptor *step_descriptor(const struct path_step *step); /* never NULL */

/* deadlock.c. Since when the thread has been in a deadlock at that moment, or TIME_NEVER. */
uint64_t deadlocked_since(const struct timeline_thread *thread, uint64_t ts);
void deadlock_list_members(struct path_walk *walk, const struct path_step *step,
                           struct path_share *share);

/* shares.c: adds a segment before those that there are, and at the end puts all in order. */
void shares_add(struct path_walk *walk, const struct path_step *step, uint64_t from, uint64_t to);
void shares_finish(struct path_walk *walk);
void shares_deinit(struct path_walk *walk);

/* notes.c: what the trace cannot tell. `unread` is the time that did not fit in memory. */
void notes_add(struct path_walk *walk, uint64_t unread);
