/* Tells a thread that ended a wait from one that only happened to be on the CPU, or to signal. */
#pragma once

#include "analysis/why/timeline.h"

/* `waker` is NULL for the idle task, and `context` an enum cpu_context. */
enum waking judge_waker(struct thread *waker, struct thread *thread, int64_t context);

/* At the return from the open call, which may show that no packet ended it after all. */
void check_sender(struct thread *thread, const struct event *exit);

/* The waker has ended the thread's wait on a futex. */
void note_release(struct timeline *timeline, struct thread *thread, struct thread *waker);

/* It did so with a signal, as the return from the open call shows. */
void retract_release(struct timeline *timeline, const struct thread *thread);
