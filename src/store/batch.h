/* The events of one chunk, gathered into columns. Its memory is kept from one chunk to the next. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "model/event.h"
#include "store/stacks_encode.h"

enum {
    BATCH_EVENTS = 1 << 15,
    BATCH_WEIGHT = 3 << 19,
    /* The cache of routes grows with the contexts, so that a small batch touches little of it. */
    ROUTE_CACHE_BITS_LEAST = 8,
    ROUTE_CACHE_BITS_MOST = 12,
    RECENT_FILES = 4096,
};

typedef ARRAY(uint64_t) number_array;

/*
 * In a busy program, most fields have the same value in event after event. So both kinds of column
 * below only count while their numbers are all alike, which touches no more memory, and leaves
 * nothing to go through when they are packed.
 */
struct dense_column {
    number_array array; /* its items are not filled in until the numbers vary */
    uint64_t first;
    bool varies;
};

/* A column that is mostly zeros keeps only the others, each as row << SPARSE_SHIFT | number. */
#define SPARSE_SHIFT 32

struct sparse_column {
    uint32_t run; /* so many rows at the start hold `first` */
    uint32_t first;
    number_array rest;
};

/* The values of one field. */
struct column {
    struct dense_column numbers; /* for each value that exists: itself, or its length */
    uint32_t plain_state; /* VALUE_PRESENT if the field is a number, and otherwise no state */
    uint8_t kind;
    size_t missing;
    struct sparse_column states;
    struct buffer bytes;
    size_t member_count;
    struct column *members;
};

/* Events of one type. A type has several series where busy threads are given their own. */
struct series {
    number_array steps; /* the time since the batch's previous event */
    size_t column_count;
    struct column *columns;
    struct sparse_column file_counts;
    struct dense_column files;
    struct sparse_column stacks;
    struct buffer description;
    uint32_t index; /* in the batch, if it is in use */
    uint32_t first_task;
    bool in_use;
    bool has_several_tasks;
    size_t footprint;
    struct series *sibling;
};

/* What events have in common, so that each stores one number for all three. */
struct context {
    struct series *series;
    uint32_t task; /* a number in `tasks`, or 0 */
    int32_t cpu;
};

/* A recent answer to the question of which context an event belongs to. */
struct route {
    const struct event_type *type;
    struct series *series;
    struct task task;
    int32_t cpu;
    uint32_t context;
    uint32_t key; /* a number in `route_keys` */
    uint32_t uses;
    bool has_task;
};

/* All that is kept of an event_file but its name. */
struct file_facts {
    int64_t fd;
    struct descriptor descriptor;
};

/* An event that has a stack. */
struct landmark {
    uint64_t ts;
    uint32_t context;
};

/* Zero is an empty batch. */
struct batch {
    struct span span;
    size_t weight;       /* about the bytes in use */
    size_t extra_weight; /* that it may have beyond BATCH_WEIGHT; up to as much again */
    struct error *error;
    unsigned extra_route_bits;
    uint16_t order[BATCH_EVENTS]; /* each event's context */
    struct map series_by_type;
    size_t series_footprint;
    ARRAY(struct series *) series;
    ARRAY(struct context) contexts;
    struct interner route_keys;
    ARRAY(uint32_t) context_by_key;
    struct interner tasks;
    struct interner files;               /* a struct file_facts and then the name */
    uint32_t recent_files[RECENT_FILES]; /* by process and descriptor */
    struct buffer file_key;
    struct chunk_stacks stacks;
    size_t stacks_weight;
    ARRAY(struct landmark) landmarks;
    struct route routes[1 << ROUTE_CACHE_BITS_MOST];
};

/*
 * `ts` stands for the event's time, and must not be before the last one. Returns whether there is
 * room for another. After a failure, which is left in `error`, the batch must not be packed.
 */
bool batch_add(struct batch *batch, const struct event *event, uint64_t ts);

/* Appends every section but the stacks. It uses the columns up, so batch_reset must follow. */
void batch_pack(struct batch *batch, struct packer *packer, struct buffer *payload);

void batch_reset(struct batch *batch);
void batch_deinit(struct batch *batch);
