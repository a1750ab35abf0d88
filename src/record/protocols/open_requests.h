/* The requests of one connection that await their replies, and the memory that they may take. */
#pragma once

#include "record/protocols/conversation.h"
#include "record/protocols/names.h"

#define OPEN_REQUEST_LIMIT 4096 /* on one connection */
/* For the open requests and prepared statements of all connections. */
#define LISTENER_MEMORY_LIMIT (64u << 20)

struct open_request {
    struct open_request *next, *previous;
    struct found_request found;
    bool is_silent;         /* it takes its turn, but is no request: a log-in, say */
    bool is_unsure;         /* earlier requests that we did not see may take its reply */
    bool is_ended_by_close; /* its reply lasts until the server closes */
    bool may_have_ended_unseen;
    uint32_t kind; /* this and the next are the protocol's own */
    uint64_t detail;
    char status[24];
    char name[REQUEST_NAME_SIZE];
};

struct open_requests {
    struct request_listener *listener;
    struct open_request *oldest, *newest;
    struct open_request *spare;
    uint32_t count, allocated;
};

/* Counts `size` more bytes against the limit for all connections, if they fit. */
bool listener_reserve(struct request_listener *listener, size_t size);

/* Appends an empty request, or returns NULL at a limit. */
struct open_request *open_requests_add(struct open_requests *requests);
void open_requests_unlink(struct open_requests *requests, struct open_request *request);
/* Takes back a request that has been unlinked. */
void open_requests_recycle(struct open_requests *requests, struct open_request *request);
/* All must have been recycled. */
void open_requests_deinit(struct open_requests *requests);

/* For a fixed word, not for captured text. */
void request_set_name(struct open_request *request, const char *name);
void request_set_status(struct open_request *request, const void *text, size_t size, bool failed);
#define REQUEST_SET_OK(request) request_set_status(request, "OK", 2, false)

/* Takes the times and the thread from the transfer that has the request's first byte. */
void found_request_begin(struct found_request *request, const struct transfer *transfer);
/* The same, from each transfer of its reply. */
void found_request_extend(struct found_request *request, const struct transfer *transfer);
