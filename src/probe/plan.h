/*
 * What a spec comes to: events, the sites at which each fires, and how each site fills the event's
 * slots. A slot is a run of bytes with one state. Shapes say how values are read out of slots.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "model/type.h"
#include "model/value.h"
#include "probe/ctype.h"
#include "probe/operation.h"
#include "probe/spec.h"

enum {
    PLAN_SITES_MAX = 4096,
    EVENT_SLOTS_MAX = 128,
    EVENT_BYTES_MAX = 8192,  /* all of an event's slots together */
    SLOT_BYTES_MAX = 1024,   /* a larger array is truncated, and a larger struct has null members */
    STRING_BYTES = 256,      /* of a string that is a field, with its NUL */
    INNER_STRING_BYTES = 64, /* of one in a struct or an array */
    ARRAY_ELEMENTS_MAX = 64,
};

struct slot {
    uint32_t size;
    bool is_string; /* filled by OP_STRING; `size` is the most that it may take */
    bool at_entry;  /* in a return probe: filled at the function's entry, and kept until then */
};

enum shape_kind {
    SHAPE_UNSIGNED, /* also bool and pointers */
    SHAPE_SIGNED,   /* also enums that are signed */
    SHAPE_FLOAT,    /* 32, 64, 80 (x87) or 128 bits */
    SHAPE_TEXT,     /* a char array within a slot, which ends at its first NUL */
    SHAPE_BYTES,
    SHAPE_STRING, /* a whole slot of `is_string` */
    SHAPE_STRUCT,
    SHAPE_ARRAY,
    SHAPE_NOTHING, /* always VALUE_UNKNOWN */
};

/* It runs parallel to a struct field, except that an array has an item for each element. */
struct shape {
    uint8_t kind;   /* enum shape_kind */
    bool truncated; /* an array, text or bytes of which this is only the start */
    uint16_t slot;
    uint32_t bit_offset; /* within the slot, from the lowest bit of its first byte */
    uint32_t bit_size;   /* at most 64 for integers, which may then span 9 bytes */
    uint32_t count;
    const struct shape *items;
    struct variant_test variant; /* with an offset in the slot; if it fails, VALUE_ABSENT */
};

static inline struct shape variant_discriminant(const struct shape *shape)
{
    return (struct shape){SHAPE_UNSIGNED, false, shape->slot, shape->variant.bit_offset,
                          shape->variant.bit_size};
}

/* Bits of a slot that a site cannot know. */
struct slot_gap {
    uint32_t bit_offset;
    uint32_t bit_size;
    const char *reason; /* "the compiler optimised it out there" */
};

/* With no operations, the whole slot is one gap. The list leaves the stack empty. */
struct fetch {
    struct operations operations;
    const struct slot_gap *gaps;
    size_t gap_count;
};

/* In folded code, a site fires only if the function's return address is among some, or is not. */
struct caller_test {
    const uint64_t *addresses; /* link-time. With none, there is no test. */
    size_t count;
    bool is_exclusion;
    struct operations return_address; /* pushes it; if that fails, it is among none */
};

struct site {
    uint64_t address;   /* link-time, so that the load bias is the program counter minus this */
    uint64_t offset;    /* in the file, for a uprobe */
    uint64_t semaphore; /* USDT: its offset in the file, or 0 */
    const char *symbol; /* that holds the address; with `symbol_offset`, for a kprobe */
    uint64_t symbol_offset;
    const char *file; /* or NULL */
    uint32_t line;
    bool is_inlined;
    struct caller_test callers;
    const struct fetch *fetches; /* one for each slot of the event */

    /*
     * Only where a fetch has an OP_ENTRY_REGISTER, which a return probe's never has. A second probe
     * at `entry_offset`, the function's first instruction, keeps the registers under the thread and
     * the stack pointer. At the site, `entry_stack` pushes what the stack pointer was then.
     */
    bool needs_entry;
    uint64_t entry_offset;
    struct operations entry_stack;
};

/* Copies of a function whose fields differ in type give several events of one name. */
struct probe_event {
    struct event_type type;
    /* Past `type.field_count`, `type.fields` goes on with those that only the filter names. */
    uint32_t all_field_count;
    const struct shape *shapes; /* one for each of all the fields */
    const struct slot *slots;
    uint32_t slot_count;
    ARRAY(struct site) sites; /* of a return probe: the first instructions of the function */
};

/* How a field fared over the sites. */
struct field_outcome {
    const char *name;
    size_t sites;
    size_t missing;  /* sites that know none of it */
    size_t mistaken; /* of those, where it does not exist or was optimised out */
    size_t partial;  /* sites that know only a part */
    const char *reason;
    const char *hint;
    struct error *error; /* the first, where it did not exist */
    bool was_named;      /* rather than part of $args or $locals */
};

/* The caller sets the members down to `can_read_entry_registers`, and zeroes the rest. */
struct probe_plan {
    const struct probe_spec *spec; /* outlives the plan */
    /* Expressions that the filter names. Those that are not fields already become hidden ones. */
    const char *const *filter_names;
    size_t filter_name_count;
    bool keeps_string_addresses; /* as hidden fields: see probe_event_string_address */
    /* What the emitter can do. Where it cannot, the value is a gap. */
    bool can_read_vectors;
    bool can_read_thread_pointer;
    bool can_read_entry_registers;

    enum machine machine;
    const char *path;        /* of the binary, to show */
    const char *attach_path; /* opens the very file that was read, while the plan lasts */
    ARRAY(struct probe_event *) events;
    ARRAY(const char *) notes; /* to say once, up front: which fields will be null, and why */
    size_t site_count;
    ARRAY(struct field_outcome) outcomes; /* of each field so far, for probe_plan_finish */
    struct arena arena;
    struct file *file;
    int root; /* of the target in which `path` was found; 0 if it was found here */
};

void probe_plan_deinit(struct probe_plan *plan);

/* Adds to the notes, unless it is there already. */
struct error *probe_plan_note(struct probe_plan *plan, const char *format, ...) PRINTF_LIKE(2);

/* Where BINARY is sought. */
struct binary_search {
    const int32_t *pids; /* -p: their mapped files and their root come first */
    size_t pid_count;
    const char *command; /* -- COMMAND: a library is the one that it would load; or NULL */
    const char *vmlinux; /* the binary of a "kernel:" spec */
    /* Unless NULL, the file that stands for any BINARY, under this root (see path_find). */
    const char *only_path;
    int only_root;
};

/* Stages one and two for a function, a line or an address, from DWARF or from symbols alone. */
struct error *probe_plan_resolve(struct probe_plan *plan, const struct binary_search *search);

/* What the kernel gave for a slot. `length` counts only for a string, and is without the NUL. */
struct slot_data {
    const uint8_t *bytes;
    uint32_t length;
    uint32_t state; /* enum value_state */
};

/* Why the site cannot know a shape that is neither a struct nor an array; NULL if it can. */
const char *site_lacks(const struct site *site, const struct shape *shape);

/* Where the event has the address of the string in this field; or NULL. */
const struct shape *probe_event_string_address(const struct probe_event *event, const char *field);

/* How many values probe_event_decode needs room for. */
size_t probe_event_value_count(const struct probe_event *event);

/* The fields come first in `values`, the hidden ones too. They point into it and into the slots. */
void probe_event_decode(const struct probe_event *event, const struct site *site,
                        const struct slot_data *slots, struct value *values);
