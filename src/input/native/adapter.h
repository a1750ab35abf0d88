/* What the parts of the adapter share. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "input/import.h"
#include "input/native/native.h"
#include "model/cpu_context.h"
#include "model/own_types.h"
#include "model/task_state.h"

/* A type that the consumer gets. It is asked about it at the first event. */
struct native_outlet {
    const struct event_type *type;
    bool is_chosen;
    struct receiver receiver;
};

struct derived_outlet {
    struct native_outlet outlet;
    struct event_type type;
};

enum {
    ROUTE_FIELDS_MAX = 7,
    NATIVE_CPUS_MAX = 1 << 16,
};

struct native_route;
struct native_thread;

/* `event` is the adapter's copy. It has the thread's task already; `thread` is NULL if idle. */
typedef struct error *translator(struct native_route *route, struct event *event,
                                 struct native_thread *thread);

/* What becomes of one foreign type. */
struct native_route {
    struct native *native;
    translator *translate;
    struct native_outlet unchanged;
    struct native_outlet renamed; /* its type is NULL if it has no other name */
    uint32_t *kept;               /* for each field of `renamed`, its index in the foreign type */
    enum own_type own;
    int fields[ROUTE_FIELDS_MAX]; /* indexes, in an order that the translator knows; or -1 */
    int flags_field;              /* ftrace's common_flags, or -1 */
    int variant;                  /* the translator's own */
    bool is_ftrace;               /* it has the kernel's priorities, and says pid for tid */
    bool is_side_band;
    bool is_between_threads;  /* a switch, a wake-up or a migration */
    enum cpu_context context; /* of an interrupt */
    struct map by_call;       /* of struct native_outlet, for a type that stands for every call */
};

struct native_thread {
    struct task task;
    bool is_announced, has_exited, is_on_cpu;
    bool has_just_left; /* its latest event was a switch off the CPU */

    /* Its latest time off the CPU. */
    uint64_t left_at; /* 0 if that is not known */
    struct value state;
    struct task waker; /* tid 0 for none */
    struct stack stack;
    ARRAY(struct frame) frames;

    /* Its latest system call. */
    const char *call_name;
    uint64_t call_began;
    int64_t call_number;
    int call_family;
    bool is_in_call;
};

struct native_cpu {
    int32_t tid;           /* 0 if idle or unknown */
    uint64_t trusted_from; /* the end of its latest loss */
    int32_t dead_tid;      /* of a thread that left it for good in the latest switch; or 0 */
    uint32_t depths[CONTEXT_UNKNOWN]; /* of the interrupts that it is in */
};

/* How the kernel's tracepoint gives a thread's state; see states.c. */
enum state_coding {
    CODING_UNKNOWN,
    CODING_BIT,
    CODING_NEXT_BIT,
    CODING_NUMBER,
    CODING_BIT_OR_NUMBER,
};

struct native {
    struct consumer upstream;
    const struct consumer *consumer;
    struct arena arena;
    struct map routes;   /* by the address of the foreign type */
    struct map threads;  /* by tid */
    struct map followed; /* a set of tids, where `is_filtered` */
    struct native_thread *forgotten;
    ARRAY(struct native_cpu) cpus;
    struct native_outlet own[OWN_TYPE_COUNT];
    /* The same, marked as standing for no event that the format's own reader counts. */
    struct derived_outlet derived[OWN_TYPE_COUNT], derived_loss;
    ARRAY(const struct event_type *) listed;
    ARRAY(struct value) values;
    const struct input_summary *summary;
    const char **call_names; /* by number, for the traced machine; made on first use */

    unsigned kernel;            /* KERNEL_RELEASE, or 0 */
    bool names_are_final;       /* a task has the name that it had at the end of the trace */
    bool follows_some;          /* threads that own no event are seen only in passing */
    bool sees_bystanders;       /* and so are those that own only switches and wake-ups */
    bool is_filtered;           /* only the threads in `followed` are seen in full */
    bool lacks_cpus;            /* so a thread that is off the recorded ones may be running */
    bool sees_arrivals;         /* a thread that left a CPU was seen to come back */
    bool has_interrupts;        /* so what happens outside them is a thread's doing */
    bool is_side_band, is_idle; /* of the event at hand */
    bool has_waits;             /* of its own, as what Weft exported has */
    bool has_waking;            /* so sched_wakeup would only repeat it */
    bool has_raw_states; /* prev_state is the task's own word, not the kernel's report of it */
    enum state_coding state_coding;
    const char *sample_event; /* the counter that stands for samples, or "" */
    uint64_t trusted_from;    /* the end of the latest loss */
    uint64_t latest;
};

#define KERNEL_RELEASE(major, minor) ((major)*1000U + (minor))

/* routes.c */
struct error *route_find(struct native *native, const struct event_type *type,
                         struct native_route **result);
/* Makes `renamed`: the type under another name, without the other tool's book-keeping fields. */
struct error *route_rename(struct native_route *route, const char *prefix, const char *name);
struct error *route_send_renamed(struct native_route *route, struct native_outlet *outlet,
                                 struct event *event);
struct error *route_pass(struct native_route *route, struct event *event,
                         struct native_thread *thread);
struct error *outlet_send(struct native *native, struct native_outlet *outlet, struct event *event);

/* The value of one of the route's fields; VALUE_UNKNOWN where it has none. */
static inline struct value route_value(const struct native_route *route, const struct event *event,
                                       int which)
{
    int index = route->fields[which];
    return index < 0 || !value_exists(&event->values[index]) ? value_missing(VALUE_UNKNOWN)
                                                             : event->values[index];
}

/* Each sets the route's translator if the type is one of its own. `name` has no subsystem. */
void sched_route(struct native_route *route, const char *name);
struct error *syscall_route(struct native_route *route, const char *name);
void sample_route(struct native_route *route);
struct error *interrupt_route(struct native_route *route, const char *name);

/* states.c: a switch's prev_state as an enum task_state. */
struct value native_state(struct native *native, const struct native_route *route,
                          struct value state, struct value tid);

/* The trace shows this thread only where it meets another. */
static inline bool is_bystander(const struct native *native, int64_t tid)
{
    return native->is_filtered && !map_get(&native->followed, (uint64_t)tid);
}

/* threads.c. Sends one of the own types, at the time and on the CPU of `cause`. */
struct error *send_own(struct native *native, enum own_type type, const struct event *cause,
                       const struct native_thread *thread, const struct value *values);
/* NULL for the idle task and for what is no id. */
struct error *native_thread_find(struct native *native, struct value tid,
                                 struct native_thread **thread);
struct error *native_thread_announce(struct native *native, struct native_thread *thread,
                                     const struct event *cause, struct value state);
struct error *native_thread_rename(struct native *native, struct native_thread *thread,
                                   const struct event *cause, struct value comm);
void native_thread_forget(struct native *native, int32_t tid);
/* Finds who was on the CPU, and gives the event its task. */
struct error *native_thread_attribute(struct native *native, struct event *event, bool may_add,
                                      struct native_thread **result);
struct error *native_thread_leave_cpu(struct native_thread *thread, const struct event *event,
                                      struct value state);
/* ftrace gives a stack as an event of its own, after the switch that it belongs to. */
struct error *native_thread_take_stack(struct native_route *route, struct event *event,
                                       struct native_thread *thread);
/* Sends a `wait` if it has been off the CPU for long. */
struct error *native_thread_end_wait(struct native *native, struct native_thread *thread,
                                     const struct event *cause, bool is_open);
/* Events are missing on this CPU, or on any if it is CPU_UNKNOWN. */
struct error *native_threads_lose(struct native *native, int32_t cpu, uint64_t until);
void native_threads_deinit(struct native *native);

/* NULL if the event has no CPU. */
static inline struct native_cpu *native_cpu(const struct native *native, const struct event *event)
{
    return (uint32_t)event->cpu < native->cpus.count ? &native->cpus.items[event->cpu] : NULL;
}
