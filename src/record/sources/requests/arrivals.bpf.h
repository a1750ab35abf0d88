/*
 * When bytes reached a socket.
 *
 * Bytes arrive in an interrupt or in the sender's thread, often on a connection that nobody has
 * accepted yet, so there is no telling then whether a traced process will read them. The time of
 * each arrival is therefore noted for every server's socket, with the positions of its bytes and
 * nothing of their contents. A traced read takes the notes along, and the recorder matches them by
 * position. A note that is stale, or was never made, matches nothing, and the time is then unknown.
 */
#pragma once

#include "record/sources/common/socket_records.h"
#include "record/sources/common/sockets.bpf.h"

#define SOCK_STREAM 1
#define IPPROTO_TCP 6
#define IPPROTO_MPTCP 262

const volatile struct request_constants request_settings SEC(".rodata.requests");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, WATCHED_SOCKETS_MOST);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct watched_socket));
} watched SEC(".maps");

static const struct watched_socket unwatched;

static __always_inline struct watched_socket *watch(__u64 sock)
{
    struct watched_socket *known = bpf_map_lookup_elem(&watched, &sock);
    if (known)
        return known;
    bpf_map_update_elem(&watched, &sock, &unwatched, BPF_NOEXIST);
    return bpf_map_lookup_elem(&watched, &sock);
}

/*
 * What a client receives matters only after a traced process has connected or sent on its socket.
 * These marks, by a hash of the socket, spare most other clients the look-up, which misses caches.
 */
#define CLIENT_MARK_BITS 12
static __u8 client_marks[1 << CLIENT_MARK_BITS];

static __always_inline __u8 *client_mark(__u64 sock)
{
    __u64 index = sock * 0x9e3779b97f4a7c15ULL >> (64 - CLIENT_MARK_BITS);
    CLAMP(index, sizeof client_marks - 1);
    return &client_marks[index];
}

/*
 * A TCP socket inherits its listener's backlog, but that may be 0. It also keeps the interface by
 * which its handshake came, in a field for multicast that no program can set on a stream.
 */
static __always_inline bool is_from_listener(__u64 sock)
{
    if (READ_AS(__u32, sock, sock, sk_max_ack_backlog))
        return true;
    if (READ_AS(__u16, sock_common, sock, skc_family) == AF_INET)
        return OFFSET(inet_sock, mc_index) && READ_AS(__u32, inet_sock, sock, mc_index);
    return OFFSET(ipv6_pinfo, mcast_oif) &&
           READ_AS(__u32, ipv6_pinfo, READ(inet_sock, sock, pinet6), mcast_oif);
}

static __always_inline bool is_untraced_client(__u64 sock)
{
    return !is_from_listener(sock) && !*client_mark(sock);
}

/* While all slots hold unread bytes, the newer arrival is the one to go without. */
static __always_inline void note_arrival(struct watched_socket *socket, __u32 start, __u32 end,
                                         __u32 read_position)
{
    __u64 slot = socket->next_slot;
    CLAMP(slot, ARRIVALS_KEPT - 1);
    struct arrival *arrival = &socket->arrivals[slot];
    if (arrival->end - read_position - 1 < start - read_position)
        return;
    *arrival = (struct arrival){start, end, bpf_ktime_get_ns()};
    socket->next_slot = slot == ARRIVALS_KEPT - 1 ? 0 : slot + 1;
}

/* Before TCP takes a segment in. Only one that continues the stream makes bytes readable. */
SEC("raw_tp/tcp_probe")
int weft_segment(__u64 *context)
{
    __u64 sock = context[0], control = context[1] + OFFSET(sk_buff, cb);
    __u32 start = READ_AS(__u32, tcp_skb_cb, control, seq);
    __u32 end = READ_AS(__u32, tcp_skb_cb, control, end_seq);
    if (start == end || is_untraced_client(sock))
        return 0;
    __u32 expected = READ_AS(__u32, tcp_sock, sock, rcv_nxt);
    bool is_only_fin = end - start == 1 && READ_AS(__u8, tcp_skb_cb, control, tcp_flags) & 1;
    if (is_only_fin || position_is_before(expected, start) || !position_is_before(expected, end))
        return 0;
    struct watched_socket *socket = watch(sock);
    if (socket)
        note_arrival(socket, expected, end, READ_AS(__u32, tcp_sock, sock, copied_seq));
    return 0;
}

static __always_inline __u32 queued_buffers(__u64 sock)
{
    return READ_AS(__u32, sock, sock, queue_length);
}

/* The count of positions starts afresh whenever the new bytes are the only unread ones. */
static __always_inline void note_unix_arrival(__u64 sock, __u32 size, bool is_alone)
{
    struct watched_socket *socket = watch(sock);
    if (!socket)
        return;
    __u32 start = socket->arrived_position;
    if (is_alone) {
        socket->read_position = start;
        socket->is_in_step = true;
    }
    note_arrival(socket, start, start + size, socket->read_position);
    socket->arrived_position = start + size;
}

/* After a buffer has been queued. */
static __always_inline int note_unix_data(__u64 sock)
{
    if (READ_AS(__u16, sock_common, sock, skc_family) != AF_UNIX ||
        READ_AS(__u16, sock, sock, sk_type) != SOCK_STREAM)
        return 0;
    __u64 last = READ(sock, sock, queue_last);
    __u32 count = queued_buffers(sock);
    if (count && last != sock + OFFSET(sock, queue))
        note_unix_arrival(sock, READ_AS(__u32, sk_buff, last, len), count == 1);
    return 0;
}

SEC("raw_tp/sk_data_ready")
int weft_data_ready(__u64 *context)
{
    return note_unix_data(context[0]);
}

static __always_inline __u64 inode_of_sock(__u64 sock)
{
    __u64 socket = READ(sock, sock, sk_socket);
    return socket ? file_inode_number(READ(socket, socket, file)) : 0;
}

/*
 * Before Linux 6.4 nothing tells of arrivals on Unix sockets, but a traced sender does. Its size is
 * not known yet, so the note holds for one read, and a further send cuts it down to the first
 * buffer.
 */
static __always_inline void note_unix_sending(__u64 sock, __u64 inode)
{
    __u64 peer = READ(unix_sock, sock, peer);
    struct watched_socket *socket = peer ? watch(peer) : NULL;
    if (!socket)
        return;
    if (queued_buffers(peer)) {
        socket->arrivals[0].end = READ_AS(__u32, sk_buff, READ(sock, peer, queue), len);
        return;
    }
    socket->arrivals[0] = (struct arrival){0, 1U << 30, bpf_ktime_get_ns()};
    socket->read_position = 0;
    socket->sender_inode = inode;
    socket->is_in_step = true;
}

/* Whether the notes are of the bytes that come next. */
static __always_inline bool is_unix_in_step(const struct watched_socket *socket, __u64 sock)
{
    return socket->is_in_step &&
           (request_settings.hears_unix_arrivals ||
            socket->sender_inode == inode_of_sock(READ(unix_sock, sock, peer)));
}

/* Counts a read of a Unix socket. False if the count disagrees with what the socket still holds. */
static __always_inline bool count_unix_read(struct watched_socket *socket, __u64 sock, __u32 size)
{
    __u32 position = socket->read_position += size;
    bool is_in_step = is_unix_in_step(socket, sock);
    if (request_settings.hears_unix_arrivals)
        is_in_step &= queued_buffers(sock) ? position_is_before(position, socket->arrived_position)
                                           : position == socket->arrived_position;
    socket->is_in_step = is_in_step && request_settings.hears_unix_arrivals;
    return is_in_step;
}
