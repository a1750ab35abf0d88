/*
 * The requests that overlap a timeline's windows, and how they belong together.
 *
 * No header links one request to another, so the links are inferred. A request that was made is
 * the one that was served on the other end of its connection at that time. Which served request
 * it was made for is told by time and by order: see request_owner.
 */
#pragma once

#include "analysis/why/times.h"
#include "base/buffer.h"
#include "model/descriptor.h"
#include "model/request.h"

struct timeline_thread;

struct timeline_request {
    struct time_span time;
    uint64_t queued;
    const char *name;
    const struct descriptor *connection;
    struct timeline_thread *first, *last; /* that moved its first and last byte; never NULL */
    uint8_t protocol;                     /* enum request_protocol */
    bool is_made, has_name, has_queued, is_idle;
    bool is_alone; /* it was served by one thread, which served no other client meanwhile */

    bool has_owner; /* the next two are worked out */
    uint8_t ownership;
    struct timeline_request *owner;
    uint32_t outlasting; /* the nearest before it in its list that ends later, plus 1; or 0 */
};

/* When the server began to read it. */
static inline uint64_t request_read_at(const struct timeline_request *served)
{
    return served->time.start + served->queued;
}

/* When the whole reply was there to be read. */
static inline uint64_t request_ready_at(const struct timeline_request *made)
{
    return made->time.end - made->queued;
}

/* A moment at which a thread did something for a request. */
struct dealing {
    struct time_span time;
    struct timeline_request *request;
    enum dealing_kind {
        DEALING_READS,      /* the request that it serves */
        DEALING_ASKS,       /* another server */
        DEALING_GETS_REPLY, /* from that */
        DEALING_REPLIES,
    } kind;
};

typedef ARRAY(struct timeline_request) request_list; /* by their starts */

struct retransmission {
    struct time_span time;
    const struct descriptor *connection;
};

/* Zero is empty. */
struct request_table {
    request_list served, made;
    ARRAY(struct retransmission) retransmissions;
};

void request_table_deinit(struct request_table *table);

/* Goes through those that overlap a time, from the one that began last. */
#define FOR_EACH_REQUEST(request, list, from, to)                                                  \
    for (struct timeline_request * (request) = request_before(list, NULL, from, to); (request);    \
         (request) = request_before(list, request, from, to))

struct timeline_request *request_before(const request_list *list,
                                        const struct timeline_request *later, uint64_t from,
                                        uint64_t to);

/* Whether both describe the same end of one connection. */
bool is_same_connection(const struct descriptor *a, const struct descriptor *b);

/* How often either end of the connection sent something again within that time. */
uint32_t count_retransmissions(const struct request_table *table,
                               const struct descriptor *connection, uint64_t from, uint64_t to);

/* Whether the thread served a client other than this request's, which may be NULL, in that time. */
bool thread_serves_others(const struct timeline_thread *thread,
                          const struct timeline_request *request, uint64_t from, uint64_t to);

/* The rest is in matching.c. */

/* The same request as its server saw it, or NULL. */
struct timeline_request *request_counterpart(const struct request_table *table,
                                             const struct timeline_request *made);

enum ownership {
    OWNED_BY_OTHER,
    OWNED_SURELY,
    OWNED_LIKELY,
    OWNED_PERHAPS, /* it fits another served request just as well */
};

/* Whether a process made the one request for the sake of the other. */
enum ownership request_ownership(const struct request_table *table, struct timeline_request *made,
                                 const struct timeline_request *served);

/* The served request that both the dealing before that time and the one after it are for, or NULL.
 */
const struct timeline_request *request_enclosing(const struct request_table *table,
                                                 const struct timeline_thread *thread,
                                                 uint64_t from, uint64_t to);

/*
 * The served request that a thread worked for between two of its dealings, or NULL if that is not
 * known. Where it is either of two and one is `favourite`, it is that.
 */
const struct timeline_request *request_worked_for(const struct request_table *table,
                                                  const struct timeline_thread *thread,
                                                  uint64_t from, uint64_t to,
                                                  const struct timeline_request *favourite);
