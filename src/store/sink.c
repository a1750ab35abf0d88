#include "store/sink.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/io.h"
#include "store/chunk.h"
#include "store/schema.h"

enum {
    HEADER_COPIES = 2,
    CHUNK_OVERHEAD_MAX = 128, /* its header, and the small sections */
    ATTRIBUTES_SIZE_MAX = 8 << 20,
    /* A reader finds the types of a smaller trace quickly enough by going through it. */
    WORTH_LISTING_TYPES = 1 << 20,
    STALLED_SECONDS_MAX = 5,
};

static void begin_chunk(struct sink *sink)
{
    sink->chunk.size = 0;
    buffer_append(&sink->chunk, &(struct chunk_header){0}, sizeof(struct chunk_header));
    put_number(&sink->packer.raw, sink->start);
    packer_finish(&sink->packer, SECTION_START, &sink->chunk);
}

static struct error *write_failure(const struct sink *sink, int code)
{
    if (code == ECANCELED)
        return error_failed("gave up on %s, whose reader has stopped reading\n"
                            "the trace is cut short; what was sent is readable",
                            sink->name);
    struct error *error = error_system(code, "cannot write to %s", sink->name);
    if (sink->sequence && (code == ENOSPC || code == EDQUOT || code == EFBIG))
        return error_hint(error, "what was written is readable; make room, or record less");
    return error;
}

/* A pipe that is ready takes PIPE_BUF bytes without blocking. Returns 0 or an errno value. */
static int write_unless_stalled(const struct sink *sink, const uint8_t *data, size_t size)
{
    for (unsigned stalled = 0; size;) {
        if (poll(&(struct pollfd){sink->fd, POLLOUT}, 1, (int)(SECOND / MILLISECOND)) == 0) {
            stalled += sink->impatience.is_told_to_stop(sink->impatience.context);
            if (stalled > STALLED_SECONDS_MAX)
                return ECANCELED;
            continue;
        }
        size_t piece = MIN(size, (size_t)PIPE_BUF);
        int code = write_all(sink->fd, data, piece);
        if (code)
            return code;
        data += piece;
        size -= piece;
        stalled = 0;
    }
    return 0;
}

static struct error *write_chunk(struct sink *sink, enum chunk_kind kind)
{
    struct buffer *chunk = &sink->chunk;
    if (chunk->failed)
        return error_no_memory();
    if (chunk->size - sizeof(struct chunk_header) > PAYLOAD_SIZE_MAX)
        return write_failure(sink, EMSGSIZE);
    struct chunk_header header = {
        .version = FORMAT_VERSION,
        .kind = kind,
        .size = (uint32_t)(chunk->size - sizeof header),
        .trace_id = sink->trace_id,
        .sequence = sink->sequence,
    };
    chunk_seal(&header, chunk->data + sizeof header);
    memcpy(chunk->data, &header, sizeof header);
    int code = sink->impatience.is_told_to_stop
                   ? write_unless_stalled(sink, chunk->data, chunk->size)
                   : write_all(sink->fd, chunk->data, chunk->size);
    if (code)
        return write_failure(sink, code);
    sink->sequence++;
    sink->size += chunk->size;
    return NULL;
}

static uint64_t choose_trace_id(void)
{
    uint64_t id;
    /* Early in a boot there is no randomness yet, and a recording should not wait for it. */
    if (getrandom(&id, sizeof id, GRND_NONBLOCK) != sizeof id)
        id = clock_read(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
    return id;
}

struct error *sink_init(struct sink *sink, const struct writer_options *options)
{
    sink->fd = options->fd;
    sink->name = strdup(options->name ? options->name : "the trace");
    sink->start = options->start;
    sink->impatience = options->impatience;
    sink->trace_id = choose_trace_id();
    put_attributes(&sink->packer.raw, options->attributes, options->attribute_count);
    bool too_large = sink->packer.raw.size > ATTRIBUTES_SIZE_MAX;
    packer_finish(&sink->packer, SECTION_ATTRIBUTES, &sink->attributes);
    if (!sink->name || sink->attributes.failed)
        return error_no_memory();
    if (too_large)
        return error_failed("cannot write to %s: its attributes take over 8 MiB", sink->name);
    for (int copy = 0; copy < HEADER_COPIES; copy++) {
        begin_chunk(sink);
        buffer_append(&sink->chunk, sink->attributes.data, sink->attributes.size);
        TRY(write_chunk(sink, CHUNK_HEADER));
    }
    return NULL;
}

void sink_deinit(struct sink *sink)
{
    free(sink->name);
    packer_deinit(&sink->packer);
    buffer_deinit(&sink->chunk);
    buffer_deinit(&sink->attributes);
    index_deinit(&sink->index);
}

struct error *sink_events(struct sink *sink, uint64_t first, const void *sections, size_t size)
{
    if (!index_add(&sink->index, (struct index_entry){first, sink->size, sink->sequence}))
        return error_no_memory();
    begin_chunk(sink);
    buffer_append(&sink->chunk, sections, size);
    return write_chunk(sink, CHUNK_EVENTS);
}

uint64_t sink_size_after(const struct sink *sink, size_t size)
{
    uint64_t index = (sink->index.entries.count + 1) * sizeof(struct index_entry);
    return sink->size + size + sink->attributes.size + index + 3 * CHUNK_OVERHEAD_MAX;
}

struct error *sink_finish(struct sink *sink, uint64_t end, const struct interner *types)
{
    struct packer *packer = &sink->packer;
    uint64_t index_offset = sink->size;
    begin_chunk(sink);
    buffer_append(&sink->chunk, sink->attributes.data, sink->attributes.size);
    index_pack(&sink->index, packer);
    packer_finish(packer, SECTION_INDEX, &sink->chunk);
    if (types && index_offset >= WORTH_LISTING_TYPES) {
        pack_strings(packer, types);
        packer_finish(packer, SECTION_TYPES, &sink->chunk);
    }
    TRY(write_chunk(sink, CHUNK_INDEX));

    begin_chunk(sink);
    put_number(&packer->raw, MAX(end, sink->start));
    put_number(&packer->raw, index_offset);
    packer_finish(packer, SECTION_END, &sink->chunk);
    return write_chunk(sink, CHUNK_END);
}
