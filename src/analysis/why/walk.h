/* What the steps of a critical path share: path.c walks, and the rest weigh and describe. */
#pragma once

#include "analysis/why/frames.h"
#include "analysis/why/timeline.h"

enum {
    HOPS_MAX = 128,
};

/* Who had the CPU that a thread waited for, besides the one that is named. */
enum holding {
    HELD_BY_ONE,
    HELD_BY_SEVERAL,
    HELD_BY_UNTRACED,
};

/* A stretch of one thread's time in which it did one thing. */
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
};

struct path_walk {
    struct timeline *timeline;
    struct critical_path *path;
    struct path_step hops[HOPS_MAX]; /* the waits that lead to the step in hand */
    size_t depth;
    struct map shares;
    struct buffer text;
    uint64_t unsure; /* time reached through a waker that may have been a bystander */
    uint64_t shared; /* time given to the last of what may have been several readers of a lock */
    bool has_no_memory;
};

/* classify.c. Tries that begin from `horizon` on are not looked at. */
struct path_step step_of(struct timeline_thread *thread, const struct timeline_slice *slice,
                         uint64_t horizon);
bool step_may_await_readers(const struct path_step *step);
const char *step_file(const struct path_step *step);

/* shares.c: adds a segment before those that there are, and at the end puts all in order. */
void shares_add(struct path_walk *walk, const struct path_step *step, uint64_t from, uint64_t to);
void shares_finish(struct path_walk *walk);
void shares_deinit(struct path_walk *walk);

/* sentences.c: the hops that lead to the step, and then what the step's thread was doing. */
void describe_hops(struct path_walk *walk, const struct path_step *step, struct buffer *out);
void describe_share(struct path_walk *walk, const struct path_step *step,
                    const struct path_share *share, enum holding holding, struct buffer *out);

/* The lock's symbol or else its address; NULL if the step waits on no lock. */
const char *describe_lock(struct path_walk *walk, const struct path_step *step);

/* A frame's function without its template arguments, or else its address. */
void describe_function(const struct frame *frame, struct buffer *out);

/* "flusher (4242)" */
void describe_thread(const struct task *task, struct buffer *out);
