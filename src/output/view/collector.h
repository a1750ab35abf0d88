/* Turns what a replay tells into the items of a chart. Private to this folder. */
#pragma once

#include "output/events/pieces.h"
#include "output/view/chart.h"
#include "output/view/stack_tree.h"
#include "replay/replay.h"

struct view_type {
    const struct field_key *keys;
    uint32_t name;
    int label;      /* the index of the field whose text labels an item, or -1 */
    bool is_marker; /* its events are drawn as they are */
};

/* A thread's `data` in the replay is its track. */
struct collector {
    struct replay replay;
    struct chart chart;
    struct stack_tree stacks;
    const struct input_summary *summary;
    uint64_t events;
    struct losses lost; /* within the chart's time */

    uint32_t state_names[THREAD_STATE_COUNT];
    struct map call_names, request_names, tracks, totals;
    size_t request_names_size;
    struct arena arena;
    struct buffer text;
};

/* collector.c */
struct error *collector_attach(struct collector *collector, struct input *input,
                               struct filter *filter);
void collector_deinit(struct collector *collector);

/* Appends a line for each field that is worth showing, within a limit. */
void collector_put_fields(struct buffer *out, const struct replay_type *known,
                          const struct event *event);

/* Gives the item, which may be NULL, the event's stack and what `collector->text` holds. */
void collector_describe(struct collector *collector, struct chart_item *item,
                        const struct event *event);

/* The track, other than a thread's, whose name is in `collector->text`. NULL without room. */
struct chart_track *collector_track(struct collector *collector, enum track_kind kind, int32_t pid,
                                    int32_t id);

struct chart_track *collector_cpu_track(struct collector *collector, const struct host *host,
                                        int32_t cpu);

/* NULL for NULL and the idle task, and without memory. */
struct chart_track *collector_thread_track(struct collector *collector,
                                           struct replay_thread *thread);

/* The track of the thread of the event in hand, or else of its CPU or the machine. */
struct chart_track *collector_own_track(struct collector *collector);

/* The collect_*.c files set the hooks for their kinds of facts. */
void activity_init(struct collector *collector);
void requests_init(struct collector *collector);
void annotations_init(struct collector *collector);
void annotations_study(struct collector *collector, struct replay_type *known);
void annotations_add_marker(struct collector *collector, const struct replay_step *step);
