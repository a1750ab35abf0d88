/* What a type of event stands for, and where its fields are. No reader matches names by itself. */
#pragma once

#include "model/event.h"
#include "replay/call_kinds.h"

enum event_role {
    ROLE_OTHER,
    ROLE_APPLICATION, /* an event of the program's own, other than those below */
    ROLE_MARK,
    ROLE_FLOW,
    ROLE_SPAN_BEGIN,
    ROLE_SPAN_END,
    ROLE_REQUEST,
    ROLE_REQUEST_SUMMARY,
    ROLE_COUNTER,
    ROLE_SAMPLE,
    ROLE_WAIT,
    ROLE_THROTTLED,
    ROLE_RETRANSMISSION,
    ROLE_GOROUTINE_WAIT, /* which is no wait of the thread's */
    ROLE_GOROUTINE_SWITCH,
    ROLE_GOROUTINE_WAKEUP,
    /* The detail of a light recording. It is written late, when its thread may be gone. */
    ROLE_DETAIL,
    ROLE_COUNTED_REQUEST,
    ROLE_STINT,
    ROLE_LOSS,
    ROLE_CALL_ENTRY,
    ROLE_CALL_EXIT,
    /* The scheduler's. */
    ROLE_SWITCH,
    ROLE_WAKING,
    ROLE_FIRST_WAKING, /* of a new thread */
    ROLE_MIGRATION,
    /* A thread's life cycle. */
    ROLE_ATTACH,
    ROLE_FORK,
    ROLE_EXEC,
    ROLE_EXIT,
    ROLE_RENAME,
    ROLE_COUNT,
};

enum span_kind {
    SPAN_OF_APPLICATION,
    SPAN_OF_PROBE,
};

#define PROBE_PREFIX "probe:"

/* Each `int` is the index of a field, or -1 where the type has no such field of a usable kind. */
struct event_meaning {
    enum event_role role;
    /*
     * Within the type's name, and not always ended by a NUL byte: "read" for a system call, and
     * "shop:checkout" or "probe:checkout" for both ends of a span.
     */
    struct value name;
    uint64_t name_hash;
    bool is_derived; /* from another tool's records, so it is not one of the trace's events */

    int tid, pid, comm; /* of the thread that the event acts on */
    int state, cpu, context;
    int duration; /* of a span or a wait; a counter's period */
    int text;     /* a label that the program gave; a counter's name; a command line */
    int value;    /* a call's result; a counter's reading */

    enum call_kind call_kind;
    int path;
    bool is_in_progress; /* of an entry: the call began at some time before it */

    int operation; /* the enum that names the work, in an event of io_uring */

    enum span_kind span_kind;
    int span_id, group, channel;
    bool is_unanswered; /* of a request */

    const char *unit; /* of a counter, or NULL */
    bool is_delta;
};

struct event_meaning meaning_of(const struct event_type *type);

static inline bool role_is_call(enum event_role role)
{
    return role == ROLE_CALL_ENTRY || role == ROLE_CALL_EXIT;
}

/* An event of the program's own that is no part of a span or a counter. */
static inline bool role_is_of_application(enum event_role role)
{
    return role >= ROLE_APPLICATION && role <= ROLE_FLOW;
}

static inline bool role_is_of_detail(enum event_role role)
{
    return role >= ROLE_DETAIL && role <= ROLE_STINT;
}

static inline bool role_is_of_scheduler(enum event_role role)
{
    return role >= ROLE_SWITCH && role <= ROLE_MIGRATION;
}

static inline bool role_is_of_life_cycle(enum event_role role)
{
    return role >= ROLE_ATTACH;
}

/* Whether a span's two ends may be on different threads, as those of a job or a channel may. */
static inline bool span_may_move(const struct event_meaning *meaning)
{
    return meaning->span_id >= 0 || meaning->channel >= 0;
}
