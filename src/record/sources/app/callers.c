#include "record/sources/app/callers.h"

#include <errno.h>
#include <sys/epoll.h>

/* Anyone may connect, so neither silent callers nor a flood of them may hold up the recording. */
#define WAITING_MAX 512
#define ACCEPTS_MAX 4096

struct error *callers_init(struct callers *callers)
{
    *callers = (struct callers){.events = epoll_create1(EPOLL_CLOEXEC)};
    return callers->events < 0 ? error_system(errno, "cannot create an epoll descriptor") : NULL;
}

void callers_deinit(struct callers *callers)
{
    for (size_t i = 0; i < callers->waiting.count; i++)
        close(callers->waiting.items[i].connection);
    close_scoped(&callers->events);
    free(callers->waiting.items);
    free(callers->listening.items);
}

static bool watch(struct callers *callers, int fd)
{
    return epoll_ctl(callers->events, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN}) == 0;
}

struct error *callers_listen(struct callers *callers, int socket, void *listener)
{
    if (socket < 0)
        return NULL;
    if (!watch(callers, socket))
        return error_system(errno, "cannot wait on a socket");
    return ARRAY_PUSH(&callers->listening, (struct incoming_call){socket, .listener = listener})
               ? NULL
               : error_no_memory();
}

void callers_forget(struct callers *callers, const void *listener)
{
    for (size_t i = callers->listening.count; i-- > 0;)
        if (callers->listening.items[i].listener == listener)
            callers->listening.items[i] = callers->listening.items[--callers->listening.count];
    for (size_t i = 0; i < callers->waiting.count; i++)
        if (callers->waiting.items[i].listener == listener)
            callers->waiting.items[i].listener = NULL;
}

void callers_refuse(struct callers *callers)
{
    for (size_t i = 0; i < callers->listening.count; i++)
        shutdown(callers->listening.items[i].connection, SHUT_RD);
}

/* Closes the connection and returns true, unless its message has yet to come. */
static bool answer(struct incoming_call *call, void (*handle)(void *, const struct incoming_call *),
                   void *context)
{
    ssize_t size = recv(call->connection, &call->hello, sizeof(call->hello), MSG_PEEK);
    /* The kernel looks for a message and then for the end, and both can come in between. */
    if (!size)
        size = recv(call->connection, &call->hello, sizeof(call->hello), MSG_PEEK);
    if (size < 0 && errno == EAGAIN)
        return false;
    if (size >= (ssize_t)offsetof(struct app_hello, key) && call->hello.magic == APP_MAGIC)
        handle(context, call);
    close(call->connection);
    return true;
}

static void keep_waiting(struct callers *callers, const struct incoming_call *call)
{
    if (callers->waiting.count == WAITING_MAX) {
        close(callers->waiting.items[0].connection);
        memmove(callers->waiting.items, callers->waiting.items + 1,
                --callers->waiting.count * sizeof(*call));
    }
    if (!watch(callers, call->connection) || !ARRAY_PUSH(&callers->waiting, *call))
        close(call->connection);
}

bool callers_poll(struct callers *callers,
                  void (*handle)(void *context, const struct incoming_call *call), void *context)
{
    struct epoll_event ready;
    if (epoll_wait(callers->events, &ready, 1, 0) <= 0)
        return false;
    bool has_more = false;
    size_t kept = 0;
    for (size_t i = 0; i < callers->waiting.count; i++)
        if (!answer(&callers->waiting.items[i], handle, context))
            callers->waiting.items[kept++] = callers->waiting.items[i];
    callers->waiting.count = kept;

    for (size_t i = 0; i < callers->listening.count; i++) {
        for (size_t accepted = 0; accepted < ACCEPTS_MAX; accepted++) {
            struct incoming_call call = callers->listening.items[i];
            call.connection = accept4(call.connection, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
            if (call.connection < 0)
                break;
            struct ucred peer = {0};
            getsockopt(call.connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
            call.pid = peer.pid;
            if (!answer(&call, handle, context))
                keep_waiting(callers, &call);
            has_more |= accepted + 1 == ACCEPTS_MAX;
        }
    }
    return has_more;
}

int call_take_descriptor(const struct incoming_call *call)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {0};
    /* The length has no padding, which would leave room for a second descriptor. */
    struct msghdr message = {.msg_control = &control, .msg_controllen = CMSG_LEN(sizeof(int))};
    int fd = -1;
    if (recvmsg(call->connection, &message, MSG_CMSG_CLOEXEC) >= 0 && message.msg_controllen &&
        control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
    return fd;
}
