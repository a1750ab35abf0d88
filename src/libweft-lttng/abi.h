/*
 * The binary interface between LTTng-UST and the probes that its macros compile into a program,
 * as of provider version 3 (LTTng-UST 2.13 to 2.15). Only the layouts are LTTng's. Each struct
 * may grow at its end, and the version changes if anything else does.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define UST_PROVIDER_VERSION 3

/* What a provider says of itself. */

enum ust_class {
    UST_INTEGER = 0,
    UST_STRING = 1,
    UST_FLOAT = 2,
    UST_ENUM = 4,
    UST_ARRAY = 5,
    UST_SEQUENCE = 6,
};

struct ust_bound {
    uint64_t value;
    unsigned is_signed : 1;
};

struct ust_label {
    uint32_t size;
    struct ust_bound low, high;
    const char *name;
    unsigned is_automatic : 1; /* its value is one more than the last label's */
};

struct ust_labels {
    uint32_t size;
    const char *name;
    const struct ust_label *const *items;
    unsigned count;
};

struct ust_type {
    uint32_t class; /* enum ust_class */
    uint32_t size;
    union {
        struct {
            unsigned bits;
            unsigned short alignment;
            unsigned is_signed : 1, is_swapped : 1;
            unsigned base;
        } integer;
        struct {
            unsigned exponent_bits, mantissa_bits;
            unsigned short alignment;
            unsigned is_swapped : 1;
        } real;
        struct {
            const struct ust_labels *labels;
            const struct ust_type *holder;
        } enumeration;
        struct {
            const struct ust_type *element;
            unsigned length, alignment, is_text;
        } array;
        struct {
            const char *length_name; /* NULL for the field before */
            const struct ust_type *element;
            unsigned alignment, is_text;
        } sequence;
    };
};

struct ust_field {
    uint32_t size;
    const char *name;
    const struct ust_type *type;
    unsigned is_unwritten : 1;
};

struct ust_probe {
    uint32_t size;
    const struct ust_field *const *fields;
    size_t field_count;
    void (*function)(void);
    const char *signature;
};

struct ust_event {
    uint32_t size;
    const char *name;
    const struct ust_provider *provider;
    const struct ust_probe *probe;
    const int *const *level; /* either pointer may be NULL */
};

struct ust_provider {
    uint32_t size;
    const char *name;
    const struct ust_event *const *events;
    unsigned event_count;
    uint32_t version;
};

/* What a probe is given, and follows to find where to write. */

struct ust_writing {
    uint32_t size;
    struct ust_recorder *recorder;
    size_t payload_size;
    int alignment;
    void *caller;
    struct draft *draft; /* the tracer's own */
};

struct ust_operations {
    uint32_t size;
    void *unused;
    int (*reserve)(struct ust_writing *writing);
    void (*commit)(struct ust_writing *writing);
    void (*write)(struct ust_writing *writing, const void *data, size_t size, size_t alignment);
    void (*write_string)(struct ust_writing *writing, const char *text, size_t size);
    void (*write_padded)(struct ust_writing *writing, const char *text, size_t size);
};

struct ust_session {
    uint32_t size;
    void *unused;
    int is_active;
};

struct ust_channel_state {
    uint32_t size;
    void *unused;
    uint32_t class; /* 0: a buffer */
    const struct ust_channel *channel;
    int is_enabled;
    const struct ust_session *session;
};

struct ust_channel {
    uint32_t size;
    const struct ust_channel_state *state;
    void *unused;
    const struct ust_operations *operations;
};

struct ust_event_state {
    uint32_t size;
    void *unused;
    uint32_t class; /* 0: it is recorded */
    struct ust_recorder *recorder;
    int is_enabled;
    int has_filter;
    void *filter;
};

struct ust_recorder {
    uint32_t size;
    struct ust_event_state *state;
    void *unused;
    const struct ust_channel *channel;
};
