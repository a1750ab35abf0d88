#include "output/export/ctf/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/random.h>

#include "output/export/folder.h"

#define PACKET_MAGIC 0xc1fc1fc1

enum {
    PACKET_SIZE = 256 << 10,
    HELD_SIZE_MAX = 16 << 20, /* for all streams, so that packets shrink where CPUs are many */
    STREAMS_MAX = 1 << 14,
};

/* As metadata.c declares it. A stream of no CPU lacks the last member. */
struct __attribute__((packed)) packet_header {
    uint32_t magic;
    uint8_t uuid[UUID_SIZE];
    uint32_t stream_class;
    uint64_t stream;
    uint64_t begin, end;
    uint64_t content_bits, packet_bits;
    uint64_t sequence, discarded;
    uint32_t cpu;
};

static size_t header_size(const struct ctf_stream *stream)
{
    return stream->cpu >= 0 ? sizeof(struct packet_header) : offsetof(struct packet_header, cpu);
}

/* Under sudo the folder is the user's, who could put a link to some other file in the way. */
static int open_again(int folder, const char *name, ino_t inode)
{
    AUTO_CLOSE int fd =
        openat(folder, name, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return -1;
    errno = ESTALE;
    return status.st_ino == inode && status.st_nlink == 1 ? take_fd(&fd) : -1;
}

static int open_first(int folder, const char *name, ino_t *inode)
{
    AUTO_CLOSE int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return -1;
    give_to_caller(fd);
    *inode = status.st_ino;
    return take_fd(&fd);
}

/* No file stays open, since a machine may have more CPUs than a process has descriptors. */
static struct error *append_to_file(const struct ctf_trace *trace, const char *name, ino_t *inode,
                                    struct buffer *data)
{
    AUTO_CLOSE int fd =
        *inode ? open_again(trace->folder, name, *inode) : open_first(trace->folder, name, inode);
    if (fd < 0)
        return error_system(errno, "cannot write to '%s'", trace->request->name);
    return export_write(trace->request, fd, data);
}

struct error *ctf_trace_write_metadata(struct ctf_trace *trace)
{
    return append_to_file(trace, "metadata", &trace->metadata_inode, &trace->metadata);
}

struct error *ctf_trace_create(struct ctf_trace *trace, const struct export_request *request,
                               enum ctf_domain domain, const uint8_t *clock_uuid)
{
    const char *name = domain == DOMAIN_KERNEL ? "kernel" : "ust";
    if (getrandom(trace->uuid, UUID_SIZE, 0) != UUID_SIZE ||
        (trace->folder = make_private_folder(request->fd, name)) < 0)
        return error_system(errno, "cannot create '%s/%s'", request->name, name);
    trace->request = request;
    ctf_metadata_put_preamble(&trace->metadata, request, domain, trace->uuid, clock_uuid);
    return ctf_trace_write_metadata(trace);
}

static void open_packet(struct ctf_stream *stream)
{
    stream->begin = stream->end;
    buffer_append(&stream->packet, &(struct packet_header){0}, header_size(stream));
}

static struct error *write_packet(const struct ctf_trace *trace, struct ctf_stream *stream)
{
    if (stream->packet.failed)
        return error_no_memory();
    if (!stream->packet.size)
        return NULL;
    struct packet_header header = {
        .magic = PACKET_MAGIC,
        .stream_class = stream->cpu >= 0 ? STREAM_OF_CPU : STREAM_OF_NO_CPU,
        .stream = (uint64_t)MAX(stream->cpu, 0),
        .begin = stream->begin,
        .end = stream->end,
        .content_bits = stream->packet.size * 8,
        .packet_bits = stream->packet.size * 8,
        .sequence = stream->sequence++,
        .discarded = stream->discarded,
        .cpu = (uint32_t)stream->cpu,
    };
    memcpy(header.uuid, trace->uuid, UUID_SIZE);
    memcpy(stream->packet.data, &header, header_size(stream));
    stream->due = 0;
    char name[32] = "channel1_0";
    if (stream->cpu >= 0)
        snprintf(name, sizeof name, "channel0_%d", stream->cpu);
    return append_to_file(trace, name, &stream->inode, &stream->packet);
}

struct error *ctf_trace_flush(struct ctf_trace *trace)
{
    MAP_FOR_EACH (entry, &trace->streams) {
        struct ctf_stream *stream = entry->value;
        TRY(write_packet(trace, stream));
    }
    return ctf_trace_write_metadata(trace);
}

static struct error *find_stream(struct ctf_trace *trace, int32_t cpu)
{
    cpu = MAX(cpu, CPU_UNKNOWN);
    if (trace->streams.count >= STREAMS_MAX)
        return error_failed("the trace has events on over %d CPUs, which no machine has",
                            STREAMS_MAX);
    trace->latest = map_get_or_allocate(&trace->streams, (uint32_t)cpu, sizeof *trace->latest);
    if (trace->latest)
        trace->latest->cpu = cpu;
    return NULL;
}

struct error *ctf_trace_begin_event(struct ctf_trace *trace, int32_t cpu, uint64_t ts,
                                    struct ctf_stream **result)
{
    if (!trace->latest || trace->latest->cpu != cpu)
        TRY(find_stream(trace, cpu));
    struct ctf_stream *stream = *result = trace->latest;
    if (!stream)
        return error_no_memory();
    bool is_due = stream->due && ts >= stream->due;
    if (UNLIKELY(is_due))
        stream->end = MAX(stream->end, stream->due);
    if (UNLIKELY(is_due || stream->packet.size >= PACKET_SIZE ||
                 stream->packet.size * trace->streams.count >= HELD_SIZE_MAX))
        TRY(write_packet(trace, stream));
    stream->end = MAX(stream->end, ts);
    if (UNLIKELY(!stream->packet.size))
        open_packet(stream);
    return NULL;
}

/* Readers take the difference between two packets' counts, over the time between their ends. */
struct error *ctf_trace_discard(struct ctf_trace *trace, int32_t cpu, uint64_t from, uint64_t until,
                                uint64_t count)
{
    struct ctf_stream *stream;
    TRY(ctf_trace_begin_event(trace, cpu, from, &stream));
    TRY(write_packet(trace, stream));
    open_packet(stream);
    stream->discarded += count;
    stream->due = MAX(until, from + 1);
    return NULL;
}

void ctf_trace_deinit(struct ctf_trace *trace)
{
    if (trace->request)
        close(trace->folder);
    MAP_FOR_EACH (entry, &trace->streams)
        buffer_deinit(&((struct ctf_stream *)entry->value)->packet);
    map_deinit_and_free(&trace->streams);
    buffer_deinit(&trace->metadata);
}
