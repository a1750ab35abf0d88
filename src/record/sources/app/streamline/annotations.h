/* Turns Streamline's messages into the events that <weft/trace.h> would give. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "model/event.h"
#include "record/sources/app/streamline/protocol.h"

/* Zero, with `emit` set, is a translator that knows nothing yet. */
struct annotation_translator {
    void (*emit)(void *context, const struct event *event);
    void *context;
    struct arena arena;     /* types and definitions, which are kept to the end */
    struct map definitions; /* of counters, views and tracks */
    struct map types;       /* by the hash of their names */
    struct map parents;     /* of processes, whose definitions a child inherits */
    struct map open;        /* jobs and activities */
    struct buffer name;
    uint64_t held; /* by what is open, and by the threads' names */
};

/* Channels and groups belong to a thread. */
struct annotating_thread {
    int32_t pid;
    struct map names;
    struct map open;
    uint64_t last_loss; /* a span that began by this time may have lost its end */
};

struct annotation_moment {
    const struct task *task;
    uint64_t time; /* the program's */
    uint64_t ts;   /* its place in the trace, which differs if it came too late for that */
};

/* Both are false if something was left out for want of room. `define` is for those without a time.
 */
bool translator_define(struct annotation_translator *translator, int32_t pid,
                       const struct annotation_message *message);
bool translator_emit(struct annotation_translator *translator, struct annotating_thread *thread,
                     const struct annotation_message *message, struct annotation_moment moment);

void translator_note_fork(struct annotation_translator *translator, int32_t parent, int32_t child);
void translator_end_thread(struct annotation_translator *translator,
                           struct annotating_thread *thread);
void translator_deinit(struct annotation_translator *translator);
