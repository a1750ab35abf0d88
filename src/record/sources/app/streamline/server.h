/*
 * Listens where gatord would. A client waits whenever its socket is full, so a thread does nothing
 * but empty the sockets, whatever the recorder is doing. Past a limit it drops messages, and
 * counts.
 */
#pragma once

#include "base/error.h"
#include "record/sources/app/streamline/protocol.h"

/* A connection: a thread's stream, or the one by which a process learns that we listen. */
struct annotation_peer {
    int32_t pid; /* by the kernel's word */
    bool is_stream;
    /* From the handshake, so set before the first message. */
    uint8_t version;
    int32_t own_tid, own_pid;
    void *owner; /* the recorder's */
};

enum parcel_kind {
    PARCEL_OPENED,
    PARCEL_MESSAGE,
    PARCEL_LOSS,
    PARCEL_FOREIGN, /* it began with no handshake that we know, and was closed */
    PARCEL_CLOSED,  /* the last; the peer is then the recorder's to free */
};

struct parcel {
    struct parcel *next;
    struct annotation_peer *peer;
    uint8_t kind;         /* enum parcel_kind */
    uint8_t message_kind; /* enum message_kind */
    uint32_t size;
    uint64_t count; /* of messages lost; for PARCEL_CLOSED, 1 if it was we who hung up */
    uint8_t body[];
};

struct annotation_server;

struct error *server_create(struct annotation_server **server);

/* Reads what has been sent, and closes every connection. */
void server_stop(struct annotation_server *server);

/* After server_stop, and once every parcel has been taken and released. */
void server_destroy(struct annotation_server *server);

/* What has come since the last call, in order, and how many connections there was no room for. */
struct parcel *server_take(struct annotation_server *server, uint64_t *turned_away);
void server_release(struct annotation_server *server, struct parcel *parcel);

/* The percentage of its memory that parcels hold. */
unsigned server_fullness(const struct annotation_server *server);

/* Until it is judged, little is kept for a peer. A stream that is refused is closed. */
void server_judge(struct annotation_peer *peer, bool is_welcome);
void server_free_peer(struct annotation_peer *peer);
