/*
 * The bytes that Streamline's annotation client sends, none of which are trusted.
 *
 * Each thread has a stream of its own. It opens with "ANNOTATE N\n", the thread's id and its
 * process's (4 bytes each) and a byte of flags. Then each message is a kind (1 byte), a size (4)
 * and that many bytes, in which numbers are signed LEB128 and times are of CLOCK_MONOTONIC_RAW.
 * Version 4 added the last three kinds, and version 5 widened a counter's value to 64 bits.
 */
#pragma once

#include "base/buffer.h"
#include "base/cursor.h"
#include "model/value.h"

#define MESSAGE_SIZE_MAX (32U << 20)
#define NO_COLOUR UINT32_MAX
#define NO_ID UINT32_MAX

enum message_kind {
    MESSAGE_TEXT = 1,
    MESSAGE_COLOURED_TEXT,
    MESSAGE_CHANNEL_NAME,
    MESSAGE_GROUP_NAME,
    MESSAGE_IMAGE,
    MESSAGE_MARKER,
    MESSAGE_COLOURED_MARKER,
    MESSAGE_COUNTER,
    MESSAGE_COUNTER_VALUE,
    MESSAGE_ACTIVITY,
    MESSAGE_TRACK,
    MESSAGE_JOB,
    MESSAGE_VIEW_NAME,
    MESSAGE_JOB_START,
    MESSAGE_JOB_DEPENDENCIES,
    MESSAGE_JOB_STOP,
};

/* Cuts a stream into messages. Zero is the start of one. */
struct message_framer {
    struct buffer partial; /* the start of what comes next */
    uint32_t to_skip;      /* of a message that is not kept */
    uint8_t version;       /* 0 until the handshake is whole */
    int32_t tid;           /* by the program's word, in its own PID namespace */
    int32_t pid;
};

struct message_taker {
    void *context;
    /* Asked once for each message. One that is turned down is skipped without being stored. */
    bool (*admit)(void *context, uint32_t size);
    void (*take)(void *context, uint8_t kind, const uint8_t *body, uint32_t size);
};

/* False if the stream is of no version that we know, or there is no memory. */
bool framer_feed(struct message_framer *framer, const uint8_t *data, size_t size,
                 const struct message_taker *taker);

/* The size of the message that has been admitted and is not yet whole, or 0. */
uint32_t framer_promised(const struct message_framer *framer);

/* What a kind lacks is zero. The texts and cursors point into the message's body. */
struct annotation_message {
    uint8_t kind;
    bool has_time; /* the others define something */
    uint64_t time;
    uint32_t id;     /* of the channel, group, counter, track or job */
    uint32_t within; /* a channel's group, the view of a track or job, or a counter's core */
    uint32_t track;  /* a job's, or a track's parent */
    uint32_t colour; /* 0xRRGGBB, or NO_COLOUR where the viewer is to choose */
    struct value text;
    int64_t value;   /* of a counter; an activity's number; a job's duration */
    uint32_t thread; /* that an activity is for */
    /* An image's bytes; or `count` dependencies, or activities with their colours. */
    struct cursor items;
    uint32_t count;
    uint32_t primary; /* dependency, or NO_ID */
    struct {
        const char *title, *name, *unit;
        uint32_t scale;
        bool is_delta, is_per_core;
    } counter;
};

/* False if it is malformed, or of an unknown kind. */
bool message_parse(uint8_t version, uint8_t kind, const uint8_t *body, size_t size,
                   struct annotation_message *message);

uint32_t message_take_colour(struct cursor *cursor);
