/* Reads a .weft file or pipe (docs/format.md). */
#pragma once

#include "store/decoder.h"

struct reader;

struct trace_facts {
    uint64_t start;
    const struct attribute *attributes;
    size_t attribute_count;
    uint64_t end; /* this and the rest are final after the run */
    uint64_t bytes;
    bool complete;
};

struct reader_options {
    int fd;
    const char *name;
    int64_t origin;     /* where in a file the trace begins, or -1 for a pipe */
    uint64_t size;      /* of a file, from there on; 0 for a pipe */
    struct cursor head; /* the first bytes, which have been read already */
    void (*progress)(void *context, uint64_t done, uint64_t total); /* after each chunk */
    /* Before each read. The consumer is NULL until the run. */
    struct error *(*wait)(void *context, const struct consumer *consumer);
    void *context;
};

/* Reads as far as the first intact chunk. The descriptor and the name must outlive the reader. */
struct error *reader_create(const struct reader_options *options, struct reader **result);
void reader_destroy(struct reader *reader);
DEFINE_CLEANUP(struct reader, reader_destroy)

/* Every type in a file, and none for a pipe. The array is valid until the next call. */
struct error *reader_list_types(struct reader *reader, const struct event_type *const **types,
                                size_t *count);

/* Reads to the end, once. Damage is no failure here; reader_damage tells of it afterwards. */
struct error *reader_run(struct reader *reader, const struct consumer *consumer);
struct error *reader_damage(struct reader *reader);

const struct trace_facts *reader_facts(const struct reader *reader);
