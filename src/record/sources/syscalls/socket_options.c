/* The names and values of setsockopt's and getsockopt's options. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/socket.h>

#include <linux/if_packet.h>
#include <linux/netlink.h>

#include "record/sources/syscalls/rows.h"

const struct shape shape_level =
    ENUM(L(SOL_IP), L(SOL_SOCKET), L(SOL_TCP), {"SOL_UDP", IPPROTO_UDP}, L(SOL_IPV6), L(SOL_ICMPV6),
         L(SOL_RAW), L(SOL_PACKET), L(SOL_NETLINK), L(SOL_ALG), L(SOL_TLS), L(SOL_XDP));
const struct shape shape_socket_option = ENUM(
    L(SO_DEBUG), L(SO_REUSEADDR), L(SO_TYPE), L(SO_ERROR), L(SO_DONTROUTE), L(SO_BROADCAST),
    L(SO_SNDBUF), L(SO_RCVBUF), L(SO_KEEPALIVE), L(SO_OOBINLINE), L(SO_PRIORITY), L(SO_LINGER),
    L(SO_REUSEPORT), L(SO_PASSCRED), L(SO_PEERCRED), L(SO_RCVLOWAT), L(SO_SNDLOWAT), L(SO_RCVTIMEO),
    L(SO_SNDTIMEO), L(SO_BINDTODEVICE), L(SO_ATTACH_FILTER), L(SO_DETACH_FILTER), L(SO_TIMESTAMP),
    L(SO_ACCEPTCONN), L(SO_PEERSEC), L(SO_SNDBUFFORCE), L(SO_RCVBUFFORCE), L(SO_TIMESTAMPNS),
    L(SO_MARK), L(SO_TIMESTAMPING), L(SO_PROTOCOL), L(SO_DOMAIN), L(SO_BUSY_POLL),
    L(SO_MAX_PACING_RATE), L(SO_INCOMING_CPU), L(SO_COOKIE), L(SO_ZEROCOPY), L(SO_PASSSEC),
    L(SO_PEERGROUPS), L(SO_PEEK_OFF), L(SO_RXQ_OVFL), L(SO_ATTACH_BPF), L(SO_LOCK_FILTER),
    L(SO_ATTACH_REUSEPORT_CBPF), L(SO_ATTACH_REUSEPORT_EBPF), L(SO_BINDTOIFINDEX), L(SO_MEMINFO),
    L(SO_NETNS_COOKIE), L(SO_RCVTIMEO_NEW), L(SO_SNDTIMEO_NEW), L(SO_TIMESTAMP_NEW),
    {"SO_PASSPIDFD", 76}, {"SO_PEERPIDFD", 77});
const struct shape shape_tcp_option =
    ENUM(L(TCP_NODELAY), L(TCP_MAXSEG), L(TCP_CORK), L(TCP_KEEPIDLE), L(TCP_KEEPINTVL),
         L(TCP_KEEPCNT), L(TCP_SYNCNT), L(TCP_LINGER2), L(TCP_DEFER_ACCEPT), L(TCP_WINDOW_CLAMP),
         L(TCP_INFO), L(TCP_QUICKACK), L(TCP_CONGESTION), L(TCP_MD5SIG), L(TCP_USER_TIMEOUT),
         L(TCP_FASTOPEN), L(TCP_NOTSENT_LOWAT), L(TCP_FASTOPEN_CONNECT), L(TCP_ULP));
const struct shape shape_ip_option =
    ENUM(L(IP_TOS), L(IP_TTL), L(IP_HDRINCL), L(IP_OPTIONS), L(IP_PKTINFO), L(IP_MTU_DISCOVER),
         L(IP_RECVERR), L(IP_RECVTTL), L(IP_RECVTOS), L(IP_MTU), L(IP_FREEBIND), L(IP_TRANSPARENT),
         L(IP_BIND_ADDRESS_NO_PORT), L(IP_MULTICAST_IF), L(IP_MULTICAST_TTL), L(IP_MULTICAST_LOOP),
         L(IP_ADD_MEMBERSHIP), L(IP_DROP_MEMBERSHIP));
const struct shape shape_ipv6_option =
    ENUM(L(IPV6_UNICAST_HOPS), L(IPV6_MULTICAST_IF), L(IPV6_MULTICAST_HOPS), L(IPV6_MULTICAST_LOOP),
         L(IPV6_ADD_MEMBERSHIP), L(IPV6_DROP_MEMBERSHIP), L(IPV6_MTU_DISCOVER), L(IPV6_MTU),
         L(IPV6_RECVERR), L(IPV6_V6ONLY), L(IPV6_RECVPKTINFO), L(IPV6_RECVHOPLIMIT),
         L(IPV6_RECVTCLASS), L(IPV6_TCLASS));
const struct shape shape_udp_option = ENUM(L(UDP_CORK), L(UDP_ENCAP), L(UDP_SEGMENT), L(UDP_GRO));
const struct shape shape_netlink_option = ENUM(
    L(NETLINK_ADD_MEMBERSHIP), L(NETLINK_DROP_MEMBERSHIP), L(NETLINK_PKTINFO),
    L(NETLINK_BROADCAST_ERROR), L(NETLINK_NO_ENOBUFS), L(NETLINK_LISTEN_ALL_NSID),
    L(NETLINK_LIST_MEMBERSHIPS), L(NETLINK_CAP_ACK), L(NETLINK_EXT_ACK), L(NETLINK_GET_STRICT_CHK));
const struct shape shape_packet_option =
    ENUM(L(PACKET_ADD_MEMBERSHIP), L(PACKET_DROP_MEMBERSHIP), L(PACKET_RX_RING),
         L(PACKET_STATISTICS), L(PACKET_AUXDATA), L(PACKET_VERSION), L(PACKET_HDRLEN),
         L(PACKET_RESERVE), L(PACKET_TX_RING), L(PACKET_FANOUT), L(PACKET_QDISC_BYPASS));

enum option_member {
    OPTION_VALUE,
    OPTION_ERROR,
    OPTION_ON,
    OPTION_LINGER,
    OPTION_SECONDS,
    OPTION_MICROSECONDS,
    OPTION_PID,
    OPTION_UID,
    OPTION_GID,
    OPTION_NAME,
    OPTION_STATE,
    OPTION_RETRANSMITTED = OPTION_STATE + 5,
    OPTION_POINTER,
};

/* Which of the members apply to an option. */
static const struct option_form {
    int level, name;
    enum option_member first, last;
} forms[] = {
    {SOL_SOCKET, SO_ERROR, OPTION_VALUE, OPTION_ERROR},
    {SOL_SOCKET, SO_LINGER, OPTION_ON, OPTION_LINGER},
    {SOL_SOCKET, SO_RCVTIMEO_OLD, OPTION_SECONDS, OPTION_MICROSECONDS},
    {SOL_SOCKET, SO_SNDTIMEO_OLD, OPTION_SECONDS, OPTION_MICROSECONDS},
    {SOL_SOCKET, SO_RCVTIMEO_NEW, OPTION_SECONDS, OPTION_MICROSECONDS},
    {SOL_SOCKET, SO_SNDTIMEO_NEW, OPTION_SECONDS, OPTION_MICROSECONDS},
    {SOL_SOCKET, SO_PEERCRED, OPTION_PID, OPTION_GID},
    {SOL_SOCKET, SO_BINDTODEVICE, OPTION_NAME, OPTION_NAME},
    {SOL_SOCKET, SO_PEERSEC, OPTION_NAME, OPTION_NAME},
    {SOL_TCP, TCP_CONGESTION, OPTION_NAME, OPTION_NAME},
    {SOL_TCP, TCP_ULP, OPTION_NAME, OPTION_NAME},
    {SOL_TCP, TCP_INFO, OPTION_STATE, OPTION_RETRANSMITTED},
};

/* An option that is no int and none of those may be a key, so only its address is kept. */
static struct option_form form_of(int level, int name, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (forms[i].level == level && forms[i].name == name)
            return forms[i];
    enum option_member only = size == sizeof(int) ? OPTION_VALUE : OPTION_POINTER;
    return (struct option_form){level, name, only, only};
}

static struct value decode_option(struct call_decoder *decoder, const struct shape *shape,
                                  const uint8_t *bytes, size_t size)
{
    struct option_form form = form_of((int)decoder->arguments[1], (int)decoder->arguments[2], size);
    struct value *members = decode_members(decoder, shape, bytes, size);
    if (!members)
        return value_missing(VALUE_UNKNOWN);
    members[OPTION_POINTER] = value_unsigned(decoder->arguments[3]);
    if (form.first == OPTION_NAME)
        members[OPTION_NAME] = decode_bytes(decoder, &shape_text, bytes, size);
    if (form.first == OPTION_SECONDS && decoder->narrowing && form.name < SO_RCVTIMEO_NEW) {
        members[OPTION_SECONDS] = members[OPTION_ON];
        members[OPTION_MICROSECONDS] = members[OPTION_LINGER];
    }
    for (size_t i = 0; i < shape->count; i++)
        if (i < form.first || i > form.last)
            members[i] = value_missing(VALUE_ABSENT);
    return value_struct(shape, members);
}

#define T(name) M(struct tcp_info, name, uint)
const struct shape shape_option = {
    KIND_STRUCT, .size = 1, .most = SOCKET_ADDRESS_MAX, .decode = decode_option,
    WITH_MEMBERS(AT(value, int, 0, sizeof(int)), AT(error, error, 0, sizeof(int)),
                 M(struct linger, l_onoff, int), M(struct linger, l_linger, int),
                 M(struct timeval, tv_sec, long), M(struct timeval, tv_usec, long),
                 M(struct ucred, pid, int), M(struct ucred, uid, id), M(struct ucred, gid, id),
                 MADE(name, string), M(struct tcp_info, tcpi_state, tcp_state), T(tcpi_snd_mss),
                 T(tcpi_rtt), T(tcpi_rttvar), T(tcpi_snd_cwnd), T(tcpi_total_retrans),
                 MADE(address, pointer))};
