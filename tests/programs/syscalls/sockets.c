/* Addresses, messages and the names of sockets, all on loopback. It is traced with --data 8. */
#include <arpa/inet.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "expect.h"

static int bind_loopback(int fd, struct sockaddr_in *address)
{
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    MUST(bind(fd, address, sizeof *address) == 0);
    EXPECT("'bind', {'umyaddr': {'family': 'AF_INET', 'addr': '127.0.0.1', 'port': 0}}, {}");
    MUST(getsockname(fd, address, &(socklen_t){sizeof *address}) == 0);
    EXPECT("'getsockname', {}, {'usockaddr': {'port': %d}, 'usockaddr_len': 16}",
           ntohs(address->sin_port));
    return ntohs(address->sin_port);
}

static void tcp(void)
{
    struct sockaddr_in address, peer;
    int listener = socket(AF_INET, SOCK_STREAM, IPPROTO_TCP);
    EXPECT("'socket', {'family': 'AF_INET', 'protocol': 'IPPROTO_TCP'}, {'files': {'%d': "
           "'tcp:[%lu]'}}",
           listener, inode_of(listener));
    int port = bind_loopback(listener, &address);
    MUST(listen(listener, 1) == 0);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    MUST(connect(client, &address, sizeof address) == 0);
    EXPECT("'connect', {'uservaddr': {'addr': '127.0.0.1', 'port': %d}}, {}", port);
    int server = accept4(listener, &peer, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);
    int from = ntohs(peer.sin_port);
    EXPECT("'accept4', {'files': {'%d': 'tcp:127.0.0.1:%d'}}, {'upeer_sockaddr': {'port': %d}, "
           "'files': {'%d': 'tcp:127.0.0.1:%d->127.0.0.1:%d'}}",
           listener, port, from, server, port, from);
    MUST(send(client, "hello", 5, MSG_NOSIGNAL) == 5);
    EXPECT("'sendto', {'buff': 'hello', 'addr': None, 'files': {'%d': "
           "'tcp:127.0.0.1:%d->127.0.0.1:%d'}}, {}",
           client, from, port);

    /* With room for only the family and the port, the rest is not the kernel's. */
    memset(&peer, 0x55, sizeof peer);
    MUST(getpeername(client, &peer, &(socklen_t){4}) == 0);
    EXPECT("'getpeername', {}, {'usockaddr': {'port': %d, 'addr': ...}, 'usockaddr_len': 16}",
           port);
    char stale[] = "stale";
    MUST(recv(server, stale, 5, MSG_TRUNC | MSG_WAITALL) == 5);
    EXPECT("'recvfrom', {}, {'ubuf': ...}");

    MUST(setsockopt(client, IPPROTO_TCP, 1, &(int){1}, sizeof(int)) == 0);
    EXPECT(
        "'setsockopt', {'level': 'SOL_TCP', 'optname': 'TCP_NODELAY', 'optval': {'value': 1}}, {}");
    int type;
    MUST(getsockopt(client, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0);
    EXPECT("'getsockopt', {'optname': 'SO_TYPE'}, {'optval': {'value': 1}, 'optlen': 4}");
    MUST(setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, 8) == 0);
    EXPECT("'setsockopt', {'optval': {'l_onoff': 1, 'l_linger': 0, 'value': ...}}, {}");
    close(client);
    MUST(recv(server, stale, 1, 0) < 0);
    close(server);
    EXPECT("'close', {'files': {'%d': 'tcp:127.0.0.1:%d->127.0.0.1:%d'}}, {}", server, port, from);
}

static void udp(void)
{
    struct sockaddr_in address, from;
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    int port = bind_loopback(fd, &address);
    char text[2][16];
    MUST(sendto(fd, "one", 3, 0, &address, sizeof address) == 3);
    EXPECT("'sendto', {'addr': {'port': %d}, 'files': {'%d': 'udp:127.0.0.1:%d'}}, {}", port, fd,
           port);
    MUST(recvfrom(fd, text, sizeof text, 0, &from, &(socklen_t){sizeof from}) == 3);
    EXPECT("'recvfrom', {}, {'ubuf': 'one', 'addr': {'addr': '127.0.0.1', 'port': %d}}", port);

    struct iovec out[] = {{"two", 3}, {"three", 5}}, in[] = {{text[0], 16}, {text[1], 16}};
    struct mmsghdr sent[] = {{{&address, sizeof address, &out[0], 1}},
                             {{&address, sizeof address, &out[1], 1}}};
    MUST(sendmmsg(fd, sent, 2, 0) == 2);
    EXPECT("'sendmmsg', {'mmsg': [{'msg_name': {'port': %d}, 'msg_iov': [{'data': 'two'}], "
           "'msg_len': ...}, {'msg_iov': [{'data': 'three'}]}]}, {}",
           port);
    struct mmsghdr received[] = {{{NULL, 0, &in[0], 1}}, {{&from, sizeof from, &in[1], 1}}};
    MUST(recvmmsg(fd, received, 2, 0, NULL) == 2);
    EXPECT("'recvmmsg', {}, {'mmsg': [{'msg_name': None, 'msg_iov': [{'data': 'two'}], 'msg_len': "
           "3}, {'msg_name': {'port': %d}, 'msg_iov': [{'data': 'three'}]}]}",
           port);
}

static void ipv6(void)
{
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
    int fd = socket(AF_INET6, SOCK_DGRAM, 0);
    const char *text = "::1";
    /* A machine without ::1 still has IPv4's loopback, under its IPv6 name. */
    if (bind(fd, &address, sizeof address) != 0) {
        inet_pton(AF_INET6, text = "::ffff:127.0.0.1", &address.sin6_addr);
        MUST(bind(fd, &address, sizeof address) == 0);
    }
    MUST(getsockname(fd, &address, &(socklen_t){sizeof address}) == 0);
    int port = ntohs(address.sin6_port);
    MUST(connect(fd, &address, sizeof address) == 0);
    EXPECT("'connect', {'uservaddr': {'family': 'AF_INET6', 'addr': '%s', 'port': %d}}, {}", text,
           port);
    close(fd);
    EXPECT("'close', {'files': {'%d': 'udp:[%s]:%d->[%s]:%d'}}, {}", fd, text, port, text, port);
}

static void local(void)
{
    struct sockaddr_un address = {AF_UNIX, "door"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
    MUST(bind(listener, &address, sizeof address) == 0);
    EXPECT("'bind', {'umyaddr': {'family': 'AF_UNIX', 'path': 'door'}}, {}");
    MUST(listen(listener, 1) == 0 && connect(client, &address, sizeof address) == 0);
    int server = accept4(listener, NULL, NULL, 0);
    EXPECT("'accept4', {}, {'upeer_sockaddr': ..., 'files': {'%d': 'unix:door->[%lu]'}}", server,
           inode_of(client));
    shutdown(client, SHUT_WR);
    EXPECT("'shutdown', {'how': 'SHUT_WR', 'files': {'%d': 'unix:[%lu]->door'}}, {}", client,
           inode_of(client));

    int length = sprintf(address.sun_path, "%cweft%d", 0, getpid());
    MUST(bind(socket(AF_UNIX, SOCK_DGRAM, 0), &address,
              offsetof(struct sockaddr_un, sun_path) + length) == 0);
    EXPECT("'bind', {'umyaddr': {'path': '@weft%d'}}, {}", getpid());
}

static void passing(void)
{
    int ends[2], passed = open("/dev/null", O_RDONLY);
    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    EXPECT("'socketpair', {}, {'usockvec': [%d, %d]}", ends[0], ends[1]);
    char names[2][64], text[16];
    for (int i = 0; i < 2; i++)
        sprintf(names[i], "'%d': 'unix:[%lu]->[%lu]'", ends[i], inode_of(ends[i]),
                inode_of(ends[!i]));
    struct {
        struct cmsghdr header;
    } *control = calloc(1, CMSG_SPACE(sizeof passed));
    control->header = (struct cmsghdr){CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&control->header), &passed, sizeof passed);
    struct iovec vector = {"take", 4};
    struct msghdr message = {NULL, 0, &vector, 1, control, CMSG_SPACE(sizeof passed)};
    MUST(sendmsg(ends[0], &message, 0) == 4);
    EXPECT("'sendmsg', {'msg': {'msg_name': None, 'msg_iov': [{'data': 'take'}], 'msg_control': "
           "[{'cmsg_level': 'SOL_SOCKET', 'fds': [%d]}]}, 'files': {%s, '%d': '/dev/null'}}, {}",
           passed, names[0], passed);
    vector = (struct iovec){text, sizeof text};
    MUST(recvmsg(ends[1], &message, 0) == 4);
    memcpy(&passed, CMSG_DATA(&control->header), sizeof passed);
    EXPECT("'recvmsg', {'files': {%s}}, {'msg': {'msg_iov': [{'data': 'take'}], 'msg_flags': 0, "
           "'msg_control': [{'fds': [%d]}]}, 'files': {'%d': '/dev/null'}}",
           names[1], passed, passed);
    free(control);
}

/* The kernel puts credentials first. A sender may split its descriptors over several messages. */
static void passing_behind_others(void)
{
    enum {
        MOST = 253
    };
    int ends[2], null = open("/dev/null", O_RDONLY), zero = open("/dev/zero", O_RDONLY);
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
         setsockopt(ends[1], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0);
    _Alignas(struct cmsghdr) char control[2048] = {0};
    struct msghdr message = {
        NULL, 0,       &(struct iovec){&(char){0}, 1},
        1,    control, CMSG_SPACE(sizeof(int)) + CMSG_SPACE((MOST - 1) * sizeof(int))};
    struct cmsghdr *first = (void *)control, *second = (void *)(control + CMSG_SPACE(sizeof(int)));
    *first = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    *second = (struct cmsghdr){CMSG_LEN((MOST - 1) * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    int fds[MOST] = {null};
    for (int i = 1; i < MOST; i++)
        fds[i] = zero;
    memcpy(CMSG_DATA(first), fds, sizeof(int));
    memcpy(CMSG_DATA(second), fds + 1, sizeof fds - sizeof(int));
    unsigned long inodes[] = {inode_of(ends[0]), inode_of(ends[1])};
    MUST(sendmsg(ends[0], &message, 0) == 1);
    EXPECT("'sendmsg', {'files': {'%d': 'unix:[%lu]->[%lu]', '%d': '/dev/null', '%d': "
           "'/dev/zero'}}, {}",
           ends[0], inodes[0], inodes[1], null, zero);

    message.msg_controllen = sizeof control;
    MUST(recvmsg(ends[1], &message, 0) == 1);
    memcpy(fds, CMSG_DATA(CMSG_NXTHDR(&message, first)), sizeof fds);
    static char names[MOST * 24];
    char *end = names;
    for (int i = 0; i < MOST; i++)
        end += sprintf(end, "'%d': '/dev/%s', ", fds[i], i ? "zero" : "null");
    EXPECT("'recvmsg', {}, {'msg': {'msg_control': [{'fds': ...}, {}]}, 'files': {%s}}", names);
}

int main(void)
{
    expect_begin();
    tcp();
    udp();
    ipv6();
    local();
    passing();
    passing_behind_others();
    return 0;
}
