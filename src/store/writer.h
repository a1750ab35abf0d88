/*
 * Writes a .weft stream (docs/format.md). One thread adds events; threads of the writer's own
 * name their frames, compress and write, so that none of those holds up the caller until a
 * bounded queue is full.
 */
#pragma once

#include "base/error.h"
#include "model/event.h"

struct writer;
struct span;

/* Takes the chunks of events in place of a descriptor, on one of the writer's threads. */
struct chunk_keeper {
    /* The sections are for sink_events. */
    struct error *(*add)(struct chunk_keeper *keeper, const struct span *span, const void *sections,
                         size_t size);
};

struct writer_task {
    void (*run)(struct writer_task *task);
};

/* Lets a writer give up on a pipe whose reader has stalled. Asked on any of its threads. */
struct impatience {
    bool (*is_told_to_stop)(void *context); /* or NULL, to wait for ever */
    void *context;
};

struct writer_options {
    int fd;           /* a file or a pipe; the caller closes it */
    const char *name; /* for messages */
    uint64_t start;
    const struct attribute *attributes; /* facts about the recording; copied */
    size_t attribute_count;
    /* If set, frames are added without names, and this is called on one of the writer's threads. */
    struct frame_namer namer;
    struct chunk_keeper *keeper; /* if set, nothing is written to `fd` */
    struct impatience impatience;
};

/* Writes the header before it returns. */
struct error *writer_create(const struct writer_options *options, struct writer **result);

/*
 * Events come in time order; a late one is given the last one's time. Types, and the modules of
 * frames, must outlive the writer.
 * After a failure this does nothing; writer_check gives the cause.
 */
void writer_add(struct writer *writer, const struct event *event);

/* Sends what was added on its way, with the promise that no later event is before `watermark`. */
void writer_flush(struct writer *writer, uint64_t watermark);

/*
 * Flushes, and runs the task on the keeper's thread once that has all that was added. After
 * writer_finish it runs at once, and after a failure it may never run.
 */
void writer_post(struct writer *writer, uint64_t watermark, struct writer_task *task);

/*
 * For more events than one thread can encode. Each of several threads has a part, which encodes and
 * compresses as it goes. The writer's caller appends what they make, in time order.
 */
#define WRITER_CHUNK_EVENTS (1U << 15)
struct writer_part;
struct parcel;

/* NULL without memory. */
struct writer_part *writer_part_create(struct writer *writer);
void writer_part_destroy(struct writer_part *part);

/* Here no event may be late. */
void writer_part_add(struct writer_part *part, const struct event *event);

/* The chunks of all that was added since the last call. A failure becomes the writer's. */
struct parcel *writer_part_take(struct writer_part *part, uint64_t watermark);

/* Takes them, to follow all that was added or appended before. */
void writer_append(struct writer *writer, struct parcel *parcels);

/* A copy of the first failure, if any. Cheap, and does not wait. */
struct error *writer_check(struct writer *writer);

/* Bytes written so far. */
uint64_t writer_size(const struct writer *writer);

/* Writes the rest, the index and the end mark, and waits for that. */
struct error *writer_finish(struct writer *writer, uint64_t end);

/* Without writer_finish, leaves a trace that is marked incomplete. */
void writer_destroy(struct writer *writer);
DEFINE_CLEANUP(struct writer, writer_destroy)
