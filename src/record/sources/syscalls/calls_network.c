/* Sockets. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <linux/netlink.h>

#include "record/sources/syscalls/rows.h"

#define SOCKET_TYPE 0xf

static const struct shape shape_family =
    ENUM(L(AF_UNSPEC), L(AF_UNIX), L(AF_INET), L(AF_INET6), L(AF_KEY), L(AF_NETLINK), L(AF_PACKET),
         L(AF_RDS), L(AF_CAN), L(AF_TIPC), L(AF_BLUETOOTH), L(AF_ALG), L(AF_VSOCK), L(AF_SMC),
         L(AF_XDP));
static const struct shape shape_socket_type = FLAGS(
    PART(SOCK_STREAM, SOCKET_TYPE), PART(SOCK_DGRAM, SOCKET_TYPE), PART(SOCK_RAW, SOCKET_TYPE),
    PART(SOCK_RDM, SOCKET_TYPE), PART(SOCK_SEQPACKET, SOCKET_TYPE), PART(SOCK_PACKET, SOCKET_TYPE),
    L(SOCK_CLOEXEC), L(SOCK_NONBLOCK));
static const struct shape shape_socket_flags = FLAGS(L(SOCK_CLOEXEC), L(SOCK_NONBLOCK));
static const struct shape shape_ip_protocol =
    ENUM(L(IPPROTO_IP), L(IPPROTO_ICMP), L(IPPROTO_IGMP), L(IPPROTO_TCP), L(IPPROTO_UDP),
         L(IPPROTO_IPV6), L(IPPROTO_GRE), L(IPPROTO_ICMPV6), L(IPPROTO_SCTP), L(IPPROTO_UDPLITE),
         L(IPPROTO_RAW), L(IPPROTO_MPTCP));
static const struct shape shape_netlink_protocol =
    ENUM(L(NETLINK_ROUTE), L(NETLINK_USERSOCK), L(NETLINK_SOCK_DIAG), L(NETLINK_XFRM),
         L(NETLINK_SELINUX), L(NETLINK_AUDIT), L(NETLINK_CONNECTOR), L(NETLINK_NETFILTER),
         L(NETLINK_KOBJECT_UEVENT), L(NETLINK_GENERIC));
static const struct shape shape_shutdown = ENUM(L(SHUT_RD), L(SHUT_WR), L(SHUT_RDWR));
static const struct shape shape_message_flags =
    FLAGS(L(MSG_OOB), L(MSG_PEEK), L(MSG_DONTROUTE), L(MSG_CTRUNC), L(MSG_TRUNC), L(MSG_DONTWAIT),
          L(MSG_EOR), L(MSG_WAITALL), L(MSG_CONFIRM), L(MSG_ERRQUEUE), L(MSG_NOSIGNAL), L(MSG_MORE),
          L(MSG_WAITFORONE), L(MSG_ZEROCOPY), L(MSG_FASTOPEN), L(MSG_CMSG_CLOEXEC));

enum {
    ADDRESS_FAMILY,
    ADDRESS_IP,
    ADDRESS_PORT,
    ADDRESS_SCOPE,
    ADDRESS_PATH,
    ADDRESS_PID,
    ADDRESS_GROUPS,
};

union socket_address {
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    struct sockaddr_nl netlink;
};

#define HAS(size, member)                                                                          \
    ((size) >= offsetof(union socket_address, member) + sizeof(((union socket_address *)0)->member))

static void decode_endpoint(const union socket_address *address, size_t size, char *text,
                            struct value *members)
{
    bool is_v6 = address->v4.sin_family == AF_INET6;
    if (HAS(size, v4.sin_port))
        members[ADDRESS_PORT] = value_unsigned(ntohs(address->v4.sin_port));
    if (is_v6 ? HAS(size, v6.sin6_addr) : HAS(size, v4.sin_addr)) {
        const void *ip = is_v6 ? (const void *)&address->v6.sin6_addr : &address->v4.sin_addr;
        members[ADDRESS_IP] = value_bytes(text, put_ip_address(text, ip, is_v6) - text);
    }
    if (is_v6 && HAS(size, v6.sin6_scope_id) && address->v6.sin6_scope_id)
        members[ADDRESS_SCOPE] = value_unsigned(address->v6.sin6_scope_id);
}

static struct value decode_address(struct call_decoder *decoder, const struct shape *shape,
                                   const uint8_t *bytes, size_t size)
{
    union socket_address address = {0};
    size = MIN(size, sizeof address);
    memcpy(&address, bytes, size);
    struct value *members = decode_members(decoder, shape, bytes, size);
    char *text = decoder_text(decoder, sizeof address);
    if (!members || !text)
        return value_missing(VALUE_UNKNOWN);
    sa_family_t family = address.v4.sin_family;
    if (family == AF_INET || family == AF_INET6) {
        decode_endpoint(&address, size, text, members);
    } else if (family == AF_UNIX && size > sizeof family) {
        size_t length = MIN(size - sizeof family, sizeof address.local.sun_path);
        members[ADDRESS_PATH] =
            value_bytes(text, put_unix_name(text, address.local.sun_path, length) - text);
    } else if (family == AF_NETLINK && HAS(size, netlink.nl_groups)) {
        members[ADDRESS_PID] = value_unsigned(address.netlink.nl_pid);
        members[ADDRESS_GROUPS] = value_unsigned(address.netlink.nl_groups);
    }
    return value_struct(shape, members);
}

static const struct shape shape_address = {
    KIND_STRUCT, .size = 1, .most = SOCKET_ADDRESS_MAX, .decode = decode_address,
    WITH_MEMBERS(AT(family, family, 0, sizeof(sa_family_t)), MADE(addr, string), MADE(port, uint),
                 MADE(scope_id, uint), MADE(path, string), MADE(nl_pid, uint),
                 MADE(nl_groups, hex32))};

static const struct shape shape_level =
    ENUM(L(SOL_IP), L(SOL_SOCKET), L(SOL_TCP), {"SOL_UDP", IPPROTO_UDP}, L(SOL_IPV6), L(SOL_ICMPV6),
         L(SOL_RAW), L(SOL_PACKET), L(SOL_NETLINK), L(SOL_ALG), L(SOL_TLS), L(SOL_XDP));
static const struct shape shape_fds = SEQUENCE(fd, sizeof(int), 0);
static const struct shape shape_control_message = {
    KIND_STRUCT,
    WITH_MEMBERS(M(struct cmsghdr, cmsg_len, ulong), M(struct cmsghdr, cmsg_level, level),
                 M(struct cmsghdr, cmsg_type, int), MADE(fds, fds))};

static struct value decode_control(struct call_decoder *decoder, const struct shape *shape,
                                   const uint8_t *bytes, size_t size)
{
    const struct shape *element = shape->members->shape;
    struct value *items = decoder_values(decoder, size / sizeof(struct cmsghdr));
    size_t count = 0;
    for (size_t offset = 0; items && offset + sizeof(struct cmsghdr) <= size;) {
        struct cmsghdr header;
        memcpy(&header, bytes + offset, sizeof header);
        size_t length = MIN(header.cmsg_len, size - offset);
        if (length < sizeof header)
            break;
        struct value *members = decode_members(decoder, element, bytes + offset, length);
        if (members && header.cmsg_level == SOL_SOCKET &&
            (header.cmsg_type == SCM_RIGHTS || header.cmsg_type == CONTROL_PIDFD)) {
            struct value *fds = &members[element->count - 1];
            *fds = decode_bytes(decoder, &shape_fds, bytes + offset + sizeof header,
                                length - sizeof header);
            if (length < header.cmsg_len && value_exists(fds))
                fds->state = VALUE_TRUNCATED;
        }
        items[count++] = value_struct(element, members);
        offset += CMSG_ALIGN(length);
    }
    return items ? value_items(items, count) : value_missing(VALUE_UNKNOWN);
}

static const struct shape shape_control = SEQUENCE(control_message, 1, 0, .decode = decode_control);

enum {
    MESSAGE_NAME,
    MESSAGE_NAME_LENGTH,
    MESSAGE_VECTOR,
    MESSAGE_CONTROL,
    MESSAGE_FLAGS,
    MESSAGE_TRANSFERRED,
};

static struct value decode_message(struct call_decoder *decoder, const struct shape *shape,
                                   const uint8_t *bytes, size_t size)
{
    struct msghdr header = {0};
    memcpy(&header, bytes, MIN(size, sizeof header));
    struct value *members = decode_members(decoder, shape, bytes, size);
    if (!members)
        return value_missing(VALUE_UNKNOWN);
    struct value name = decode_next(decoder, &shape_address);
    struct value control = decode_next(decoder, &shape_control);
    members[MESSAGE_NAME] = header.msg_name ? name : value_missing(VALUE_NULL);
    members[MESSAGE_VECTOR] = decode_next(decoder, &shape_vector);
    if (header.msg_control && header.msg_controllen)
        members[MESSAGE_CONTROL] = control;
    if (!decoder->is_written)
        members[MESSAGE_FLAGS] = members[MESSAGE_TRANSFERRED] = value_missing(VALUE_ABSENT);
    /* A header that was only read at exit comes without the parts that it points to. */
    if (name.state == VALUE_ABSENT)
        return value_missing(VALUE_UNREADABLE);
    return value_struct(shape, members);
}

static const struct shape shape_message = {
    KIND_STRUCT, .action = ACTION_MESSAGES, .size = sizeof(struct msghdr), .decode = decode_message,
    WITH_MEMBERS(MADE(msg_name, address), M(struct msghdr, msg_namelen, uint),
                 MADE(msg_iov, vector), MADE(msg_control, control),
                 M(struct msghdr, msg_flags, message_flags), M(struct mmsghdr, msg_len, uint))};
static const struct shape shape_messages =
    SEQUENCE(message, sizeof(struct mmsghdr), MESSAGES_MAX, .action = ACTION_MESSAGES);

static const struct shape shape_socket_option = ENUM(
    L(SO_DEBUG), L(SO_REUSEADDR), L(SO_TYPE), L(SO_ERROR), L(SO_DONTROUTE), L(SO_BROADCAST),
    L(SO_SNDBUF), L(SO_RCVBUF), L(SO_KEEPALIVE), L(SO_OOBINLINE), L(SO_PRIORITY), L(SO_LINGER),
    L(SO_REUSEPORT), L(SO_PASSCRED), L(SO_PEERCRED), L(SO_RCVLOWAT), L(SO_SNDLOWAT), L(SO_RCVTIMEO),
    L(SO_SNDTIMEO), L(SO_BINDTODEVICE), L(SO_ATTACH_FILTER), L(SO_DETACH_FILTER), L(SO_TIMESTAMP),
    L(SO_ACCEPTCONN), L(SO_PEERSEC), L(SO_SNDBUFFORCE), L(SO_RCVBUFFORCE), L(SO_TIMESTAMPNS),
    L(SO_MARK), L(SO_TIMESTAMPING), L(SO_PROTOCOL), L(SO_DOMAIN), L(SO_BUSY_POLL),
    L(SO_MAX_PACING_RATE), L(SO_INCOMING_CPU), L(SO_COOKIE), L(SO_ZEROCOPY));
static const struct shape shape_tcp_option =
    ENUM(L(TCP_NODELAY), L(TCP_MAXSEG), L(TCP_CORK), L(TCP_KEEPIDLE), L(TCP_KEEPINTVL),
         L(TCP_KEEPCNT), L(TCP_SYNCNT), L(TCP_LINGER2), L(TCP_DEFER_ACCEPT), L(TCP_WINDOW_CLAMP),
         L(TCP_INFO), L(TCP_QUICKACK), L(TCP_CONGESTION), L(TCP_MD5SIG), L(TCP_USER_TIMEOUT),
         L(TCP_FASTOPEN), L(TCP_NOTSENT_LOWAT), L(TCP_FASTOPEN_CONNECT), L(TCP_ULP));
static const struct shape shape_ip_option =
    ENUM(L(IP_TOS), L(IP_TTL), L(IP_HDRINCL), L(IP_OPTIONS), L(IP_PKTINFO), L(IP_MTU_DISCOVER),
         L(IP_RECVERR), L(IP_RECVTTL), L(IP_RECVTOS), L(IP_MTU), L(IP_FREEBIND), L(IP_TRANSPARENT),
         L(IP_BIND_ADDRESS_NO_PORT), L(IP_MULTICAST_IF), L(IP_MULTICAST_TTL), L(IP_MULTICAST_LOOP),
         L(IP_ADD_MEMBERSHIP), L(IP_DROP_MEMBERSHIP));
static const struct shape shape_ipv6_option =
    ENUM(L(IPV6_UNICAST_HOPS), L(IPV6_MULTICAST_IF), L(IPV6_MULTICAST_HOPS), L(IPV6_MULTICAST_LOOP),
         L(IPV6_ADD_MEMBERSHIP), L(IPV6_DROP_MEMBERSHIP), L(IPV6_MTU_DISCOVER), L(IPV6_MTU),
         L(IPV6_RECVERR), L(IPV6_V6ONLY), L(IPV6_RECVPKTINFO), L(IPV6_RECVHOPLIMIT),
         L(IPV6_RECVTCLASS), L(IPV6_TCLASS));

enum {
    OPTION_VALUE,
    OPTION_ON,
    OPTION_LINGER,
    OPTION_SECONDS,
    OPTION_MICROSECONDS,
    OPTION_POINTER,
};

/* An option that is none of these may be a key, so only its address is kept. */
static struct value decode_option(struct call_decoder *decoder, const struct shape *shape,
                                  const uint8_t *bytes, size_t size)
{
    struct value *members = decode_members(decoder, shape, bytes, size);
    int name = (int)decoder->arguments[1] == SOL_SOCKET ? (int)decoder->arguments[2] : 0;
    size_t first = OPTION_POINTER, last = OPTION_POINTER;
    if (name == SO_LINGER)
        first = OPTION_ON, last = OPTION_LINGER;
    else if (name == SO_RCVTIMEO || name == SO_SNDTIMEO)
        first = OPTION_SECONDS, last = OPTION_MICROSECONDS;
    else if (size == sizeof(int))
        first = last = OPTION_VALUE;
    if (members)
        members[OPTION_POINTER] = value_unsigned(decoder->arguments[3]);
    for (size_t i = 0; members && i < shape->count; i++)
        if (i < first || i > last)
            members[i] = value_missing(VALUE_ABSENT);
    return value_struct(shape, members);
}

static const struct shape shape_option = {
    KIND_STRUCT, .size = 1, .most = sizeof(struct timeval), .decode = decode_option,
    WITH_MEMBERS(AT(value, int, 0, sizeof(int)), M(struct linger, l_onoff, int),
                 M(struct linger, l_linger, int), M(struct timeval, tv_sec, long),
                 M(struct timeval, tv_usec, long), MADE(address, pointer))};

#define OPTION_LEVELS                                                                              \
    VARIANT(level, ALL_BITS, (SOL_SOCKET), long, ARG(optname, socket_option)),                     \
        VARIANT(level, ALL_BITS, (SOL_TCP), long, ARG(optname, tcp_option)),                       \
        VARIANT(level, ALL_BITS, (SOL_IP), long, ARG(optname, ip_option)),                         \
        VARIANT(level, ALL_BITS, (SOL_IPV6), long, ARG(optname, ipv6_option))

static const struct call_row rows[] = {
    CALL(socket, 41, 198, GROUP_NET, fd, ARG(family, family), ARG(type, socket_type),
         ARG(protocol, int)),
    VARIANT(family, ALL_BITS, (AF_INET, AF_INET6), fd, ARG(protocol, ip_protocol)),
    VARIANT(family, ALL_BITS, (AF_NETLINK), fd, ARG(protocol, netlink_protocol)),
    CALL(socketpair, 53, 199, GROUP_NET, long, ARG(family, family), ARG(type, socket_type),
         ARG(protocol, int), OUT(usockvec, fd_pair)),
    CALL(bind, 49, 200, GROUP_NET, long, ARG(fd, fd), IN(umyaddr, address, BY(addrlen)),
         ARG(addrlen, int)),
    CALL(listen, 50, 201, GROUP_NET, long, ARG(fd, fd), ARG(backlog, int)),
    CALL(connect, 42, 203, GROUP_NET, long, ARG(fd, fd), IN(uservaddr, address, BY(addrlen)),
         ARG(addrlen, int)),
    CALL(accept, 43, 202, GROUP_NET, fd, ARG(fd, fd),
         OUT(upeer_sockaddr, address, BY(upeer_addrlen)), OUT(upeer_addrlen, int)),
    CALL(accept4, 288, 242, GROUP_NET, fd, ARG(fd, fd),
         OUT(upeer_sockaddr, address, BY(upeer_addrlen)), OUT(upeer_addrlen, int),
         ARG(flags, socket_flags)),
    CALL(getsockname, 51, 204, GROUP_NET, long, ARG(fd, fd),
         OUT(usockaddr, address, BY(usockaddr_len)), OUT(usockaddr_len, int)),
    CALL(getpeername, 52, 205, GROUP_NET, long, ARG(fd, fd),
         OUT(usockaddr, address, BY(usockaddr_len)), OUT(usockaddr_len, int)),
    CALL(shutdown, 48, 210, GROUP_NET, long, ARG(fd, fd), ARG(how, shutdown)),
    CALL(sendto, 44, 206, GROUP_NET, long, ARG(fd, fd), IN(buff, contents, BY(len)),
         ARG(len, ulong), ARG(flags, message_flags), IN(addr, address, BY(addr_len)),
         ARG(addr_len, int)),
    CALL(recvfrom, 45, 207, GROUP_NET, long, ARG(fd, fd), OUT(ubuf, contents, BY(ret)),
         ARG(size, ulong), ARG(flags, message_flags), OUT(addr, address, BY(addr_len)),
         OUT(addr_len, int)),
    /* The result then says how much there was, and not how much was written. */
    VARIANT(flags, MSG_TRUNC, (MSG_TRUNC), long, ARG(ubuf, pointer)),
    CALL(sendmsg, 46, 211, GROUP_NET, long, ARG(fd, fd), IN(msg, message),
         ARG(flags, message_flags)),
    CALL(recvmsg, 47, 212, GROUP_NET, long, ARG(fd, fd), OUT(msg, message),
         ARG(flags, message_flags)),
    CALL(sendmmsg, 307, 269, GROUP_NET, long, ARG(fd, fd), IN(mmsg, messages, BY(vlen)),
         ARG(vlen, uint), ARG(flags, message_flags)),
    CALL(recvmmsg, 299, 243, GROUP_NET, long, ARG(fd, fd), OUT(mmsg, messages, BY(ret)),
         ARG(vlen, uint), ARG(flags, message_flags), BOTH(timeout, timespec, AS(left))),
    CALL(setsockopt, 54, 208, GROUP_NET, long, ARG(fd, fd), ARG(level, level), ARG(optname, int),
         IN(optval, option, BY(optlen)), ARG(optlen, int)),
    OPTION_LEVELS,
    CALL(getsockopt, 55, 209, GROUP_NET, long, ARG(fd, fd), ARG(level, level), ARG(optname, int),
         OUT(optval, option, BY(optlen)), OUT(optlen, int)),
    OPTION_LEVELS,
    CALL(getpmsg, 181, NA, GROUP_NET, long),
    CALL(putpmsg, 182, NA, GROUP_NET, long),
};

FAMILY(network_calls, rows);
