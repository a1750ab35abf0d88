/* All that is needed to decode the streams of one trace, made from its metadata file. */
#pragma once

#include "base/map.h"
#include "input/ctf/layout.h"
#include "store/catalog.h"
#include "store/damage.h"

/* The numbers in a packet's header and context that mean something to a reader. */
enum packet_part {
    PACKET_MAGIC = CTF_ROLE_MAGIC,
    PACKET_STREAM_ID = CTF_ROLE_STREAM_ID,
    PACKET_INSTANCE = CTF_ROLE_INSTANCE,
    PACKET_BEGIN = CTF_ROLE_TIME, /* the first that is in the context */
    PACKET_END = CTF_ROLE_END_TIME,
    PACKET_CONTENT_SIZE = CTF_ROLE_CONTENT_SIZE,
    PACKET_SIZE = CTF_ROLE_PACKET_SIZE,
    PACKET_SEQUENCE = CTF_ROLE_SEQUENCE,
    PACKET_DISCARDED = CTF_ROLE_DISCARDED,
    PACKET_CPU,
    PACKET_PART_COUNT,
};

/* Fields and contexts that have a place of their own in an event. */
enum event_part {
    PART_PID,
    PART_TID,
    PART_COMM,
    PART_CPU,
    PART_IP,
    PART_CHAIN,
    EVENT_PART_COUNT,
};

/*
 * An event is decoded into one row of values: its fields, then one for the field `context`, then
 * the stream's context and its own.
 */
struct event_class {
    struct known_type known;
    const struct ctf_node *stream_context, *context, *fields;
    uint32_t value_count;
    int parts[EVENT_PART_COUNT]; /* indexes in the row, or -1 */
    uint32_t other_count;
    const uint32_t *others; /* the same, of the contexts that make up the field `context` */
};

struct stream_class {
    struct ctf_node *scopes[SCOPE_EVENT_CONTEXT];
    const struct ctf_node *parts[PACKET_PART_COUNT]; /* NULL where it has none */
    uint32_t slot_count;
    uint64_t frequency;
    int64_t offset;    /* of its clock, in nanoseconds */
    struct map events; /* of struct event_class, by id */
};

struct ctf_schema {
    struct ctf_metadata metadata;
    uint64_t hash; /* of its text */
    struct ctf_node *packet_header;
    const struct ctf_node *parts[PACKET_BEGIN];
    uint32_t slot_count, value_count; /* the most that any stream, and any event, needs */
    struct map streams;               /* of struct stream_class, by id */
    ARRAY(struct event_class *) events;
    struct task process; /* of a trace that holds one process; the pid is -1 otherwise */
};

/* Keeps what precedes a fault, and notes that. Fails if what it describes is not supported. */
struct error *ctf_schema_create(struct buffer *text, const char *path, struct damage *damage,
                                struct ctf_schema **result);
void ctf_schema_destroy(struct ctf_schema *schema);

/* Replaces the contents of a metadata file, which may be in packets, with its text. */
struct error *ctf_schema_unpack_text(struct buffer *contents, const char *path,
                                     struct damage *damage);

/* Nanoseconds since 1970; TIME_NEVER for a time before then, or too late for 63 bits. */
uint64_t stream_class_time(const struct stream_class *class, uint64_t cycles);
