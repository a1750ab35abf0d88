/* Turns events into the items of a chart. Private to src/output/view. */
#pragma once

#include "analysis/report/thread_times.h"
#include "input/input.h"
#include "model/losses.h"
#include "output/events/pieces.h"
#include "output/view/chart.h"
#include "output/view/stack_tree.h"
#include "replay/calls.h"

struct collector;
struct view_type;
typedef void event_handler(struct collector *collector, struct view_type *type,
                           const struct event *event);

struct view_type {
    event_handler *handle; /* or NULL */
    struct call_type call;
    struct thread_event_type thread;
    const struct field_key *keys;
    uint32_t name;
    uint64_t span_hash;        /* the same for the begin and the end of a span */
    int value, text, id, more; /* indexes of the fields that the handler needs, or -1 */
    size_t span_name_length;   /* without ":begin" */
    bool is_delta, is_channel;
};

struct view_thread {
    struct track *track; /* NULL without memory */
    struct task task;    /* with its latest name */
    int32_t cpu;
    struct task preempter; /* whom it last gave its CPU to while still runnable; else a tid of 0 */
    /* The system call that it has entered, if `call_type` is set. */
    const struct view_type *call_type;
    uint64_t call_start;
    uint32_t call_stack;
    bool call_is_on_network;
    struct buffer call_detail;
};

/* A span whose end has not come. They are reused, so that a span allocates nothing. */
struct open_span {
    struct open_span *next_free;
    struct track *track;
    uint64_t start;
    uint32_t name, stack;
    struct buffer detail;
};

struct collector {
    struct chart chart;
    struct stack_tree stacks;
    const struct input_summary *summary;
    uint64_t events, latest;
    struct losses lost;
    bool has_switches, has_gap;

    struct thread_times times;
    uint32_t state_names[THREAD_STATE_COUNT];
    struct calls calls;
    ARRAY(struct view_thread *) threads;
    struct map types, threads_by_id, call_names, tracks, totals, open_spans;
    struct open_span *free_spans;
    struct arena arena;
    struct buffer text;
};

/* collector.c */
struct error *collector_attach(struct collector *collector, struct input *input);
void collector_deinit(struct collector *collector);

/* Appends a line for each field that is worth showing, within a limit. */
void collector_put_fields(struct buffer *out, const struct view_type *type,
                          const struct event *event);

/* Gives the item, which may be NULL, the event's stack and what `collector->text` holds. */
void collector_describe(struct collector *collector, struct item *item, const struct event *event);

/* The track, other than a thread's, whose name is in `collector->text`. NULL if there is no room.
 */
struct track *collector_track(struct collector *collector, enum track_kind kind, int32_t pid,
                              int32_t id);

struct track *collector_cpu_track(struct collector *collector, const struct host *host,
                                  int32_t cpu);

/* The track of the event's thread, or else of the machine. */
struct track *collector_own_track(struct collector *collector, const struct event *event);

/* collect_activity.c. activity_choose sets the handler, unless the type is not of its kinds. */
void activity_init(struct collector *collector);
bool activity_choose(struct collector *collector, struct view_type *described,
                     const struct event_type *type);
struct view_thread *activity_find(struct collector *collector, const struct task *task);
void activity_finish(struct collector *collector);
void activity_deinit(struct collector *collector);

/* collect_annotations.c, which takes every type that is left. */
void annotations_choose(struct collector *collector, struct view_type *described,
                        const struct event_type *type);
event_handler annotations_add_mark;
void annotations_finish(struct collector *collector);
void annotations_deinit(struct collector *collector);
