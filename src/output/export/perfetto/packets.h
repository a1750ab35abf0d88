/* The packets of a Perfetto trace, all of one sequence, and what they refer to by number. */
#pragma once

#include "model/event.h"
#include "output/export/ids.h"
#include "output/export/perfetto/numbers.h"
#include "output/export/protobuf.h"
#include "replay/stacks.h"

/*
 * Zero is the start. A function that returns an iid may append a packet, so none may be open. No
 * iid is ever reused, so one may be kept for later. Without memory, `out.failed` is set.
 */
struct perfetto_packets {
    struct buffer out;
    struct id_table interned;
    struct map members; /* the interned names of structures' members, by their fields */
    /* When the table is large it begins again, and its stacks and frames get later iids. */
    struct stack_table stacks;
    uint64_t earlier_stacks, earlier_frames;
    struct buffer text;
};

/* A packet with one message in it. */
struct open_packet {
    size_t outer, inner;
};

struct open_packet packet_open(struct perfetto_packets *packets, uint32_t field);
struct open_packet packet_open_at(struct perfetto_packets *packets, uint32_t field, uint64_t ts);

static inline void packet_close(struct perfetto_packets *packets, struct open_packet packet)
{
    proto_close(&packets->out, packet.inner);
    proto_close(&packets->out, packet.outer);
}

/* Opens a TrackEvent. */
struct open_packet packet_open_event(struct perfetto_packets *packets, enum track_event_type type,
                                     uint64_t ts, uint64_t track);

uint64_t packets_intern(struct perfetto_packets *packets, enum interned_table table,
                        const char *text, size_t size);

static inline uint64_t packets_intern_text(struct perfetto_packets *packets,
                                           enum interned_table table, const char *text)
{
    return packets_intern(packets, table, text, strlen(text));
}

/* An entry of a table, in a packet of its own. The caller adds the fields after the iid. */
struct interned_entry {
    struct open_packet packet;
    size_t start;
};

struct interned_entry interned_open(struct perfetto_packets *packets, enum interned_table table,
                                    uint64_t iid);
void interned_close(struct perfetto_packets *packets, struct interned_entry entry);

/* Each is 0 where there is none. */
uint64_t packets_intern_stack(struct perfetto_packets *packets, const struct stack *stack);
uint64_t packets_intern_location(struct perfetto_packets *packets, const struct event_type *type);

/* The iids of the names of a type's fields, for the caller to free. NULL without memory. */
uint64_t *packets_intern_fields(struct perfetto_packets *packets, const struct event_type *type);

/* Appends, as fields of a TrackEvent, the event's values and files. */
void packets_put_annotations(struct perfetto_packets *packets, struct buffer *out,
                             const struct event *event, const uint64_t *names);

void packets_deinit(struct perfetto_packets *packets);
