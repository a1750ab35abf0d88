/* Reads the numbers and texts of tracing data in turn, from memory or from a file. */
#pragma once

#include "kernel/ftrace/format.h"

#define STREAM_NAME_SIZE 256

/* Once it has failed, it gives only zeros and empty texts, so that callers check once. */
struct ftrace_stream {
    const uint8_t *memory; /* or NULL for `fd` */
    int fd;
    uint64_t origin; /* the offset in the file from which positions count */
    uint64_t position;
    uint64_t end;
    struct ftrace_machine machine;
    bool failed;
};

static inline struct ftrace_stream stream_over(struct ftrace_machine machine, const void *memory,
                                               size_t size)
{
    return (struct ftrace_stream){memory ?: "", .end = size, .machine = machine};
}

/* Fails the stream unless that many bytes are left. */
bool stream_has(struct ftrace_stream *stream, uint64_t size);

bool stream_read(struct ftrace_stream *stream, void *data, size_t size);

/* Of 1, 2, 4 or 8 bytes. */
uint64_t stream_number(struct ftrace_stream *stream, size_t size);

/* A text that ends with a NUL byte. */
void stream_name(struct ftrace_stream *stream, char name[STREAM_NAME_SIZE]);

/* Steps over `size` bytes, and returns a stream of them. */
struct ftrace_stream stream_part(struct ftrace_stream *stream, uint64_t size);
