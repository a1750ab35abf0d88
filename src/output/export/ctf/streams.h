/* The files of one CTF trace: its metadata, and a stream of packets for each CPU. */
#pragma once

#include "base/map.h"
#include "output/export/ctf/metadata.h"

struct ctf_stream {
    struct buffer packet; /* empty, or room for the header and then events */
    uint64_t begin, end;
    uint64_t sequence, discarded;
    uint64_t due; /* when a packet that counts a loss should end, or 0 */
    ino_t inode;  /* of its file, or 0 */
    int32_t cpu;
};

/* Zero is safe to deinit. */
struct ctf_trace {
    const struct export_request *request; /* NULL until it is created */
    int folder;
    uint8_t uuid[UUID_SIZE];
    struct buffer metadata; /* what is yet to be appended to that file */
    ino_t metadata_inode;
    /* Each stream class numbers its own, since babeltrace 2.0 aborts on a gap in them. */
    uint32_t class_counts[STREAM_CLASS_COUNT];
    struct map streams;
    struct ctf_stream *latest;
};

struct error *ctf_trace_create(struct ctf_trace *trace, const struct export_request *request,
                               enum ctf_domain domain, const uint8_t *clock_uuid);

/* The caller appends one event to the stream's packet, with its `end` as the time. */
struct error *ctf_trace_begin_event(struct ctf_trace *trace, int32_t cpu, uint64_t ts,
                                    struct ctf_stream **result);

/* Has readers report that many events as discarded between the two times. */
struct error *ctf_trace_discard(struct ctf_trace *trace, int32_t cpu, uint64_t from, uint64_t until,
                                uint64_t count);

struct error *ctf_trace_write_metadata(struct ctf_trace *trace);

/* Writes all that is held. */
struct error *ctf_trace_flush(struct ctf_trace *trace);

void ctf_trace_deinit(struct ctf_trace *trace);
