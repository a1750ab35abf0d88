/* An event. Apart from its type, all that it points to is valid only while it is being handled. */
#pragma once

#include "model/descriptor.h"
#include "model/host.h"
#include "model/stack.h"
#include "model/type.h"
#include "model/value.h"

#define COMM_SIZE 16
#define CPU_UNKNOWN (-1)

struct task {
    int32_t pid;
    int32_t tid;
    char comm[COMM_SIZE];    /* padded with NUL bytes, at least one; empty if unknown */
    const struct host *host; /* as in the event */
};

/* What a descriptor that the event mentions stood for at that time. */
struct event_file {
    int32_t fd;
    uint32_t length;
    const char *name;
    /* Never NULL in what an input delivers. Given NULL, a writer works it out from the name. */
    const struct descriptor *descriptor;
};

struct event {
    uint64_t ts;
    const struct event_type *type;
    const struct value *values; /* one for each field of the type */
    const struct task *task;    /* NULL for an event of the machine rather than of a thread */
    const struct stack *stack;  /* or NULL */
    const struct event_file *files;
    uint32_t file_count;
    int32_t cpu;             /* or CPU_UNKNOWN */
    const struct host *host; /* NULL unless traces are merged; it lasts as long as the input */
    uint8_t deduced_scope;   /* of a loss that has no such field, if its reason tells; else 0 */
};

/* Who gets the events of a type. */
struct receiver {
    struct error *(*event)(void *context, const struct event *event); /* NULL for nobody */
    void *context;
};

/* `count` events are missing from this time on. It is the first field of the type. */
#define EVENT_LOST "lost"
