/* The bodies of NETLINK_SOCK_DIAG, by which ss lists Internet and Unix sockets. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "record/sources/syscalls/netlink.h"

// clang-format off
#define EACH_STATE(X) \
    X(TCP_ESTABLISHED) X(TCP_SYN_SENT) X(TCP_SYN_RECV) X(TCP_FIN_WAIT1) X(TCP_FIN_WAIT2) \
    X(TCP_TIME_WAIT) X(TCP_CLOSE) X(TCP_CLOSE_WAIT) X(TCP_LAST_ACK) X(TCP_LISTEN) X(TCP_CLOSING)
// clang-format on
#define STATE(name) L(name),
#define STATE_BIT(name) {#name, 1U << (name)},
const struct shape shape_tcp_state = SMALL_ENUM(EACH_STATE(STATE));
static const struct shape shape_states = FLAGS(EACH_STATE(STATE_BIT));

static struct value decode_port(struct call_decoder *decoder, const struct shape *shape,
                                const uint8_t *bytes, size_t size)
{
    (void)decoder, (void)shape;
    return value_unsigned(ntohs((uint16_t)load_unsigned(bytes, size)));
}

static const struct shape shape_port = {KIND_UNSIGNED, .size = 2, .decode = decode_port};
static const struct shape shape_cookie = SEQUENCE(uint, sizeof(uint32_t), 2);

enum {
    ID_SOURCE = 2,
    ID_DESTINATION,
};

#define I(name, shape) M(struct inet_diag_sockid, name, shape)
static const struct shape shape_socket_id =
    STRUCT(struct inet_diag_sockid, I(idiag_sport, port), I(idiag_dport, port),
           MADE(idiag_src, ip_address), MADE(idiag_dst, ip_address), I(idiag_if, uint),
           I(idiag_cookie, cookie));
#undef I

/* Both bodies start with the family, which says how long the addresses in their `id` are. */
static struct value decode_inet(struct call_decoder *decoder, const struct shape *shape,
                                const uint8_t *bytes, size_t size)
{
    struct value body = decode_netlink_body(decoder, shape, bytes, size);
    size_t length = bytes[0] == AF_INET6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
    for (uint32_t i = 0; value_exists(&body) && i < shape->count; i++) {
        if (shape->members[i].shape != &shape_socket_id || !value_exists(&body.items[i]))
            continue;
        struct value *members = decoder->values + (body.items[i].items - decoder->values);
        const uint8_t *id = bytes + shape->members[i].offset;
        members[ID_SOURCE] = decode_bytes(
            decoder, &shape_ip_address, id + offsetof(struct inet_diag_sockid, idiag_src), length);
        members[ID_DESTINATION] = decode_bytes(
            decoder, &shape_ip_address, id + offsetof(struct inet_diag_sockid, idiag_dst), length);
    }
    return body;
}

#define INET_BODY(type, ...)                                                                       \
    {                                                                                              \
        KIND_STRUCT, .size = sizeof(type), .decode = decode_inet,                                  \
                     WITH_MEMBERS(__VA_ARGS__, OTHER_ATTRIBUTES)                                   \
    }

#define E(name)                                                                                    \
    {                                                                                              \
#name, 1U << ((name)-1)                                                                    \
    }
static const struct shape shape_extensions =
    FLAGS(E(INET_DIAG_MEMINFO), E(INET_DIAG_INFO), E(INET_DIAG_VEGASINFO), E(INET_DIAG_CONG),
          E(INET_DIAG_TOS), E(INET_DIAG_TCLASS), E(INET_DIAG_SKMEMINFO), E(INET_DIAG_SHUTDOWN));
#undef E

#define Q(name, shape) M(struct inet_diag_req_v2, name, shape)
const struct shape shape_inet_question =
    INET_BODY(struct inet_diag_req_v2, Q(sdiag_family, family), Q(sdiag_protocol, ip_protocol),
              Q(idiag_ext, extensions), Q(idiag_states, states), Q(id, socket_id));
#undef Q

#define T(name) M(struct tcp_info, name, uint)
static const struct shape shape_connection =
    STRUCT(struct tcp_info, T(tcpi_rto), T(tcpi_snd_mss), T(tcpi_unacked), T(tcpi_rtt),
           T(tcpi_rttvar), T(tcpi_snd_cwnd), T(tcpi_total_retrans));
#undef T
static const struct shape shape_memory = STRUCT(
    struct inet_diag_meminfo, M(struct inet_diag_meminfo, idiag_rmem, uint),
    M(struct inet_diag_meminfo, idiag_wmem, uint), M(struct inet_diag_meminfo, idiag_fmem, uint),
    M(struct inet_diag_meminfo, idiag_tmem, uint));
#define K(name)                                                                                    \
    {                                                                                              \
#name, &shape_uint, (name) * sizeof(uint32_t), sizeof(uint32_t)                            \
    }
static const struct shape shape_socket_memory = STRUCT(
    uint32_t[SK_MEMINFO_VARS], K(SK_MEMINFO_RMEM_ALLOC), K(SK_MEMINFO_RCVBUF),
    K(SK_MEMINFO_WMEM_ALLOC), K(SK_MEMINFO_SNDBUF), K(SK_MEMINFO_FWD_ALLOC),
    K(SK_MEMINFO_WMEM_QUEUED), K(SK_MEMINFO_OPTMEM), K(SK_MEMINFO_BACKLOG), K(SK_MEMINFO_DROPS));
#undef K
static const struct shape shape_inodes = SEQUENCE(uint, sizeof(uint32_t), 0);
static const struct shape shape_bbr = STRUCT(
    struct tcp_bbr_info, M(struct tcp_bbr_info, bbr_bw_lo, uint),
    M(struct tcp_bbr_info, bbr_bw_hi, uint), M(struct tcp_bbr_info, bbr_min_rtt, uint),
    M(struct tcp_bbr_info, bbr_pacing_gain, uint), M(struct tcp_bbr_info, bbr_cwnd_gain, uint));

#define D(name, shape) M(struct inet_diag_msg, name, shape)
const struct shape shape_inet_answer = INET_BODY(
    struct inet_diag_msg, D(idiag_family, family), D(idiag_state, tcp_state), D(idiag_timer, uint),
    D(idiag_retrans, uint), D(id, socket_id), D(idiag_expires, uint), D(idiag_rqueue, uint),
    D(idiag_wqueue, uint), D(idiag_uid, id), D(idiag_inode, uint), A(INET_DIAG_MEMINFO, memory),
    A(INET_DIAG_INFO, connection), A(INET_DIAG_CONG, text), A(INET_DIAG_SKMEMINFO, socket_memory),
    A(INET_DIAG_BBRINFO, bbr), A(INET_DIAG_SOCKOPT, hex32), A(INET_DIAG_TOS, ulong),
    A(INET_DIAG_TCLASS, ulong), A(INET_DIAG_SHUTDOWN, ulong), A(INET_DIAG_PROTOCOL, ulong),
    A(INET_DIAG_SKV6ONLY, ulong), A(INET_DIAG_MARK, ulong), A(INET_DIAG_CLASS_ID, ulong),
    A(INET_DIAG_CGROUP_ID, ulong));
#undef D

static const struct shape shape_shown =
    FLAGS(L(UDIAG_SHOW_NAME), L(UDIAG_SHOW_VFS), L(UDIAG_SHOW_PEER), L(UDIAG_SHOW_ICONS),
          L(UDIAG_SHOW_RQLEN), L(UDIAG_SHOW_MEMINFO), L(UDIAG_SHOW_UID));

#define Q(name, shape) M(struct unix_diag_req, name, shape)
const struct shape shape_unix_question = BODY(
    sizeof(struct unix_diag_req), Q(sdiag_family, family), Q(sdiag_protocol, uint),
    Q(udiag_states, states), Q(udiag_ino, uint), Q(udiag_show, shown), Q(udiag_cookie, cookie));
#undef Q

static struct value decode_unix_name(struct call_decoder *decoder, const struct shape *shape,
                                     const uint8_t *bytes, size_t size)
{
    (void)shape;
    size = MIN(size, UNIX_NAME_MAX);
    char *text = size ? decoder_text(decoder, size) : NULL;
    if (!text)
        return value_missing(VALUE_UNKNOWN);
    return value_bytes(text, put_unix_name(text, (const char *)bytes, size) - text);
}

static const struct shape shape_unix_name = {KIND_STRING, .decode = decode_unix_name};
static const struct shape shape_unix_file =
    STRUCT(struct unix_diag_vfs, M(struct unix_diag_vfs, udiag_vfs_ino, uint),
           M(struct unix_diag_vfs, udiag_vfs_dev, uint));
static const struct shape shape_unix_queues =
    STRUCT(struct unix_diag_rqlen, M(struct unix_diag_rqlen, udiag_rqueue, uint),
           M(struct unix_diag_rqlen, udiag_wqueue, uint));

#define D(name, shape) M(struct unix_diag_msg, name, shape)
const struct shape shape_unix_answer =
    BODY(sizeof(struct unix_diag_msg), D(udiag_family, family), D(udiag_type, socket_type),
         D(udiag_state, tcp_state), D(udiag_ino, uint), D(udiag_cookie, cookie),
         A(UNIX_DIAG_NAME, unix_name), A(UNIX_DIAG_VFS, unix_file), A(UNIX_DIAG_PEER, uint),
         A(UNIX_DIAG_ICONS, inodes), A(UNIX_DIAG_RQLEN, unix_queues),
         A(UNIX_DIAG_MEMINFO, socket_memory), A(UNIX_DIAG_SHUTDOWN, uint), A(UNIX_DIAG_UID, id));
#undef D
