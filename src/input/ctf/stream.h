/*
 * The events of one stream, which may go on through several files.
 *
 * A stream is a row of packets, each with a header that gives its size, its times and a running
 * count of discarded events. The reader keeps a window of the file in memory and stays one event
 * header ahead, so that streams can be merged by time before an event's fields are decoded. After
 * damage it drops the rest of the packet, and searches for the magic number of the next.
 */
#pragma once

#include "input/ctf/decode.h"
#include "input/ctf/schema.h"
#include "input/folder.h"

struct stream_file {
    const char *path; /* from the folder that was opened */
    uint64_t size;
    struct ctf_schema *schema;
    const struct folder_member *member;

    /* From its first packet. Files with the same identity, other than 0, are of one stream. */
    uint64_t identity, begin;
};

struct ctf_loss {
    uint64_t from, until;
    uint64_t events, packets; /* one of them is 0; both, if a count began before the trace */
    int32_t cpu;
    bool is_lead_in; /* of the packets before a stream's first, which no reader tells of */
};

/* What all the streams of an input share. */
struct stream_common {
    const struct input_folder *folder;
    const char *name; /* of the input */
    struct damage damage;
    bool has_gap; /* something was skipped since this was last cleared */
    uint64_t bytes_read;
    struct arena values;
    ARRAY(struct ctf_loss) losses; /* that are still to be told */
};

struct ctf_stream {
    struct stream_common *common;
    const struct stream_file *file, *files_end;

    /* The next event, whose header has been read; `next` is NULL after the last. */
    struct event_class *next;
    uint64_t ts;
    int32_t cpu;

    const struct stream_class *class;    /* of the open packet; or NULL */
    uint64_t packet_offset, packet_size; /* in bytes */
    uint64_t packet_end;                 /* in time; or 0 */
    uint64_t event_start;
    bool is_cut;
    struct ctf_bits bits;
    struct buffer window;
    uint64_t window_offset;
    ARRAY(uint64_t) slots;

    /* Of the packet before. */
    const struct stream_file *counted_file; /* NULL before the first */
    uint64_t sequence, discarded, counted_end;
};

/* Sets the file's identity and its time. */
struct error *stream_file_identify(struct stream_common *common, struct stream_file *file);

/* Moves to the next event: at first, and after each ctf_stream_decode. */
struct error *ctf_stream_advance(struct ctf_stream *stream);

/* Fills the event's row, which lasts until any stream moves; or skips a malformed event. */
struct error *ctf_stream_decode(struct ctf_stream *stream, struct value *row, bool *is_sound);

void ctf_stream_deinit(struct ctf_stream *stream);
