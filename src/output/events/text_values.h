/* Values and stacks as people read them. */
#pragma once

#include "output/events/pieces.h"

/* Writes the keys that the functions below expect: "name=". */
void text_write_key(struct buffer *out, const char *name);

static inline bool text_shows(const struct field *field, const struct value *value)
{
    return value->state != VALUE_ABSENT && field->display != DISPLAY_HIDDEN;
}

/* `event` gives descriptors their files. */
void text_put_value(struct buffer *out, const struct event *event, const struct field *field,
                    const struct field_key *key, const struct value *value);

/* "comm pid/tid", or "comm pid" for a process's first thread. */
void text_put_task(struct buffer *out, const struct task *task);

/* An indented line for each frame, and one more if the stack does not reach its root. */
void text_put_stack(struct buffer *out, const struct stack *stack);
