/* Sockets. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <linux/netlink.h>

#include "record/sources/syscalls/rows.h"

#define SOCKET_TYPE 0xf

const struct shape shape_family =
    ENUM(L(AF_UNSPEC), L(AF_UNIX), L(AF_INET), L(AF_INET6), L(AF_BRIDGE), L(AF_KEY), L(AF_NETLINK),
         L(AF_PACKET), L(AF_RDS), L(AF_CAN), L(AF_TIPC), L(AF_BLUETOOTH), L(AF_ALG), L(AF_VSOCK),
         L(AF_SMC), L(AF_XDP));
const struct shape shape_socket_type = FLAGS(
    PART(SOCK_STREAM, SOCKET_TYPE), PART(SOCK_DGRAM, SOCKET_TYPE), PART(SOCK_RAW, SOCKET_TYPE),
    PART(SOCK_RDM, SOCKET_TYPE), PART(SOCK_SEQPACKET, SOCKET_TYPE), PART(SOCK_PACKET, SOCKET_TYPE),
    L(SOCK_CLOEXEC), L(SOCK_NONBLOCK));
static const struct shape shape_socket_flags = FLAGS(L(SOCK_CLOEXEC), L(SOCK_NONBLOCK));
const struct shape shape_ip_protocol = {
    KIND_ENUM, .is_unsigned_enum = true, .size = 4,
    WITH_LABELS(L(IPPROTO_IP), L(IPPROTO_ICMP), L(IPPROTO_IGMP), L(IPPROTO_TCP), L(IPPROTO_UDP),
                L(IPPROTO_IPV6), L(IPPROTO_GRE), L(IPPROTO_ICMPV6), L(IPPROTO_SCTP),
                L(IPPROTO_UDPLITE), L(IPPROTO_RAW), L(IPPROTO_MPTCP))};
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

const struct shape shape_address = {
    KIND_STRUCT, .size = 1, .most = SOCKET_ADDRESS_MAX, .decode = decode_address,
    WITH_MEMBERS(AT(family, family, 0, sizeof(sa_family_t)), MADE(addr, string), MADE(port, uint),
                 MADE(scope_id, uint), MADE(path, string), MADE(nl_pid, uint),
                 MADE(nl_groups, hex32))};

static const struct shape shape_fds = SEQUENCE(fd, sizeof(int), 0);
static const struct shape shape_control_type =
    ENUM(L(SCM_RIGHTS), L(SCM_CREDENTIALS), {"SCM_SECURITY", 3}, {"SCM_PIDFD", CONTROL_PIDFD},
         L(SO_TIMESTAMP), L(SO_TIMESTAMPNS), L(SO_TIMESTAMPING));
static const struct shape shape_credentials = STRUCT(
    struct ucred, M(struct ucred, pid, int), M(struct ucred, uid, id), M(struct ucred, gid, id));

enum {
    CONTROL_LENGTH,
    CONTROL_LEVEL,
    CONTROL_TYPE,
    CONTROL_NAME,
    CONTROL_FDS,
    CONTROL_CREDENTIALS,
};

static const struct shape shape_control_message = {
    KIND_STRUCT,
    WITH_MEMBERS(MADE(cmsg_len, ulong), MADE(cmsg_level, level), MADE(cmsg_type, int),
                 MADE(kind, control_type), MADE(fds, fds), MADE(credentials, credentials))};

/* `bytes` start after the length, and `size` is what there is of the rest. */
static void decode_control_message(struct call_decoder *decoder, const uint8_t *bytes, size_t size,
                                   struct value *members)
{
    int32_t kind[2];
    memcpy(kind, bytes, sizeof kind);
    members[CONTROL_LEVEL] = value_signed(kind[0]);
    members[CONTROL_TYPE] = value_signed(kind[1]);
    if (kind[0] != SOL_SOCKET)
        return;
    members[CONTROL_NAME] = value_signed(kind[1]);
    bytes += sizeof kind, size -= sizeof kind;
    if (kind[1] == SCM_RIGHTS || kind[1] == CONTROL_PIDFD)
        members[CONTROL_FDS] = decode_bytes(decoder, &shape_fds, bytes, size);
    else if (kind[1] == SCM_CREDENTIALS)
        members[CONTROL_CREDENTIALS] = decode_bytes(decoder, &shape_credentials, bytes, size);
}

static struct value decode_control(struct call_decoder *decoder, const struct shape *shape,
                                   const uint8_t *bytes, size_t size)
{
    const struct shape *element = shape->members->shape;
    size_t word = decoder_word_size(decoder), header = word + 2 * sizeof(int), count = 0;
    struct value *items = decoder_values(decoder, size / header);
    for (size_t offset = 0; items && offset + header <= size;) {
        uint64_t whole = load_unsigned(bytes + offset, word), length = MIN(whole, size - offset);
        if (length < header)
            break;
        struct value *members = decode_members(decoder, element, bytes, 0);
        if (members) {
            members[CONTROL_LENGTH] = value_unsigned(whole);
            decode_control_message(decoder, bytes + offset + word, length - word, members);
            if (length < whole && value_exists(&members[CONTROL_FDS]))
                members[CONTROL_FDS].state = VALUE_TRUNCATED;
        }
        items[count++] = value_struct(element, members);
        offset += ALIGN_UP(length, word);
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
    /* Each member takes one word, whatever the program's words are. */
    uintptr_t words[sizeof(struct msghdr) / sizeof(uintptr_t)] = {0};
    size_t word = decoder_word_size(decoder);
    for (size_t i = 0; i < MIN(COUNT_OF(words), size / word); i++)
        words[i] = load_unsigned(bytes + i * word, word);
    struct msghdr header;
    memcpy(&header, words, sizeof header);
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
    KIND_STRUCT,
    .action = ACTION_MESSAGES,
    .halves = NARROW_WORDS,
    .size = sizeof(struct msghdr),
    .decode = decode_message,
    WITH_MEMBERS(MADE(msg_name, address), M(struct msghdr, msg_namelen, uint),
                 MADE(msg_iov, vector), MADE(msg_control, control),
                 M(struct msghdr, msg_flags, message_flags), M(struct mmsghdr, msg_len, uint))};
static const struct shape shape_messages =
    SEQUENCE(message, sizeof(struct mmsghdr), MESSAGES_MAX, .action = ACTION_MESSAGES,
             .halves = NARROW_WORDS);

static const struct shape shape_length_sent =
    WORD_STRUCT(struct mmsghdr, M(struct mmsghdr, msg_len, uint));
static const struct shape shape_lengths_sent =
    SEQUENCE(length_sent, sizeof(struct mmsghdr), CHUNK_SIZE / sizeof(struct mmsghdr),
             .halves = NARROW_WORDS);

#define NETLINK(shape, pass, from) EXTRA(netlink, shape, pass, from, WHEN(IF_POSITIVE))
#define OPTION_LEVELS                                                                              \
    VARIANT(level, ALL_BITS, (SOL_SOCKET), long, ARG(optname, socket_option)),                     \
        VARIANT(level, ALL_BITS, (SOL_TCP), long, ARG(optname, tcp_option)),                       \
        VARIANT(level, ALL_BITS, (SOL_IP), long, ARG(optname, ip_option)),                         \
        VARIANT(level, ALL_BITS, (SOL_IPV6), long, ARG(optname, ipv6_option)),                     \
        VARIANT(level, ALL_BITS, (IPPROTO_UDP), long, ARG(optname, udp_option)),                   \
        VARIANT(level, ALL_BITS, (SOL_NETLINK), long, ARG(optname, netlink_option)),               \
        VARIANT(level, ALL_BITS, (SOL_PACKET), long, ARG(optname, packet_option))

static const struct call_row rows[] = {
    CALL(socket, 41, 198, 359, 281, GROUP_NET, fd, ARG(family, family), ARG(type, socket_type),
         ARG(protocol, int)),
    VARIANT(family, ALL_BITS, (AF_INET, AF_INET6), fd, ARG(protocol, ip_protocol)),
    VARIANT(family, ALL_BITS, (AF_NETLINK), fd, ARG(protocol, netlink_protocol)),
    CALL(socketpair, 53, 199, 360, 288, GROUP_NET, long, ARG(family, family),
         ARG(type, socket_type), ARG(protocol, int), OUT(usockvec, fd_pair)),
    CALL(bind, 49, 200, 361, 282, GROUP_NET, long, ARG(fd, fd), IN(umyaddr, address, BY(addrlen)),
         ARG(addrlen, int)),
    CALL(listen, 50, 201, 363, 284, GROUP_NET, long, ARG(fd, fd), ARG(backlog, int)),
    CALL(connect, 42, 203, 362, 283, GROUP_NET, long, ARG(fd, fd),
         IN(uservaddr, address, BY(addrlen)), ARG(addrlen, int)),
    CALL(accept, 43, 202, NA, 285, GROUP_NET, fd, ARG(fd, fd),
         OUT(upeer_sockaddr, address, BY(upeer_addrlen)), OUT(upeer_addrlen, int)),
    CALL(accept4, 288, 242, 364, 366, GROUP_NET, fd, ARG(fd, fd),
         OUT(upeer_sockaddr, address, BY(upeer_addrlen)), OUT(upeer_addrlen, int),
         ARG(flags, socket_flags)),
    CALL(getsockname, 51, 204, 367, 286, GROUP_NET, long, ARG(fd, fd),
         OUT(usockaddr, address, BY(usockaddr_len)), OUT(usockaddr_len, int)),
    CALL(getpeername, 52, 205, 368, 287, GROUP_NET, long, ARG(fd, fd),
         OUT(usockaddr, address, BY(usockaddr_len)), OUT(usockaddr_len, int)),
    CALL(shutdown, 48, 210, 373, 293, GROUP_NET, long, ARG(fd, fd), ARG(how, shutdown)),
    CALL(sendto, 44, 206, 369, 290, GROUP_NET, long, ARG(fd, fd), IN(buff, contents, BY(len)),
         ARG(len, ulong), ARG(flags, message_flags), IN(addr, address, BY(addr_len)),
         ARG(addr_len, int), NETLINK(netlink, PASS_IN, buff)),
    CALL(recvfrom, 45, 207, 371, 292, GROUP_NET, long, ARG(fd, fd), OUT(ubuf, contents, BY(ret)),
         ARG(size, ulong), ARG(flags, message_flags), OUT(addr, address, BY(addr_len)),
         OUT(addr_len, int), NETLINK(netlink, PASS_OUT, ubuf)),
    /* The result then says how much there was, and not how much was written. */
    VARIANT(flags, MSG_TRUNC, (MSG_TRUNC), long, ARG(ubuf, pointer)),
    CALL(send, NA, NA, NA, 289, GROUP_NET, long, ARG(fd, fd), IN(buff, contents, BY(len)),
         ARG(len, ulong), ARG(flags, message_flags), NETLINK(netlink, PASS_IN, buff)),
    CALL(recv, NA, NA, NA, 291, GROUP_NET, long, ARG(fd, fd), OUT(ubuf, contents, BY(ret)),
         ARG(size, ulong), ARG(flags, message_flags), NETLINK(netlink, PASS_OUT, ubuf)),
    VARIANT(flags, MSG_TRUNC, (MSG_TRUNC), long, ARG(ubuf, pointer)),
    CALL(sendmsg, 46, 211, 370, 296, GROUP_NET, long, ARG(fd, fd), IN(msg, message),
         ARG(flags, message_flags), NETLINK(netlink_message, PASS_IN, msg)),
    CALL(recvmsg, 47, 212, 372, 297, GROUP_NET, long, ARG(fd, fd), OUT(msg, message),
         ARG(flags, message_flags), NETLINK(netlink_message, PASS_OUT, msg)),
    CALL(sendmmsg, 307, 269, 345, 374, GROUP_NET, long, ARG(fd, fd), IN(mmsg, messages, BY(vlen)),
         ARG(vlen, uint), ARG(flags, message_flags),
         EXTRA(sent, lengths_sent, PASS_OUT, mmsg, BY(ret))),
    CALL(recvmmsg, 299, 243, 337, 365, GROUP_NET, long, ARG(fd, fd), OUT(mmsg, messages, BY(ret)),
         ARG(vlen, uint), ARG(flags, message_flags), BOTH(timeout, timespec, AS(left))),
    ALIAS(recvmmsg_time64, 417, 417),
    CALL(setsockopt, 54, 208, 366, 294, GROUP_NET, long, ARG(fd, fd), ARG(level, level),
         ARG(optname, int), IN(optval, option, BY(optlen)), ARG(optlen, int)),
    OPTION_LEVELS,
    CALL(getsockopt, 55, 209, 365, 295, GROUP_NET, long, ARG(fd, fd), ARG(level, level),
         ARG(optname, int), OUT(optval, option, BY(optlen)), OUT(optlen, int)),
    OPTION_LEVELS,
    CALL(getpmsg, 181, NA, 188, NA, GROUP_NET, long),
    CALL(putpmsg, 182, NA, 189, NA, GROUP_NET, long),
};

FAMILY(network_calls, rows);
