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

/* Reads as far as the first intact chunk. The descriptor and the name must outlive the reader. */
struct error *reader_create(int fd, const char *name, struct reader **result);
void reader_destroy(struct reader *reader);
DEFINE_CLEANUP(struct reader, reader_destroy)

/* Every type in a file, and none for a pipe. The array is valid until the next call. */
struct error *reader_list_types(struct reader *reader, const struct event_type *const **types,
                                size_t *count);

/* Reads to the end, once. Damage is no failure here; reader_damage tells of it afterwards. */
struct error *reader_run(struct reader *reader, const struct consumer *consumer);
struct error *reader_damage(struct reader *reader);

const struct trace_facts *reader_facts(const struct reader *reader);
