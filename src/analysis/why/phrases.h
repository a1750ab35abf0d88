/* All of these are safe for a terminal, except for the names of locks. */
#pragma once

#include "analysis/why/walk.h"

/* The lock's symbol, its file or else its address; NULL if the step waits on no lock. */
const char *describe_lock(struct path_walk *walk, const struct path_step *step);

/* A frame's function without its template arguments, or else its address. */
void describe_function(const struct frame *frame, struct buffer *out);

/* "flusher (4242)". The name may be NULL for the thread's own. */
void describe_thread(const struct task *task, const char *name, struct buffer *out);
void describe_named_thread(const struct timeline_name *name, struct buffer *out);

/* "checkpoint() at shop.c:127" */
void describe_frame(const struct frame *frame, struct buffer *out);

/* " from checkpoint() at shop.c:127", for the program's own frame; nothing if the stack has none.
 */
void describe_place(struct buffer *out, const char *preposition, const struct stack *stack);

/* The symbol of the futex that the step waits on, or NULL. */
const char *describe_futex(struct path_walk *walk, const struct path_step *step);

void describe_waiting(struct path_walk *walk, const struct path_step *step, const char *otherwise,
                      struct buffer *out);
void describe_request(const struct timeline_request *request, struct buffer *out);
