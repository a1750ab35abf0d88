/* What a descriptor stands for: its link in /proc, and for a socket what a copy of it says. */
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/text.h"
#include "record/ptrace/tracee.h"

#define SOCKET_PREFIX "socket:["

static int option_of(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* Both of these fill in a piece, and return whether it holds until a bind or a connect. */
static bool describe_inet(struct inet_piece *inet, int fd, uint64_t inode, bool is_v6)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } ends[2];
    memset(ends, 0, sizeof ends);
    socklen_t size = is_v6 ? sizeof ends->v6 : sizeof ends->v4;
    getsockname(fd, &ends[0].any, &(socklen_t){size});
    /* Unlike getpeername, this still answers after a reset. */
    getsockopt(fd, SOL_SOCKET, SO_PEERNAME, &ends[1], &size);
    *inet = (struct inet_piece){
        .piece = {sizeof *inet, PIECE_INET},
        .inode = inode,
        .is_v6 = is_v6,
        .type = (uint8_t)option_of(fd, SO_TYPE),
        .protocol = (uint16_t)option_of(fd, SO_PROTOCOL),
    };
    for (size_t end = 0; end < 2; end++) {
        inet->ports[end] = ends[end].v4.sin_port;
        if (is_v6)
            memcpy(inet->addresses[end], &ends[end].v6.sin6_addr, sizeof(struct in6_addr));
        else
            memcpy(inet->addresses[end], &ends[end].v4.sin_addr, sizeof(struct in_addr));
    }
    return inet->ports[0];
}

/* 0 if there is none, or if the kernel does not tell, as for another network namespace. */
static uint64_t find_peer_inode(uint64_t inode)
{
    struct {
        struct nlmsghdr header;
        struct unix_diag_req request;
    } question = {
        {sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
        {AF_UNIX, .udiag_states = UINT32_MAX, .udiag_ino = (uint32_t)inode,
         .udiag_show = UDIAG_SHOW_PEER, .udiag_cookie = {UINT32_MAX, UINT32_MAX}},
    };
    struct {
        struct nlmsghdr header;
        struct unix_diag_msg message;
        struct nlattr attribute;
        uint32_t peer;
    } answer;
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
    bool is_answered = fd >= 0 && send(fd, &question, sizeof question, 0) > 0 &&
                       recv(fd, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                       answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    return is_answered && answer.attribute.nla_type == UNIX_DIAG_PEER ? answer.peer : 0;
}

static bool describe_unix(struct unix_piece *ends, int fd, uint64_t inode)
{
    *ends = (struct unix_piece){.inodes = {inode}};
    size_t used = 0;
    bool has_peer = false;
    for (size_t end = 0; end < 2; end++) {
        struct sockaddr_un address;
        socklen_t size = sizeof address;
        if ((end ? getpeername(fd, &address, &size) : getsockname(fd, &address, &size)) != 0)
            break;
        has_peer = end;
        ends->lengths[end] = MIN(size - sizeof address.sun_family, UNIX_NAME_MAX);
        memcpy(ends->names + used, address.sun_path, ends->lengths[end]);
        used += ends->lengths[end];
    }
    if (has_peer)
        ends->inodes[1] = find_peer_inode(inode);
    ends->piece =
        (struct piece_header){(uint16_t)(offsetof(struct unix_piece, names) + used), PIECE_UNIX};
    return has_peer || ends->lengths[0];
}

static int copy_socket(struct tracee *tracee, int32_t fd, uint64_t inode)
{
    if (tracee->pidfd < 0)
        tracee->pidfd = (int)syscall(SYS_pidfd_open, tracee->pid, 0);
    AUTO_CLOSE int copy = (int)syscall(SYS_pidfd_getfd, tracee->pidfd, fd, 0);
    /* It comes from the leader's table, which need not be this thread's. */
    struct stat status;
    return copy >= 0 && fstat(copy, &status) == 0 && status.st_ino == inode ? take_fd(&copy) : -1;
}

/* 0 if the link is not a socket's. */
static uint64_t inode_of(const char *link)
{
    return starts_with(link, SOCKET_PREFIX) ? strtoull(link + strlen(SOCKET_PREFIX), NULL, 10) : 0;
}

static int copy_if_socket(struct tracee *tracee, int32_t fd)
{
    char link[64];
    link[tracee_read_link(tracee, fd, link, sizeof link)] = '\0';
    uint64_t inode = inode_of(link);
    return inode ? copy_socket(tracee, fd, inode) : -1;
}

uint64_t describe_low_mark(struct tracee *tracee, int32_t fd)
{
    AUTO_CLOSE int copy = copy_if_socket(tracee, fd);
    int mark = copy < 0 ? 0 : option_of(copy, SO_RCVLOWAT);
    return (uint64_t)MAX(mark, 0);
}

uint64_t describe_timeout(struct tracee *tracee, int32_t fd, int option, int *family)
{
    AUTO_CLOSE int copy = copy_if_socket(tracee, fd);
    struct timeval time;
    if (getsockopt(copy, SOL_SOCKET, option, &time, &(socklen_t){sizeof time}) != 0 ||
        time.tv_sec >= INT32_MAX)
        return 0;
    *family = option_of(copy, SO_DOMAIN);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec * MICROSECOND;
}

const struct known_socket *describe_socket(struct tracer *tracer, struct tracee *tracee, int32_t fd,
                                           uint64_t inode)
{
    struct known_socket *known = &tracer->sockets[inode % SOCKET_SLOTS];
    if (known->inode == inode && known->era == tracer->socket_era)
        return known;
    AUTO_CLOSE int copy = tracer->leaves_sockets_alone ? -1 : copy_socket(tracee, fd, inode);
    int family = copy < 0 ? AF_UNSPEC : option_of(copy, SO_DOMAIN);
    bool is_settled = true;
    if (family == AF_INET || family == AF_INET6)
        is_settled = describe_inet(&known->inet, copy, inode, family == AF_INET6);
    else if (family == AF_UNIX)
        is_settled = describe_unix(&known->local, copy, inode);
    else
        known->named = (struct named_piece){
            .piece = {offsetof(struct named_piece, name), PIECE_NAMED},
            .inode = inode,
            .file_class = family == AF_NETLINK  ? FILE_NETLINK
                          : family == AF_PACKET ? FILE_PACKET
                                                : FILE_SOCKET,
        };
    known->is_stream = known->piece.kind == PIECE_INET
                           ? known->inet.type == SOCK_STREAM && known->inet.protocol != IPPROTO_SCTP
                           : family == AF_UNIX && option_of(copy, SO_TYPE) == SOCK_STREAM;
    known->netlink_protocol = family == AF_NETLINK ? option_of(copy, SO_PROTOCOL) : -1;
    known->inode = is_settled ? inode : 0;
    known->era = tracer->socket_era;
    return known;
}

int describe_netlink(struct tracer *tracer, struct tracee *tracee, int32_t fd)
{
    char link[64];
    link[tracee_read_link(tracee, fd, link, sizeof link)] = '\0';
    uint64_t inode = inode_of(link);
    return inode ? describe_socket(tracer, tracee, fd, inode)->netlink_protocol : -1;
}

/* For a link that is no path and no socket: "pipe:[7]", "anon_inode:[eventfd]" or "net:[7]". */
static void describe_pathless(struct named_piece *named, const char *link)
{
    const char *class_name = after_prefix(link, "anon_inode:"), *inode = strstr(link, ":[");
    *named = (struct named_piece){.file_class = FILE_ANONYMOUS};
    size_t length = strlen(class_name ? class_name : link);
    if (!class_name && inode) {
        named->file_class = starts_with(link, "pipe:") ? FILE_PIPE : FILE_NAMESPACE;
        named->inode = strtoull(inode + strlen(":["), NULL, 10);
        length = named->file_class == FILE_PIPE ? 0 : (size_t)(inode - link);
    }
    length = MIN(length, sizeof named->name);
    memcpy(named->name, class_name ? class_name : link, length);
    named->piece =
        (struct piece_header){(uint16_t)(offsetof(struct named_piece, name) + length), PIECE_NAMED};
}

void describe(struct tracer *tracer, struct tracee *tracee, int32_t fd)
{
    struct draft *draft = tracer->draft;
    if (draft_is_over_budget(draft))
        return;
    struct piece_header *room = draft_room(draft);
    char *link = (char *)(room + 1);
    size_t length = tracee_read_link(tracee, fd, link, PATH_MAX);
    link[length] = '\0';
    uint64_t inode = inode_of(link);
    if (*link == '/') {
        draft_keep(draft, PART_PIECE, PIECE_LINK, (uint32_t)fd, sizeof *room + length);
    } else if (length) {
        struct named_piece named;
        if (!inode)
            describe_pathless(&named, link);
        const struct piece_header *piece =
            inode ? &describe_socket(tracer, tracee, fd, inode)->piece : &named.piece;
        memcpy(room, piece, piece->size);
        draft_keep(draft, PART_PIECE, piece->kind, (uint32_t)fd, piece->size);
    }
}
