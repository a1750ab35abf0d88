/*
 * Serves and makes HTTP requests in every way that a socket allows, and prints what the trace must
 * say of each: its family and path, its sizes, and the least and most that its `queued` and `dur`
 * can be at the server. One thread plays both ends, so the clock readings bound those exactly.
 */
#include <arpa/inet.h>
#include <assert.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WAIT_US 20000
#define TURNS 300

enum way {
    PLAIN,
    SOCKET,
    VECTOR,
    VECTOR2,
    MESSAGE,
    MESSAGES,
    WAYS,
    SENDFILE,
    SPLICE
};

struct pair {
    int client, server;
};

struct exchange {
    const char *path;
    char request[128];
    long request_size, reply_size;
    long before_send, after_send, before_read, after_read;
};

static const char *family;
static int listener;
static struct sockaddr_storage address;
static socklen_t address_size = sizeof address;
static char scratch[65536];

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long move_once(int fd, int sends, enum way way, char *bytes, size_t size)
{
    struct iovec parts[] = {{bytes, 3}, {bytes + 3, 0}, {bytes + 3, size - 3}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
    struct mmsghdr two[] = {{{.msg_iov = parts, .msg_iovlen = 2}},
                            {{.msg_iov = parts + 2, .msg_iovlen = 1}}};
    int ends[2];
    long moved;
    switch (way) {
    case PLAIN:
        return sends ? write(fd, bytes, size) : read(fd, bytes, size);
    case SOCKET:
        return sends ? send(fd, bytes, size, 0) : recv(fd, bytes, size, MSG_WAITALL);
    case VECTOR:
        return sends ? writev(fd, parts, 3) : readv(fd, parts, 3);
    case VECTOR2:
        return sends ? pwritev2(fd, parts, 3, -1, 0) : preadv2(fd, parts, 3, -1, 0);
    case MESSAGE:
        return sends ? sendmsg(fd, &message, 0) : recvmsg(fd, &message, MSG_WAITALL);
    case MESSAGES:
        assert((sends ? sendmmsg(fd, two, 2, 0) : recvmmsg(fd, two, 2, MSG_WAITALL, NULL)) == 2);
        return two[0].msg_len + two[1].msg_len;
    case SENDFILE:
        ends[0] = memfd_create("body", 0);
        assert(pwrite(ends[0], bytes, size, 0) == (long)size);
        moved = sendfile(fd, ends[0], NULL, size);
        close(ends[0]);
        return moved;
    default:
        assert(pipe(ends) == 0 && (!sends || write(ends[1], bytes, size) == (long)size));
        moved = sends ? splice(ends[0], NULL, fd, NULL, size, 0)
                      : splice(fd, NULL, ends[1], NULL, size, 0);
        close(ends[0]), close(ends[1]);
        return moved;
    }
}

static void move(int fd, int sends, enum way way, char *bytes, long size)
{
    for (long moved; size; bytes += moved, size -= moved)
        assert((moved = move_once(fd, sends, way, bytes, size)) > 0);
}

static int dial(void)
{
    int fd = socket(address.ss_family, SOCK_STREAM, 0);
    assert(connect(fd, (void *)&address, address_size) == 0);
    return fd;
}

static struct pair open_pair(void)
{
    int client = dial();
    return (struct pair){client, accept(listener, NULL, NULL)};
}

static void close_pair(struct pair pair)
{
    close(pair.client), close(pair.server);
}

static struct exchange send_request(int fd, enum way way, const char *path)
{
    struct exchange exchange = {path};
    exchange.request_size =
        sprintf(exchange.request, "GET /%s/%s HTTP/1.1\r\nHost: x\r\n\r\n", family, path);
    exchange.before_send = now();
    move(fd, 1, way, exchange.request, exchange.request_size);
    exchange.after_send = now();
    return exchange;
}

/* A busy kernel may deliver a packet well after the send, so this waits for its acknowledgement. */
static struct exchange ask(int fd, enum way way, const char *path)
{
    struct exchange exchange = send_request(fd, way, path);
    for (int unacknowledged; address.ss_family != AF_UNIX &&
                             ioctl(fd, TIOCOUTQ, &unacknowledged) == 0 && unacknowledged;)
        usleep(2000);
    exchange.after_send = now();
    return exchange;
}

static void take(int fd, enum way way, struct exchange *exchange)
{
    exchange->before_read = now();
    move(fd, 0, way, scratch, exchange->request_size);
    exchange->after_read = now();
}

/* sendfile and splice carry only the body. Returns the size of the head. */
static long answer(int fd, enum way way, struct exchange *exchange, long body)
{
    long head = sprintf(scratch, "HTTP/1.1 200 OK\r\nContent-Length: %05ld\r\n\r\n", body);
    long apart = way > WAYS ? head : 0, before = now();
    exchange->reply_size = head + body;
    move(fd, 1, PLAIN, scratch, apart);
    move(fd, 1, way, scratch + apart, exchange->reply_size - apart);
    dprintf(1, "/%s/%s %ld %ld %ld %ld %ld %ld\n", family, exchange->path, exchange->request_size,
            exchange->reply_size, exchange->before_read - exchange->after_send,
            exchange->after_read - exchange->before_send, before - exchange->after_send,
            now() - exchange->before_send);
    return head;
}

static void take_answer(int fd)
{
    move(fd, 0, PLAIN, scratch, strlen("HTTP/1.1 200 OK\r\nContent-Length: 00000\r\n\r\n") + 10);
}

static void finish(struct pair pair, struct exchange *exchange)
{
    answer(pair.server, PLAIN, exchange, 10);
    take_answer(pair.client);
}

static void every_call(void)
{
    static const char *const paths[] = {"plain",    "socket", "vector",   "positioned", "message",
                                        "messages", NULL,     "sendfile", "splice"};
    struct pair pair = open_pair();
    for (enum way way = PLAIN; way <= SPLICE; way++) {
        if (way == WAYS)
            continue;
        enum way short_way = way < WAYS ? way : PLAIN;
        usleep(WAIT_US / 4); /* idle */
        struct exchange exchange = ask(pair.client, short_way, paths[way]);
        usleep(WAIT_US / 4);
        assert(recv(pair.server, scratch, 9, MSG_PEEK) > 0 && read(pair.server, scratch, 0) == 0);
        take(pair.server, short_way, &exchange);
        long head = answer(pair.server, way, &exchange, 20000);
        long apart = way > WAYS ? head : 0;
        move(pair.client, 0, PLAIN, scratch, apart);
        move(pair.client, 0, way == SENDFILE ? PLAIN : way, scratch, exchange.reply_size - apart);
    }
    close_pair(pair);
}

static void before_accepting(void)
{
    struct pair pair = {dial()};
    usleep(WAIT_US);
    struct exchange exchange = ask(pair.client, PLAIN, "unaccepted");
    usleep(WAIT_US);
    take(pair.server = accept(listener, NULL, NULL), PLAIN, &exchange);
    finish(pair, &exchange);
    close_pair(pair);
}

static void two_in_one_read(void)
{
    struct pair pair = open_pair();
    struct exchange first = ask(pair.client, PLAIN, "earlier");
    usleep(WAIT_US);
    struct exchange second = ask(pair.client, PLAIN, "later");
    usleep(WAIT_US);
    first.before_read = second.before_read = now();
    move(pair.server, 0, SOCKET, scratch, first.request_size + second.request_size);
    first.after_read = second.after_read = now();
    finish(pair, &first);
    finish(pair, &second);
    close_pair(pair);
}

/* Sends `fd` over the channel, or with -1 receives one. */
static int pass(int channel, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)];
    struct msghdr message = {.msg_iov = &(struct iovec){scratch, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    assert((fd < 0 ? recvmsg(channel, &message, 0) : sendmsg(channel, &message, 0)) == 1);
    memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    return fd;
}

/* The descriptor that read the request is closed before another one answers it. */
static void handed_over(const char *path)
{
    struct pair pair = open_pair();
    struct exchange exchange = ask(pair.client, PLAIN, path);
    take(pair.server, PLAIN, &exchange);
    int channel[2], copy = -1;
    socketpair(AF_UNIX, SOCK_STREAM, 0, channel);
    if (!strcmp(path, "dup"))
        copy = dup(pair.server);
    else if (!strcmp(path, "passed"))
        pass(channel[0], pair.server);
    if (copy < 0 && !fork()) {
        if (!strcmp(path, "passed"))
            close(pair.server), pair.server = pass(channel[1], -1);
        assert(read(channel[1], scratch, 1) == 1);
        answer(pair.server, PLAIN, &exchange, 10);
        _exit(0);
    }
    close(pair.server);
    assert(write(channel[0], "x", 1) == 1);
    if (copy >= 0)
        answer(copy, PLAIN, &exchange, 10);
    take_answer(pair.client);
    wait(NULL);
    close(copy), close(pair.client), close(channel[0]), close(channel[1]);
}

static void never_answered(const char *path, int resets)
{
    struct pair pair = open_pair();
    struct exchange exchange = ask(pair.client, PLAIN, path);
    take(pair.server, PLAIN, &exchange);
    if (resets)
        setsockopt(pair.server, SOL_SOCKET, SO_LINGER, &(struct linger){1}, sizeof(struct linger));
    close(pair.server);
    assert(read(pair.client, scratch, 9) <= 0);
    close(pair.client);
}

static void ended_by_shutdown(void)
{
    static char reply[] = "HTTP/1.0 200 OK\r\n\r\nuntil the end";
    struct pair pair = open_pair();
    struct exchange exchange = ask(pair.client, PLAIN, "shutdown");
    shutdown(pair.client, SHUT_WR);
    take(pair.server, PLAIN, &exchange);
    assert(read(pair.server, scratch, 9) == 0);
    move(pair.server, 1, PLAIN, reply, strlen(reply));
    shutdown(pair.server, SHUT_WR);
    while (read(pair.client, scratch, sizeof scratch) > 0)
        ;
    close_pair(pair);
}

/* The receiver drops what comes until the kernel has had to send it again. */
static void retransmitted(void)
{
    struct pair pair = open_pair();
    struct sock_fprog drop = {1, &(struct sock_filter){BPF_RET | BPF_K}};
    if (setsockopt(pair.server, SOL_SOCKET, SO_ATTACH_FILTER, &drop, sizeof drop) == 0) {
        struct exchange exchange = send_request(pair.client, PLAIN, "again");
        /* On a busy machine the first packet may not even have reached the filter yet. */
        struct tcp_info info;
        while (!getsockopt(pair.client, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) &&
               !info.tcpi_total_retrans)
            usleep(5000);
        setsockopt(pair.server, SOL_SOCKET, SO_DETACH_FILTER, &(int){0}, sizeof(int));
        take(pair.server, PLAIN, &exchange);
        move(pair.server, 1, PLAIN, "HTTP/1.1 204 None\r\n\r\n", 21);
        move(pair.client, 0, PLAIN, scratch, 21);
    }
    close_pair(pair);
}

static struct pair shared;
static int next_turn[2];

static void *serve_turns(void *unused)
{
    char bytes[256];
    while (read(shared.server, bytes, sizeof bytes) > 0)
        move(shared.server, 1, PLAIN, "HTTP/1.1 204 None\r\n\r\n", 21);
    return unused;
}

static void *read_turns(void *unused)
{
    char bytes[256];
    for (int turn = 0; turn < TURNS; turn++)
        assert(read(shared.client, bytes, sizeof bytes) == 21 && write(next_turn[1], "x", 1) == 1);
    return unused;
}

/* On one CPU, a reply is often read before the call that sent its request has returned. */
static void one_thread_each_way(void)
{
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    shared = open_pair();
    assert(pipe(next_turn) == 0);
    pthread_t server, reader;
    pthread_create(&server, NULL, serve_turns, NULL);
    pthread_create(&reader, NULL, read_turns, NULL);
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    for (int turn = 0; turn < TURNS; turn++) {
        send_request(shared.client, PLAIN, "threads");
        assert(read(next_turn[0], scratch, 1) == 1);
    }
    pthread_join(reader, NULL);
    close(shared.client);
    pthread_join(server, NULL);
    close(shared.server);
}

static void listen_on(const char *name)
{
    struct sockaddr_in v4 = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 v6 = {AF_INET6, .sin6_addr = in6addr_loopback};
    struct sockaddr_un local = {AF_UNIX};
    family = name;
    int is_unix = !strcmp(name, "unix"), is_six = !strcmp(name, "six");
    struct sockaddr *own = is_unix ? (void *)&local : is_six ? (void *)&v6 : (void *)&v4;
    listener = socket(own->sa_family, SOCK_STREAM, 0);
    assert(bind(listener, own,
                is_unix  ? sizeof own->sa_family
                : is_six ? sizeof v6
                         : sizeof v4) == 0);
    assert(listen(listener, 8) == 0 && getsockname(listener, (void *)&address, &address_size) == 0);
}

int main(int argc, char **argv)
{
    assert(argc == 2);
    listen_on(argv[1]);
    every_call();
    before_accepting();
    two_in_one_read();
    handed_over("dup");
    handed_over("forked");
    handed_over("passed");
    never_answered("closed", 0);
    never_answered("reset", 1);
    ended_by_shutdown();
    if (address.ss_family != AF_UNIX)
        retransmitted();
    one_thread_each_way();
}
