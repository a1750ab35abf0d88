#include "kernel/ftrace/stream.h"

#include <errno.h>

bool stream_has(struct ftrace_stream *stream, uint64_t size)
{
    stream->failed |= stream->position > stream->end || size > stream->end - stream->position;
    return !stream->failed;
}

bool stream_read(struct ftrace_stream *stream, void *data, size_t size)
{
    if (!stream_has(stream, size))
        return false;
    if (stream->memory)
        memcpy(data, stream->memory + stream->position, size);
    for (size_t done = 0; !stream->memory && done < size && !stream->failed;) {
        ssize_t count = pread(stream->fd, (char *)data + done, size - done,
                              (off_t)(stream->origin + stream->position + done));
        if (count > 0)
            done += (size_t)count;
        else
            stream->failed = count == 0 || errno != EINTR;
    }
    stream->position += size;
    return !stream->failed;
}

uint64_t stream_number(struct ftrace_stream *stream, size_t size)
{
    uint8_t bytes[8];
    return stream_read(stream, bytes, size) ? ftrace_read(stream->machine, bytes, size) : 0;
}

void stream_name(struct ftrace_stream *stream, char name[STREAM_NAME_SIZE])
{
    uint64_t start = stream->position;
    size_t most = stream_has(stream, 1) ? MIN(stream->end - start, STREAM_NAME_SIZE) : 0;
    size_t length = stream_read(stream, name, most) ? strnlen(name, most) : most;
    stream->failed |= length == most;
    stream->position = start + length + 1;
    if (stream->failed)
        name[0] = 0;
}

struct ftrace_stream stream_part(struct ftrace_stream *stream, uint64_t size)
{
    stream_has(stream, size);
    struct ftrace_stream part = *stream;
    if (!stream->failed)
        part.end = stream->position += size;
    return part;
}
