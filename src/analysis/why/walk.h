/* What the steps of a critical path share: path.c walks, and the rest weigh and describe. */
#pragma once

#include "analysis/why/frames.h"
#include "analysis/why/timeline.h"

enum {
    HOPS_MAX = 128,
};

enum futex_use {
    FUTEX_NONE,
    FUTEX_IS_LOCK,
    FUTEX_IS_JOIN,
    FUTEX_IS_OTHER,
};

/* A stretch of one thread's time in which it did one thing. */
struct step {
    struct thread *thread;
    const struct slice *slice; /* NULL if the thread did not exist, or nothing was kept */
    const struct call *call;   /* or NULL */
    enum path_state state;
    bool follows_waker; /* then the state is of no use */
    bool names_holder;  /* of a lock: the next step's thread is known to have held it */
};

struct walk {
    struct timeline *timeline;
    struct critical_path *path;
    struct step hops[HOPS_MAX]; /* the waits that lead to the step in hand */
    size_t depth;
    struct map shares;
    struct buffer text;
    uint64_t unsure; /* time reached through a waker that may have been a bystander */
    bool has_no_memory;
};

/* classify.c */
struct step step_of(struct thread *thread, const struct slice *slice);
enum futex_use step_futex_use(const struct step *step);
const char *step_file(const struct step *step);

/* shares.c: adds a segment before those that there are, and at the end puts all in order. */
void shares_add(struct walk *walk, const struct step *step, uint64_t from, uint64_t to);
void shares_finish(struct walk *walk);
void shares_deinit(struct walk *walk);

/* sentences.c: the hops that lead to the step, and then what the step's thread was doing. */
void describe_hops(struct walk *walk, const struct step *step, struct buffer *out);
void describe_share(struct walk *walk, const struct step *step, const struct path_share *share,
                    bool holder_is_certain, struct buffer *out);

/* The lock's symbol or else its address; NULL if the step waits on no lock. */
const char *describe_lock(struct walk *walk, const struct step *step);

/* "flusher (4242)" */
void describe_thread(const struct task *task, struct buffer *out);
