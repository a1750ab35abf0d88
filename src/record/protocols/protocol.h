/*
 * What a protocol's file gives to a conversation, and what it may use.
 *
 * A protocol reads each direction as a series of units: a line, a packet, a frame. It is shown the
 * captured bytes from the start of the next unit, and says how long that unit is and to which
 * request it belongs. The conversation does the rest: it joins bytes that were split across
 * transfers, steps over bodies whether or not they were captured, and keeps the times.
 */
#pragma once

#include <string.h>

#include "base/macros.h"
#include "record/protocols/open_requests.h"

enum wire_side {
    FROM_CLIENT,
    FROM_SERVER,
};

struct wire_view {
    const uint8_t *bytes;
    size_t size;
    /* No more will be shown: what follows was not captured, or is too much to hold. */
    bool is_cut;
    bool begins_transfer;
    uint64_t hidden;        /* how many bytes after these were not captured */
    uint64_t transfer_left; /* from the first of these to the end of the transfer */
};

enum unit_kind {
    UNIT_INCOMPLETE, /* show it again with more bytes. If the view is cut, the side is adrift. */
    UNIT_PART,
    UNIT_LAST, /* the end of its owner's reply */
    UNIT_INVALID,
};

struct wire_unit {
    enum unit_kind kind;
    uint64_t size;              /* above 0. It may reach beyond the view. */
    struct open_request *owner; /* or NULL */
};

enum recognition {
    NOT_RECOGNISED,
    NEEDS_MORE_BYTES,
    RECOGNISED_REQUEST,
    RECOGNISED_GREETING,   /* of a server that speaks first */
    RECOGNISED_EITHER_END, /* beyond doubt, but both ends say such things */
};

enum reply_ending {
    REPLY_GOES_ON,
    REPLY_MAY_HAVE_ENDED,
    REPLY_HAS_ENDED,
};

/* A conversation, as its protocol sees it. */
struct dialogue {
    struct open_requests requests;
    void *state; /* the protocol's own, zeroed at first */
    /* It is certainly this protocol. A valid reply to a request sets this too. */
    bool is_confirmed;
    /* Set by a protocol: what the connection turns into after the unit that it returns. */
    const struct protocol *sequel;
};

struct protocol {
    enum request_protocol id;
    size_t state_size;
    /* Replies name their requests. Such a protocol finds its own way back after hidden bytes. */
    bool is_multiplexed;
    /* Could a request begin here? For a new connection, and for one that is adrift. */
    enum recognition (*recognise)(struct wire_view view);
    struct wire_unit (*read[2])(struct dialogue *dialogue, struct wire_view view); /* by side */
    /*
     * Where the units of this side begin is no longer known. Prepares for a new message, and
     * returns the request, if any, that the bytes until then belong to.
     */
    struct open_request *(*go_adrift)(struct dialogue *dialogue, enum wire_side side);
    /* Judges a reply that is adrift by its last bytes so far, of which there may be none. */
    enum reply_ending (*judge_ending)(struct dialogue *dialogue, struct wire_view last);
    void (*deinit)(struct dialogue *dialogue); /* optional */
};

extern const struct protocol http_protocol, http2_protocol, mysql_protocol, postgres_protocol,
    redis_protocol;
bool http_is_between_messages(const struct dialogue *dialogue);
/* Two sequels that are no protocols: nothing but a stream follows, or anything may (often TLS). */
extern const struct protocol no_more_requests, unknown_protocol;

/*
 * Opens a request whose first byte is the first of the view. Past the limits it returns a stand-in,
 * and the conversation then counts a miss.
 */
struct open_request *dialogue_open(struct dialogue *dialogue);

/* The request that the reply which begins here answers. If there is none, counts a miss. */
struct open_request *dialogue_answered(struct dialogue *dialogue);

/* Ends a request at the current transfer, for one that has no last unit of its own. */
void dialogue_close(struct dialogue *dialogue, struct open_request *request, bool is_answered);

/* Forgets a request, and counts a miss. */
void dialogue_miss(struct dialogue *dialogue, struct open_request *request);

/* Stops following the client's units, until a transfer begins with a request. */
void dialogue_await_request(struct dialogue *dialogue);

#define INCOMPLETE_UNIT ((struct wire_unit){UNIT_INCOMPLETE})
#define INVALID_UNIT ((struct wire_unit){UNIT_INVALID})

static inline struct wire_unit wire_unit(uint64_t size, struct open_request *owner, bool is_last)
{
    return (struct wire_unit){is_last ? UNIT_LAST : UNIT_PART, size, owner};
}

/* The part of the view from `offset`, of at most `size` bytes. It is cut if it has fewer. */
static inline struct wire_view view_part(struct wire_view view, size_t offset, uint64_t size)
{
    offset = MIN(offset, view.size);
    size_t left = view.size - offset;
    return (struct wire_view){view.bytes + offset, MIN(left, size), left < size};
}

/* Whether to wait for more bytes, in order to see the first `size`. */
static inline bool view_awaits(struct wire_view view, uint64_t size)
{
    return view.size < size && !view.is_cut;
}

static inline bool view_starts_with(struct wire_view view, const char *text)
{
    return view.size >= strlen(text) && memcmp(view.bytes, text, strlen(text)) == 0;
}

/* The view starts with the text, or might with more bytes. */
static inline bool view_may_start_with(struct wire_view view, const char *text)
{
    return memcmp(view.bytes, text, MIN(view.size, strlen(text))) == 0;
}

static inline bool view_ends_with(struct wire_view view, const char *text)
{
    size_t size = strlen(text);
    return view.size >= size && memcmp(view.bytes + view.size - size, text, size) == 0;
}

static inline uint32_t big_endian(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}
