#include "record/protocols/open_requests.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

/* A connection keeps this many for reuse once a longer pipeline has drained. */
#define KEPT_REQUESTS 256

bool listener_reserve(struct request_listener *listener, size_t size)
{
    if (listener->memory + size > LISTENER_MEMORY_LIMIT >> listener->thrift)
        return false;
    listener->memory += size;
    return true;
}

static struct open_request *allocate(struct open_requests *requests)
{
    size_t size = sizeof(struct open_request);
    if (requests->allocated == OPEN_REQUEST_LIMIT || !listener_reserve(requests->listener, size))
        return NULL;
    struct open_request *request = malloc(size);
    if (request)
        requests->allocated++;
    else
        requests->listener->memory -= size;
    return request;
}

static void release(struct open_requests *requests, struct open_request *request)
{
    requests->allocated--;
    requests->listener->memory -= sizeof *request;
    free(request);
}

struct open_request *open_requests_add(struct open_requests *requests)
{
    struct open_request *request = requests->spare;
    if (request)
        requests->spare = request->next;
    else if (!(request = allocate(requests)))
        return NULL;
    memset(request, 0, offsetof(struct open_request, name) + 1);
    request->previous = requests->newest;
    *(requests->newest ? &requests->newest->next : &requests->oldest) = request;
    requests->newest = request;
    requests->count++;
    return request;
}

void open_requests_unlink(struct open_requests *requests, struct open_request *request)
{
    *(request->previous ? &request->previous->next : &requests->oldest) = request->next;
    *(request->next ? &request->next->previous : &requests->newest) = request->previous;
    request->next = NULL;
    requests->count--;
}

void open_requests_recycle(struct open_requests *requests, struct open_request *request)
{
    if (requests->allocated > KEPT_REQUESTS) {
        release(requests, request);
        return;
    }
    request->next = requests->spare;
    requests->spare = request;
}

void open_requests_deinit(struct open_requests *requests)
{
    while (requests->spare) {
        struct open_request *request = requests->spare;
        requests->spare = request->next;
        release(requests, request);
    }
}

void request_set_name(struct open_request *request, const char *name)
{
    memcpy(request->name, name, strlen(name) + 1);
}

void request_set_status(struct open_request *request, const void *text, size_t size, bool failed)
{
    size = MIN(size, sizeof request->status - 1);
    memcpy(request->status, text, size);
    request->status[size] = '\0';
    request->found.has_failed = failed;
}

static void note_queueing(struct found_request *request, const struct transfer *received)
{
    request->is_queued_known = received->arrived != 0;
    request->queued =
        received->arrived ? received->ended - MIN(received->arrived, received->ended) : 0;
}

void found_request_begin(struct found_request *request, const struct transfer *transfer)
{
    request->first_tid = request->last_tid = transfer->tid;
    if (transfer->is_sent) {
        request->role = REQUEST_MADE;
        request->start = transfer->began;
    } else {
        /* Never from when the read began: it may have waited for as long as the client was idle. */
        request->role = REQUEST_SERVED;
        note_queueing(request, transfer);
        request->start = transfer->ended - request->queued;
    }
}

void found_request_extend(struct found_request *request, const struct transfer *transfer)
{
    request->end = MAX(transfer->ended, request->start);
    request->last_tid = transfer->tid;
    if (!transfer->is_sent)
        note_queueing(request, transfer);
}
