#include "record/sources/app/streamline/server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/thread.h"
#include "model/app_wire.h"

#define BUDGET (UINT64_C(256) << 20)
/* For each message: its parcel, the allocator's share, and its place in the recorder's queue. */
#define OVERHEAD 112U
#define CONNECTIONS_MAX 8192U
#define STRANGERS_MAX 256U
#define BACKLOG 65535
#define READ_SIZE (256U << 10)
#define WAIT_MILLISECONDS 50

static const char *const socket_names[] = {"streamline-annotate", "streamline-annotate-parent"};

enum verdict {
    UNJUDGED,
    WELCOME,
    REFUSED
};

struct annotation_connection {
    struct annotation_peer peer;
    struct annotation_server *server;
    _Atomic int verdict;
    bool was_told;
    int fd;
    struct message_framer framer;
    uint64_t lost;
    struct parcel *farewell; /* made at the start, so that closing cannot fail */
};

struct annotation_server {
    int listeners[COUNT_OF(socket_names)];
    int events, stop, spare;
    pthread_t thread;
    bool is_running;
    struct map connections; /* by descriptor */
    size_t strangers;
    uint64_t budget;
    _Atomic uint64_t held, turned_away;
    _Atomic(struct parcel *) newest;
    uint8_t input[READ_SIZE];
};

static void post(struct annotation_server *server, struct parcel *parcel)
{
    parcel->next = server->newest;
    while (!atomic_compare_exchange_weak(&server->newest, &parcel->next, parcel))
        continue;
}

static struct parcel *make_parcel(struct annotation_connection *connection, uint8_t kind,
                                  uint32_t size)
{
    struct parcel *parcel = malloc(sizeof(*parcel) + size);
    if (parcel)
        *parcel = (struct parcel){.peer = &connection->peer, .kind = kind, .size = size};
    return parcel;
}

static void post_loss(struct annotation_connection *connection)
{
    struct parcel *parcel = connection->lost ? make_parcel(connection, PARCEL_LOSS, 0) : NULL;
    if (!parcel)
        return;
    parcel->count = connection->lost;
    connection->lost = 0;
    post(connection->server, parcel);
}

static bool admit(void *context, uint32_t size)
{
    struct annotation_connection *connection = context;
    struct annotation_server *server = connection->server;
    if (!connection->peer.version) {
        connection->peer.version = connection->framer.version;
        connection->peer.own_tid = connection->framer.tid;
        connection->peer.own_pid = connection->framer.pid;
    }
    uint64_t limit = connection->verdict == WELCOME ? server->budget : server->budget / 4;
    if (size > MESSAGE_SIZE_MAX || server->held + size + OVERHEAD > limit) {
        connection->lost++;
        return false;
    }
    server->held += size;
    return true;
}

static void take(void *context, uint8_t kind, const uint8_t *body, uint32_t size)
{
    struct annotation_connection *connection = context;
    struct parcel *parcel = make_parcel(connection, PARCEL_MESSAGE, size);
    if (!parcel) {
        connection->server->held -= size;
        connection->lost++;
        return;
    }
    post_loss(connection);
    connection->server->held += OVERHEAD;
    parcel->message_kind = kind;
    memcpy(parcel->body, body, size);
    post(connection->server, parcel);
}

static bool is_stranger(const struct annotation_connection *connection)
{
    return connection->was_told && connection->verdict == REFUSED;
}

static void hang_up(struct annotation_connection *connection, bool is_cut_off)
{
    struct annotation_server *server = connection->server;
    server->held -= framer_promised(&connection->framer);
    server->strangers -= is_stranger(connection);
    connection->lost += connection->framer.version && connection->framer.partial.size;
    post_loss(connection);
    buffer_deinit(&connection->framer.partial);
    map_remove(&server->connections, (uint64_t)connection->fd);
    /* The command, before its exec, may have a copy that would keep it in the set. */
    epoll_ctl(server->events, EPOLL_CTL_DEL, connection->fd, NULL);
    close(connection->fd);
    connection->farewell->count = is_cut_off;
    post(server, connection->farewell);
}

/* Returns how many bytes came: 0 if there are none just now, and -1 once it has been closed. */
static ssize_t read_from(struct annotation_connection *connection)
{
    struct annotation_server *server = connection->server;
    ssize_t size = read(connection->fd, server->input, sizeof(server->input));
    if (size < 0 && errno == EAGAIN)
        return 0;
    if (size > 0 && connection->peer.is_stream && connection->verdict != REFUSED) {
        if (framer_feed(&connection->framer, server->input, (size_t)size,
                        &(struct message_taker){connection, admit, take}))
            return size;
        struct parcel *parcel =
            connection->framer.version ? NULL : make_parcel(connection, PARCEL_FOREIGN, 0);
        if (parcel)
            post(server, parcel);
    }
    hang_up(connection, size > 0 && connection->framer.version);
    return -1;
}

static bool watch(struct annotation_server *server, int fd)
{
    return epoll_ctl(server->events, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){EPOLLIN, {.fd = fd}}) == 0;
}

static bool add_connection(struct annotation_server *server, int fd, bool is_stream)
{
    struct ucred peer;
    AUTO_FREE struct annotation_connection *connection = calloc(1, sizeof(*connection));
    if (!connection || server->connections.count >= CONNECTIONS_MAX ||
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) != 0)
        return false;
    AUTO_FREE struct parcel *greeting = make_parcel(connection, PARCEL_OPENED, 0);
    AUTO_FREE struct parcel *farewell = make_parcel(connection, PARCEL_CLOSED, 0);
    if (!greeting || !farewell || !watch(server, fd) ||
        !map_put(&server->connections, (uint64_t)fd, connection))
        return false;
    connection->peer = (struct annotation_peer){peer.pid, is_stream};
    connection->server = server;
    connection->fd = fd;
    connection->farewell = TAKE(farewell);
    connection = NULL;
    post(server, TAKE(greeting));
    return true;
}

/* Without a descriptor to spare, a caller could not even be turned away, and would wait. */
static bool accept_from(struct annotation_server *server, int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    bool is_short = fd < 0 && (errno == EMFILE || errno == ENFILE);
    if (is_short) {
        close_scoped(&server->spare);
        fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    }
    if (fd >= 0 && (is_short || !add_connection(server, fd, listener == server->listeners[0]))) {
        close(fd);
        server->turned_away++;
    }
    if (is_short)
        server->spare = eventfd(0, EFD_CLOEXEC);
    return fd >= 0;
}

/*
 * A byte on a process's own connection says that a capture has begun. A stranger's is kept open and
 * silent, as by an idle gatord: were it closed, the client would try again ten times a second.
 */
static void act_on_verdicts(struct annotation_server *server)
{
    ARRAY(struct annotation_connection *) unwanted = {0};
    MAP_FOR_EACH (entry, &server->connections) {
        struct annotation_connection *connection = entry->value;
        int verdict = connection->verdict;
        if (verdict == UNJUDGED || connection->was_told)
            continue;
        if (verdict == REFUSED &&
            (connection->peer.is_stream || server->strangers >= STRANGERS_MAX)) {
            if (!ARRAY_PUSH(&unwanted, connection))
                break;
            continue;
        }
        connection->was_told = true;
        server->strangers += is_stranger(connection);
        if (verdict == WELCOME && !connection->peer.is_stream)
            send(connection->fd, "", 1, MSG_NOSIGNAL);
    }
    for (size_t i = 0; i < unwanted.count; i++)
        hang_up(unwanted.items[i], false);
    free(unwanted.items);
}

/* Takes only what had been sent by now, since a client may go on for ever. */
static void drain_and_close(struct annotation_connection *connection)
{
    int waiting = 0;
    ioctl(connection->fd, FIONREAD, &waiting);
    ssize_t size;
    while ((size = read_from(connection)) > 0 && (waiting -= (int)size) >= 0)
        continue;
    if (size >= 0)
        hang_up(connection, true);
}

static void *serve(void *argument)
{
    struct annotation_server *server = argument;
    uint64_t next_review = 0;
    for (bool must_stop = false; !must_stop;) {
        struct epoll_event ready[64];
        int count = epoll_wait(server->events, ready, COUNT_OF(ready), WAIT_MILLISECONDS);
        for (int i = 0; i < count; i++) {
            int fd = ready[i].data.fd;
            struct annotation_connection *connection = map_get(&server->connections, (uint64_t)fd);
            if (connection)
                read_from(connection);
            else if (fd == server->stop)
                must_stop = true;
            else
                accept_from(server, fd);
        }
        if (clock_now() >= next_review) {
            act_on_verdicts(server);
            next_review = clock_now() + WAIT_MILLISECONDS * MILLISECOND;
        }
    }
    for (unsigned i = 0; i < BACKLOG && accept_from(server, server->listeners[0]); i++)
        continue;
    for (size_t i = 0; i < COUNT_OF(server->listeners); i++) {
        close_scoped(&server->listeners[i]);
        server->listeners[i] = -1;
    }
    while (server->connections.count)
        drain_and_close(map_next(&server->connections, NULL)->value);
    return NULL;
}

static struct error *listen_at(struct annotation_server *server, const char *name, int *fd)
{
    struct sockaddr_un address;
    socklen_t size = app_socket_address(&address, name, strlen(name));
    *fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (*fd >= 0 && bind(*fd, (struct sockaddr *)&address, size) == 0 &&
        listen(*fd, BACKLOG) == 0 && watch(server, *fd))
        return NULL;
    if (errno != EADDRINUSE)
        return error_system(errno, "cannot listen at @%s", name);
    return error_failed("gatord or another weft already listens at @%s\n"
                        "stop it, or run this one under unshare --net; ss -xlp shows which it is",
                        name);
}

static struct error *set_up(struct annotation_server *server)
{
    server->events = epoll_create1(EPOLL_CLOEXEC);
    server->stop = eventfd(0, EFD_CLOEXEC);
    server->spare = eventfd(0, EFD_CLOEXEC);
    if (server->events < 0 || server->stop < 0 || !watch(server, server->stop))
        return error_system(errno, "cannot wait for connections");
    for (size_t i = 0; i < COUNT_OF(socket_names); i++)
        TRY(listen_at(server, socket_names[i], &server->listeners[i]));
    int code = thread_start_quietly(&server->thread, serve, server);
    server->is_running = !code;
    return code ? error_system(code, "cannot start a thread") : NULL;
}

struct error *server_create(struct annotation_server **server)
{
    struct annotation_server *made = calloc(1, sizeof(*made));
    if (!made)
        return error_no_memory();
    made->listeners[0] = made->listeners[1] = -1;
    made->budget = memory_fit(BUDGET);
    struct error *error = set_up(made);
    if (error)
        server_destroy(made);
    else
        *server = made;
    return error;
}

void server_stop(struct annotation_server *server)
{
    if (!server->is_running)
        return;
    eventfd_write(server->stop, 1);
    pthread_join(server->thread, NULL);
    server->is_running = false;
}

void server_destroy(struct annotation_server *server)
{
    for (size_t i = 0; i < COUNT_OF(server->listeners); i++)
        close_scoped(&server->listeners[i]);
    close_scoped(&server->events);
    close_scoped(&server->stop);
    close_scoped(&server->spare);
    map_deinit(&server->connections);
    free(server);
}

struct parcel *server_take(struct annotation_server *server, uint64_t *turned_away)
{
    *turned_away = atomic_exchange(&server->turned_away, 0);
    struct parcel *oldest = NULL;
    for (struct parcel *parcel = atomic_exchange(&server->newest, NULL), *older; parcel;
         parcel = older) {
        older = parcel->next;
        parcel->next = oldest;
        oldest = parcel;
    }
    return oldest;
}

void server_release(struct annotation_server *server, struct parcel *parcel)
{
    if (parcel->kind == PARCEL_MESSAGE)
        server->held -= parcel->size + OVERHEAD;
    free(parcel);
}

unsigned server_fullness(const struct annotation_server *server)
{
    return (unsigned)(server->held * 100 / server->budget);
}

void server_judge(struct annotation_peer *peer, bool is_welcome)
{
    CONTAINER_OF(peer, struct annotation_connection, peer)->verdict =
        is_welcome ? WELCOME : REFUSED;
}

void server_free_peer(struct annotation_peer *peer)
{
    free(CONTAINER_OF(peer, struct annotation_connection, peer));
}
