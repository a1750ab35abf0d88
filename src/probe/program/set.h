/*
 * From specs to programs. A spec gives events, and each has sites (see probe/plan.h). A site needs
 * things done at one or more places in the code: its actions. Those at one place make a point, and
 * the points of one binary share as few programs as will hold them.
 *
 * None of this needs privileges, but for asking the kernel whether it allows fentry.
 */
#pragma once

#include <bpf/btf.h>

#include "kernel/bpf/filter.h"
#include "probe/plan.h"
#include "probe/user/function.h"

enum probe_hook {
    HOOK_UPROBE,
    HOOK_KPROBE,
    HOOK_KRETPROBE,
    HOOK_FENTRY,
    HOOK_FEXIT,
};

enum {
    GOROUTINE_USE_NEEDS_STACK = 0x100,
};

struct probe {
    struct probe_spec spec;
    struct probe_plan plan;
    struct filter *filter;   /* or NULL */
    enum probe_hook hook;    /* at the entry */
    unsigned plain_text_use; /* unless 0, a hit makes no event but calls weft_plain_text with it */
    unsigned goroutine_use; /* unless 0, the recorder makes the events of --goroutines from a hit */
    const struct user_function *function; /* or NULL; it decides which hits are recorded */
};

enum argument_passing {
    PASS_NOTHING, /* the function only learns whether it is null */
    PASS_NUMBER,
    PASS_TRUTH, /* a number, as 0 or 1 */
    PASS_TEXT,
    PASS_BYTES,
};

struct user_argument {
    const struct shape *shape;
    enum argument_passing passing;
    uint32_t offset; /* in the call's area */
    uint32_t size;   /* as the function takes it */
    bool is_signed;
};

static inline bool argument_is_copied(const struct user_argument *argument)
{
    return argument->passing == PASS_TEXT || argument->passing == PASS_BYTES;
}

/* The area after a payload in which the arguments of a user's function are gathered. */
enum {
    CALL_MISSING = 0,
    CALL_NUMBERS = 8,
    CALL_COPIES = CALL_NUMBERS + 8 * USER_PARAMETERS_MAX,
};

struct user_call {
    size_t count;
    struct user_argument arguments[USER_VALUES_MAX];
    uint32_t size;               /* of its area */
    bool needs[EVENT_SLOTS_MAX]; /* for each slot */
};

/* One of a plan's events, and where its slots lie in a payload. */
struct payload_layout {
    const struct probe *probe;
    const struct probe_event *event;
    struct event_type type;        /* as it is stored: a return has `dur` after the plan's fields */
    struct event_type filter_type; /* the same with the hidden fields, which come before `dur` */
    uint32_t *offsets;             /* of each slot, and then of the duration */
    uint32_t size;
    bool *filter_needs;     /* for each slot */
    bool is_filter_partial; /* the kernel lets through some events for which it does not hold */
    bool wants_stack;
    const struct user_call *call; /* if the probe has a function */
};

struct probe_site {
    struct payload_layout *layout;
    const struct site *site;
    /* Its function jumps back to its first instruction, which so cannot tell the entry's registers.
     */
    bool is_entry_ambiguous;
    /* Of a return probe: the code in which all the ways out are probed. */
    const struct code_extent *extents;
    size_t extent_count;
};

/* In the order in which they happen at one point. */
enum probe_action_kind {
    ACTION_KEEP_REGISTERS, /* at the entry, for the site's OP_ENTRY_REGISTER */
    ACTION_REPORT,
    ACTION_BEGIN_CALL,
    ACTION_RETURN,
    ACTION_LEAVE, /* by a jump to code that is not known beforehand: there is no result to see */
};

struct probe_action {
    enum probe_action_kind kind;
    uint32_t site; /* its number in the set */
    uint64_t address;
    uint64_t offset;
    uint64_t semaphore;
    struct operations target; /* of a jump that may also stay in the function */
};

struct probe_point {
    const struct probe_action *actions;
    size_t count;
};

struct binary_actions {
    const struct probe_plan *plan; /* the first that names the file */
    uint64_t device, inode;
    ARRAY(struct probe_action) actions;
};

struct probe_program {
    enum probe_hook hook;
    const struct probe_plan *plan;
    ARRAY(struct probe_point) points; /* in the kernel, just one */
    struct assembler code;
};

/* The caller sets the members down to `goroutine_use`, and zeroes the rest. */
struct probe_set {
    const char *const *specs;
    size_t spec_count;
    struct binary_search search;
    const struct btf *kernel_types; /* needed only for kernel functions */
    bool can_sleep;                 /* a uprobe's program may */
    /* For a later set, which has to make do with what was prepared for the recording's first. */
    bool lacks_vectors, lacks_entry_registers;
    uint32_t first_site_number; /* records and calls number the sites of all sets together */
    void *context;
    bool (*wants_stack)(void *context, const char *event_name);
    const struct user_function *functions; /* each is for the spec at the address of its own */
    size_t function_count;
    unsigned (*plain_text_use)(const char *spec); /* may be NULL */
    unsigned (*goroutine_use)(const char *spec);  /* likewise */

    ARRAY(struct probe *) probes;
    ARRAY(struct probe_site) sites;
    ARRAY(struct binary_actions) binaries;
    ARRAY(struct probe_program) programs;
    ARRAY(const char *) notes; /* to say once, up front */
    uint32_t payload_size;     /* the largest, with the area of its call */
    uint32_t call_size;        /* the largest payload that a begun call needs; 0 if none does */
    bool uses_vectors, has_kretprobes, has_filters;
    struct arena arena;
};

struct error *probe_set_build(struct probe_set *set);
void probe_set_deinit(struct probe_set *set);

struct error *probe_set_note(struct probe_set *set, const char *format, ...) PRINTF_LIKE(2);

/* The steps of probe_set_build. */
struct error *usdt_resolve(struct probe_plan *plan, const struct binary_search *search);
struct error *kernel_function_resolve(struct probe *probe, const struct btf *btf);
struct error *payload_layout_create(struct probe_set *set, const struct probe *probe,
                                    const struct probe_event *event,
                                    struct payload_layout **result);
struct error *user_call_create(struct probe_set *set, struct payload_layout *layout);
/* For the sites from `first_site` on, which are those of the probe. */
struct error *probe_add_actions(struct probe_set *set, const struct probe *probe,
                                size_t first_site);
struct error *probe_set_emit(struct probe_set *set);

static inline bool layout_is_return(const struct payload_layout *layout)
{
    return layout->probe->spec.is_return;
}

/* Whether any of the site's fetches has this operation. */
bool site_uses(const struct probe_site *site, enum operation_code code);

/* Where a filter finds the site's fields, in a workspace at `base`. NULL without memory. */
const struct field_place *site_places(const struct probe_site *site, int base, struct arena *arena);

#if defined(__x86_64__)
#define HOST MACHINE_X86_64
#define HOST_IS_X86 true
#define GENERAL_REGISTERS 16
#define STACK_REGISTER 7
#else
#define HOST MACHINE_ARM64
#define HOST_IS_X86 false
#define GENERAL_REGISTERS 32
#define STACK_REGISTER 31
#endif
#define ENTRY_REGISTERS_SIZE (GENERAL_REGISTERS * sizeof(uint64_t))
