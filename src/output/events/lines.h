/* Events as lines, in either form. The functions are those of output/events/text.h. */
#pragma once

#include "output/events/json.h"
#include "output/events/text.h"

/* Zero is safe to deinit, and writes nothing. */
struct lines {
    struct text_lines *text; /* at most one of these */
    struct json_lines *json;
};

/* False without memory. */
static inline bool lines_init(struct lines *lines, bool json, uint64_t start, bool colour)
{
    if (json)
        lines->json = json_lines_create();
    else
        lines->text = text_lines_create(start, colour);
    return lines->json || lines->text;
}

static inline void lines_deinit(struct lines *lines)
{
    json_lines_destroy_scoped(&lines->json);
    text_lines_destroy_scoped(&lines->text);
    *lines = (struct lines){0};
}

static inline void lines_add(struct lines *lines, struct buffer *out, const struct event *event,
                             bool wanted)
{
    if (lines->text)
        text_lines_add(lines->text, out, event, wanted);
    else if (lines->json && wanted)
        json_lines_add(lines->json, out, event);
}

static inline void lines_release(struct lines *lines, struct buffer *out)
{
    if (lines->text)
        text_lines_release(lines->text, out);
}

static inline void lines_gap(struct lines *lines, struct buffer *out)
{
    if (lines->text)
        text_lines_gap(lines->text, out);
}
