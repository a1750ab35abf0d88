/* One end of a connection, for the files of this folder. */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "record/protocols/names.h"
#include "record/sources/common/file_names.h"
#include "record/sources/common/light.h"
#include "record/sources/requests/exchange_records.h"
#include "record/sources/requests/transfers.h"

/* In place of a thread's id, where only a socket's positions show that it is sending. */
#define SOME_SENDER UINT32_MAX
#define SOCKET_NAME_SIZE (2 * UNIX_NAME_MAX + 8)

/* What plain_text.c knows of a connection's encrypted side. */
struct encrypted_side {
    uint64_t stream; /* the key of the TLS stream whose plain text stands in for it, or 0 */
    uint64_t arrived, read_at;
    bool is_fresh; /* no plain text has come of the bytes that `arrived` is of */
    bool looks_encrypted;
    bool was_sending;
    uint8_t blind_turns; /* changes of direction since the last plain text */
};

struct connection {
    struct connection_table *table;
    uint64_t key;
    uint64_t inode;
    struct conversation *conversation; /* NULL before the first transfer */
    struct connection_facts facts;
    bool is_over; /* nothing more on it is a request */
    bool is_described;
    bool has_positions;
    bool is_ticking;
    bool has_unanswered;
    bool may_close_unseen;                 /* the descriptor of its latest use may be gone */
    uint8_t protocol;                      /* enum request_protocol: that of its last request */
    uint32_t send_position, read_position; /* if every transfer has been seen */
    uint64_t used_at;
    uint64_t closed_at;             /* by a descriptor that may not have been its last, or 0 */
    int32_t pid, tid, fd;           /* of the latest use */
    int32_t former_pid, former_tid; /* of the latest use by another process */
    uint32_t sender;                /* the thread that is in a call that sends, or 0 */
    uint64_t send_began;
    uint64_t unread_since, unread_size; /* known only as the recording ends */
    STAILQ_HEAD(, waiting_transfer) waiting;
    TAILQ_ENTRY(connection) by_use;
    LIST_ENTRY(connection) ticking;
    LIST_ENTRY(connection) of_process;
    struct encrypted_side encrypted;
    struct descriptor descriptor;
    uint32_t name_length;
    uint32_t peer_offset; /* in the name, or 0 */
    char name[SOCKET_NAME_SIZE];
};

LIST_HEAD(connection_list, connection);

/* The first line of the latest exchange that was named. */
struct known_line {
    size_t size;
    uint8_t line[EXCHANGE_LINE_MOST];
    char name[REQUEST_NAME_SIZE];
};

struct connection_table {
    struct session *session;
    struct light *light; /* or NULL */
    struct request_listener listener;
    struct map by_key;
    struct map by_process; /* the pid of their latest use, to a struct connection_list */
    TAILQ_HEAD(, connection) by_use;
    struct connection_list ticking;
    uint64_t now;
    int32_t cpu;
    uint64_t lost_until;  /* the end of the latest loss of records */
    bool has_untold_loss; /* which matters once there has been a connection */
    bool has_had_connection;
    bool is_forgetting;
    size_t put_aside; /* bytes */
    bool reads_plain_text;
    struct map by_stream;   /* see plain_text.c */
    struct map tls_threads; /* likewise */
    struct map bypassers;   /* the set of the pids that are known to make transfers unseen */
    struct known_line known_line;
    struct transfer_room room;
    struct file_names names;
};

/* A transfer with its own copy of its bytes. */
struct waiting_transfer {
    STAILQ_ENTRY(waiting_transfer) link;
    struct transfer transfer;
    uint8_t bytes[];
};

/* connection.c. Wherever a transfer is received, one of size 0 says that the peer has closed. */
void connection_describe(struct connection *connection, const struct piece_header *piece);
/* Works out what a light recording has no records of: that it is new, or that a send has begun. */
void connection_infer(struct connection *connection, const struct socket_record *record,
                      const struct origin_piece *origin);
/* Sees from a record whether anything went unseen before it. */
void connection_check_for_gap(struct connection *connection, const struct socket_record *record);
void connection_mark_gap(struct connection *connection);
void connection_receive(struct connection *connection, const struct transfer *transfer);
void connection_feed(struct connection *connection, const struct transfer *transfer);
void connection_end_send(struct connection *connection);
/* Its descriptor was closed, but a copy may live on. */
void connection_doubt(struct connection *connection);
void connection_tick(struct connection *connection);
/* Drops the conversation so far, without a word of what is open in it. */
void connection_start_afresh(struct connection *connection);
void connection_end(struct connection *connection, enum conversation_ending ending);
/* NULL without room. All such copies together are bounded. */
struct waiting_transfer *waiting_transfer_create(struct connection_table *table,
                                                 const struct transfer *transfer);
void waiting_transfer_destroy(struct connection_table *table, struct waiting_transfer *waiting);

/* Unless a record shows its positions, any loss since a connection's last use may have hit it. */
static inline bool connection_may_have_lost_records(const struct connection *connection)
{
    return connection->used_at <= connection->table->lost_until;
}

/* connections.c. The first is for a transfer that has its own bytes and times. */
void connections_take_transfer(struct connection_table *table, const struct socket_record *record,
                               const struct transfer *transfer);
void connection_note_use(struct connection *connection, const struct record_header *header,
                         int32_t fd);

/* events.c. The context is the connection. */
void emit_request(void *context, const struct found_request *request);
void emit_unread_request(struct connection *connection);
void emit_retransmission(const struct connection *connection);

/* plain_text.c. True if plain text stands in for the transfer, which is then not to be fed. */
bool plain_text_replaces(struct connection *connection, const struct transfer *transfer);
void plain_text_forget_connection(struct connection *connection);
void plain_text_forget_thread(struct connection_table *table, int32_t tid);
void plain_text_deinit(struct connection_table *table);
