/* Puts the chunks of one trace on a descriptor. One thread at a time may use it. */
#pragma once

#include "store/index.h"
#include "store/writer.h"

struct sink {
    int fd;
    char *name;
    uint64_t start;
    uint64_t trace_id;
    uint64_t sequence;
    uint64_t size;
    struct impatience impatience;
    struct packer packer;
    struct buffer chunk;
    struct buffer attributes; /* their whole section */
    struct index index;
};

/* Writes the header. A zeroed sink, and one for which this failed, may be deinitialised. */
struct error *sink_init(struct sink *sink, const struct writer_options *options);
void sink_deinit(struct sink *sink);

/* Writes a chunk of the sections. `first` is the time of its first event. */
struct error *sink_events(struct sink *sink, uint64_t first, const void *sections, size_t size);

/* The most that the trace can take, if it is finished without types after one more such chunk. */
uint64_t sink_size_after(const struct sink *sink, size_t size);

/* Writes the index and the end mark. `types` are all those in the trace, or NULL if not known. */
struct error *sink_finish(struct sink *sink, uint64_t end, const struct interner *types);
