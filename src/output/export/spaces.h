/* Which binaries each process has loaded, as the state dump and lib: events tell. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "model/event.h"

enum space_change {
    SPACE_UNCHANGED,
    SPACE_DUMP_START,
    SPACE_DUMP_END,
    SPACE_LOAD,
    SPACE_DETAIL, /* a build ID or a debug link */
    SPACE_UNLOAD,
    SPACE_EXIT, /* of a thread, which may be the process's first */
};

enum space_change space_change_of(const struct event_type *type);

/* An event in one block from malloc, without its stack and files. */
struct kept_event {
    struct event event;
    struct task task;
    uint64_t base; /* of the binary that it is about */
    size_t size;
    struct value values[];
};

/* NULL without memory, and for an event with a struct or a sequence. */
struct kept_event *keep_event(const struct event *event);

struct address_space {
    ARRAY(struct kept_event *) events; /* of what is still loaded, in their order */
    const struct event_type *start_type, *end_type;
    struct task task;
    uint64_t version; /* differs after every change, and from that of every other space */
    uint64_t exit;    /* its place in the order of exits, or 0 */
};

/* Zero is the state at the start of a trace. */
struct address_spaces {
    struct map by_pid;
    uint64_t versions, exits;
    size_t size;
};

/*
 * False if the event does not fit what is known, as the unloading of what was never loaded does,
 * or if there is no room to keep it.
 */
bool spaces_add(struct address_spaces *spaces, enum space_change change, const struct event *event);

static inline const struct address_space *spaces_find(const struct address_spaces *spaces,
                                                      int32_t pid)
{
    return map_get(&spaces->by_pid, (uint32_t)pid);
}

void spaces_deinit(struct address_spaces *spaces);
