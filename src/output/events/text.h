/* Events as lines for people. The entry and the exit of a system call share a line. */
#pragma once

#include "base/buffer.h"
#include "model/event.h"

struct text_lines;

/* Times are shown from `start`. NULL without memory. */
struct text_lines *text_lines_create(uint64_t start, bool colour);
void text_lines_destroy(struct text_lines *lines);
DEFINE_CLEANUP(struct text_lines, text_lines_destroy)

/*
 * Appends whole lines; that of an entry is held back in the hope that its exit comes next. Pass
 * every event, also those that are not `wanted`: a call is shown whole if either half is wanted.
 * Without memory, sets `out->failed`.
 */
void text_lines_add(struct text_lines *lines, struct buffer *out, const struct event *event,
                    bool wanted);

/* Appends the line that is held back, if any, as an unfinished call. */
void text_lines_release(struct text_lines *lines, struct buffer *out);

/* Marks a stretch of the input that could not be read. */
void text_lines_gap(struct text_lines *lines, struct buffer *out);
