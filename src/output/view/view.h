/* A trace as one HTML page. See docs/view.md. */
#pragma once

#include "analysis/why/spans.h"
#include "base/buffer.h"

enum {
    VIEW_SLOWEST_MAX = 20,
};

struct view_options {
    const char *title;
    const char *debug_dir; /* or NULL */
    uint64_t from, to;     /* on the trace's clock; `to` is TIME_NEVER for all */
    uint64_t size_max;     /* of the page */
    /*
     * What to find critical paths for, from an earlier pass; they must outlive the view. The first
     * `slowest_count` are listed as the slowest, and the others get a path while there is room.
     */
    const struct span_instance *spans;
    size_t span_count, slowest_count;
    struct filter *filter; /* or NULL */
};

struct view_outcome {
    uint64_t events, size;
    uint64_t grain;    /* shorter items were summarised; 0 if none were */
    uint64_t left_out; /* items that had no room even so */
};

struct view;

/* Adds its hooks to the input, which must have native shapes and outlive the view. */
struct error *view_create(struct input *input, const struct view_options *options,
                          struct view **result);
void view_destroy(struct view *view);
DEFINE_CLEANUP(struct view, view_destroy)

/* After the run. */
struct error *view_make_page(struct view *view, struct buffer *page, struct view_outcome *outcome);
