#include "output/export/perfetto/packets.h"

#include "model/fields.h"

enum {
    SEQUENCE_ID = 1,
};

static size_t open_outer(struct perfetto_packets *packets)
{
    size_t outer = proto_open(&packets->out, TRACE_PACKET);
    proto_unsigned(&packets->out, PACKET_SEQUENCE_ID, SEQUENCE_ID);
    return outer;
}

struct open_packet packet_open(struct perfetto_packets *packets, uint32_t field)
{
    size_t outer = open_outer(packets);
    if (field == PACKET_DEFAULTS) {
        proto_unsigned(&packets->out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
        proto_unsigned(&packets->out, PACKET_FIRST_ON_SEQUENCE, true);
    }
    return (struct open_packet){outer, proto_open(&packets->out, field)};
}

struct open_packet packet_open_at(struct perfetto_packets *packets, uint32_t field, uint64_t ts)
{
    size_t outer = open_outer(packets);
    proto_unsigned(&packets->out, PACKET_TIMESTAMP, ts);
    proto_unsigned(&packets->out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
    return (struct open_packet){outer, proto_open(&packets->out, field)};
}

struct open_packet packet_open_event(struct perfetto_packets *packets, enum track_event_type type,
                                     uint64_t ts, uint64_t track)
{
    struct open_packet packet = packet_open_at(packets, PACKET_TRACK_EVENT, ts);
    proto_unsigned(&packets->out, EVENT_TYPE, type);
    proto_unsigned(&packets->out, EVENT_TRACK, track);
    return packet;
}

struct interned_entry interned_open(struct perfetto_packets *packets, enum interned_table table,
                                    uint64_t iid)
{
    struct open_packet packet = packet_open(packets, PACKET_INTERNED_DATA);
    size_t start = proto_open(&packets->out, table);
    proto_unsigned(&packets->out, ENTRY_IID, iid);
    return (struct interned_entry){packet, start};
}

void interned_close(struct perfetto_packets *packets, struct interned_entry entry)
{
    proto_close(&packets->out, entry.start);
    packet_close(packets, entry.packet);
}

uint64_t packets_intern(struct perfetto_packets *packets, enum interned_table table,
                        const char *text, size_t size)
{
    uint64_t iid;
    if (!ids_add(&packets->interned, XXH3_64bits_withSeed(text, size, table), &iid))
        return iid;
    struct interned_entry entry = interned_open(packets, table, iid);
    if (table == INTERNED_BUILD_IDS)
        proto_bytes(&packets->out, ENTRY_TEXT, text, size);
    else
        proto_string(&packets->out, ENTRY_TEXT, text, size);
    interned_close(packets, entry);
    return iid;
}

uint64_t packets_intern_location(struct perfetto_packets *packets, const struct event_type *type)
{
    const char *file = type_attribute(type, "file");
    const char *line = type_attribute(type, "line");
    uint64_t iid = 0;
    if (!file || !line ||
        !ids_add(&packets->interned, hash_text(file, hash_text(line, INTERNED_SOURCE_LOCATIONS)),
                 &iid))
        return iid;
    struct interned_entry entry = interned_open(packets, INTERNED_SOURCE_LOCATIONS, iid);
    proto_text(&packets->out, LOCATION_FILE, file);
    proto_unsigned(&packets->out, LOCATION_LINE, (uint32_t)strtoul(line, NULL, 10));
    interned_close(packets, entry);
    return iid;
}

void packets_deinit(struct perfetto_packets *packets)
{
    buffer_deinit(&packets->out);
    buffer_deinit(&packets->text);
    ids_deinit(&packets->interned);
    map_deinit_and_free(&packets->members);
    stack_table_deinit(&packets->stacks);
}
