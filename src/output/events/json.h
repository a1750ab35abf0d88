/* Events as JSON, one object a line. The shape is a promise to scripts: see docs/output.md. */
#pragma once

#include "base/json.h"
#include "model/event.h"

struct json_lines;

/* NULL without memory. */
struct json_lines *json_lines_create(void);
void json_lines_destroy(struct json_lines *lines);
DEFINE_CLEANUP(struct json_lines, json_lines_destroy)

/* Appends the event's line. Without memory, sets `out->failed`. */
void json_lines_add(struct json_lines *lines, struct buffer *out, const struct event *event);

/* Appends only the object that the line has as "fields". */
void json_lines_add_fields(struct json_lines *lines, struct buffer *out, const struct event *event);

/* Before the events of another input, whose types may lie where those of an earlier one did. */
void json_lines_forget_types(struct json_lines *lines);

/* Writes the members "stack" and, if it is, "stack_incomplete". */
void json_put_stack(struct json *json, const struct stack *stack);
