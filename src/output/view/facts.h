/* What the page says about the trace as a whole, and about its slowest spans. */
#pragma once

#include "analysis/why/path.h"
#include "base/json.h"
#include "output/view/collector.h"

/*
 * Appends the JSON of a SlowSpan (web/view/model.js), whose stacks go into the tree. If the path
 * has more than `parts` segments, those under one such part of it are joined.
 */
void facts_put_path(struct json *json, struct collector *collector,
                    const struct critical_path *path, size_t parts);

/* Appends the JSON of the Facts, whose "paths" is the JSON array `paths`. */
void facts_put(struct buffer *out, const struct collector *collector, const char *title,
               const char *paths, size_t slowest_count);
