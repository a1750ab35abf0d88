/*
 * The hooks of a light recording, which has no program on the system call tracepoints.
 *
 * They run where the socket layer has finished a transfer: on its tracepoints from Linux 6.3, and
 * before that at the return of its functions. They only read. The thread is still in its system
 * call there, so its registers say where the bytes are, as they do at the call's exit.
 *
 * What those tracepoints gave besides is found in other ways. A connection is new if TCP has
 * counted no earlier bytes on it. A send began when TCP stamped its packet. A connection ends when
 * TCP changes its state; of the end of a Unix socket nothing tells.
 */
#pragma once

#include "record/sources/requests/exchanges.bpf.h"

#define TCP_SYN_SENT 2
#define TCP_FIN_WAIT1 4
#define TCP_CLOSE_WAIT 8
#define TCP_LAST_ACK 9
#define NANOSECONDS_PER_MICROSECOND 1000
/* Most transfers are smaller, and are copied in one step. */
#define SMALL_TRANSFER 2048U

struct small_piece {
    struct piece_header piece;
    __u8 bytes[SMALL_TRANSFER];
};

struct user_buffer {
    __u64 address, size;
};

/* The call that the thread is in. False if it is none that has to do with sockets. */
static __always_inline bool read_call(struct task_struct *task, struct socket_call_shape *shape,
                                      __u64 *arguments)
{
    const struct pt_regs *regs = (const void *)bpf_task_pt_regs(task);
    read_shape(shape, number_at_exit(regs));
    read_arguments(regs, false, arguments);
    return shape->call != CALL_UNRELATED && !is_compat((const void *)task, regs);
}

/* False unless that descriptor is this very socket: io_uring and NFS work within others' calls. */
static __always_inline bool is_descriptor_of(struct socket_use *use, __u32 fd, __u64 sock)
{
    return find_socket(use, bpf_get_current_task(), fd) && use->sock == sock;
}

struct positions {
    __u32 send, read;
};

/* Before the clock is read, so that no position tells of a call that begins later. */
static __always_inline struct positions positions_of(const struct socket_use *use)
{
    if (!(use->flags & SOCKET_HAS_POSITIONS))
        return (struct positions){0};
    return (struct positions){READ_AS(__u32, tcp_sock, use->sock, write_seq),
                              READ_AS(__u32, tcp_sock, use->sock, copied_seq)};
}

/* Writes a record's head. NULL if there is no room. */
static __always_inline struct ring *begin_record(const struct socket_use *use, __u32 happening,
                                                 struct positions positions)
{
    struct ring *ring = ring_begin(RING_BULK, 0);
    if (!ring)
        return NULL;
    struct socket_record *record = ring_reserve(ring, sizeof *record);
    if (!record) {
        ring_abandon(ring, 0);
        return NULL;
    }
    record->header.piece.detail = happening | use->flags | SOCKET_SENDS_UNANNOUNCED;
    record->key = use->sock;
    record->inode = use->inode;
    record->fd = use->fd;
    record->size = use->size;
    record->send_position = positions.send;
    record->read_position = positions.read;
    ring_add_head(ring, &record->header, RECORD_SOCKET, sizeof *record, use->pid, use->tid);
    return ring;
}

__noinline int report_plainly(const struct socket_use *use, __u32 happening)
{
    if (!use)
        return 0;
    struct ring *ring = begin_record(use, happening, positions_of(use));
    return ring ? ring_commit(ring) : 0;
}

static __always_inline void add_moment(struct ring *ring, __u64 ts)
{
    struct moment_piece *moment = ring_reserve(ring, sizeof *moment);
    if (!moment)
        return;
    moment->ts = ts;
    ring_add_piece(ring, &moment->piece, PART_PIECE, PIECE_MOMENT, sizeof *moment);
}

/* TCP notes when it sends a packet while no other is under way. */
static __always_inline void add_start_of_send(struct ring *ring, __u64 sock, __u32 send_position,
                                              __u32 size)
{
    if (READ_AS(__u32, tcp_sock, sock, snd_nxt) == send_position &&
        send_position - READ_AS(__u32, tcp_sock, sock, snd_una) <= size)
        add_moment(ring, READ(tcp_sock, sock, first_tx_mstamp) * NANOSECONDS_PER_MICROSECOND);
}

static __always_inline void add_arrival(struct ring *ring, const struct watched_socket *socket,
                                        __u32 position, __u32 size)
{
    __u64 arrived = sole_arrival(socket, position, size);
    if (arrived)
        add_moment(ring, arrived);
    else
        add_arrivals(ring, socket, position);
}

/* What a process's first record of a socket has besides. False if there is no room. */
__noinline int add_introduction(__u32 ring_index, const struct socket_use *use)
{
    struct ring *ring = ring_at(ring_index);
    if (!ring || !use || !add_description(ring_index, use->file, use->sock))
        return false;
    __u64 sock = use->sock;
    if (use->flags & SOCKET_IS_ACTIVE)
        *client_mark(sock) = true;
    if (!(use->flags & SOCKET_HAS_POSITIONS))
        return true;
    struct origin_piece *origin = ring_reserve(ring, sizeof *origin);
    if (!origin)
        return false;
    /* The side that connects counts its SYN as a byte. */
    __u64 acknowledged = READ(tcp_sock, sock, bytes_acked);
    __u64 received = READ(tcp_sock, sock, bytes_received);
    if (use->flags & SOCKET_IS_ACTIVE && acknowledged)
        acknowledged--;
    origin->send_position = READ_AS(__u32, tcp_sock, sock, snd_una) - acknowledged;
    origin->read_position = READ_AS(__u32, tcp_sock, sock, rcv_nxt) - received;
    if (!((acknowledged | received) >> 31))
        ring_add_piece(ring, &origin->piece, PART_PIECE, PIECE_ORIGIN, sizeof *origin);
    return true;
}

/* Returns the copy, which is not yet part of the record; or NULL. */
static __always_inline struct small_piece *copy_small(struct ring *ring, __u64 address, __u64 size)
{
    struct small_piece *copy = ring_reserve(ring, sizeof *copy);
    CLAMP(size, SMALL_TRANSFER);
    return copy && !bpf_probe_read_user(copy->bytes, size, (const void *)address) ? copy : NULL;
}

static __always_inline void add_small(struct ring *ring, struct small_piece *copy, __u8 kind,
                                      __u32 offset, __u32 size)
{
    copy->piece.detail = offset;
    ring_add_piece(ring, &copy->piece, PART_PIECE, kind, sizeof copy->piece + size);
}

/*
 * Many servers send an HTTP reply as two buffers: the headers, and the body. Then the body's bytes
 * do not matter, but for the last ones, which show whether its chunks have ended.
 */
static __always_inline bool add_reply_without_body(struct ring *ring, const struct socket_use *use)
{
    struct user_buffer buffers[2];
    if (bpf_probe_read_user(buffers, sizeof buffers, (const void *)use->contents) ||
        buffers[0].size < sizeof "HTTP/1.1 200\r\n" || buffers[0].size > SMALL_TRANSFER ||
        buffers[1].size < 4 * TAIL_MOST || buffers[0].size + buffers[1].size != use->size)
        return false;
    struct small_piece *copy = copy_small(ring, buffers[0].address, buffers[0].size);
    if (!copy || *(const __u32 *)copy->bytes != *(const __u32 *)"HTTP")
        return false;
    add_small(ring, copy, PIECE_HEAD, 0, buffers[0].size);
    copy = copy_small(ring, buffers[1].address + buffers[1].size - TAIL_MOST, TAIL_MOST);
    if (copy)
        add_small(ring, copy, PIECE_TAIL, use->size - TAIL_MOST, TAIL_MOST);
    return true;
}

static __always_inline void add_contents(struct ring *ring, const struct socket_use *use,
                                         const bool sends)
{
    if (!use->buffer_count && use->size <= SMALL_TRANSFER) {
        struct small_piece *copy = copy_small(ring, use->contents, use->size);
        if (copy)
            add_small(ring, copy, PIECE_HEAD, 0, use->size);
    } else if (!sends || use->buffer_count != 2 || !add_reply_without_body(ring, use)) {
        copy_contents(ring->index, use->contents, use->size, use->buffer_count,
                      use->size >= HEAD_MOST && carries_pipelines(use));
    }
}

static __always_inline int report_bytes(const struct socket_use *use, const bool sends)
{
    __u64 sock = use->sock;
    bool has_positions = use->flags & SOCKET_HAS_POSITIONS;
    struct positions positions = positions_of(use);
    /* A server's reply needs nothing that its request's record did not have. */
    bool is_reply = sends && has_positions && use->flags & SOCKET_IS_PASSIVE &&
                    READ(tcp_sock, sock, bytes_received);
    struct watched_socket *socket = is_reply ? NULL : watch(sock);
    struct ring *ring = begin_record(use, sends ? SOCKET_SENT : SOCKET_RECEIVED, positions);
    if (!ring)
        return 0;
    if (!is_reply && (!socket || use->is_unix || socket->traced_inode != use->inode ||
                      socket->introduced_to != use->pid)) {
        if (!add_introduction(ring->index, use))
            return ring_abandon(ring, 0);
        if (socket) {
            socket->traced_inode = use->inode;
            socket->introduced_to = use->pid;
            socket->introduced_fd = use->fd;
            socket->may_serve_http = has_positions && use->flags & SOCKET_IS_PASSIVE;
        }
    }
    if (sends && has_positions && !(use->flags & SOCKET_IS_PASSIVE))
        add_start_of_send(ring, sock, positions.send, use->size);
    else if (!sends && socket && has_positions)
        add_arrival(ring, socket, positions.read - use->size, use->size);
    else if (!sends && socket && use->is_unix && count_unix_read(socket, sock, use->size))
        add_arrivals(ring, socket, socket->read_position - use->size);
    if (use->contents)
        add_contents(ring, use, sends);
    return ring_commit(ring);
}

/* A 32-bit program's transfers are not followed, so all that can be done is to say so. */
__noinline int report_if_32_bit(struct socket_use *use, __u64 sock)
{
    struct task_struct *task = current_task();
    const struct pt_regs *regs = (const void *)bpf_task_pt_regs(task);
    if (!is_compat((const void *)task, regs) && !is_x32(number_at_exit(regs)))
        return 0;
    return take_socket(use, READ(socket, READ(sock, sock, sk_socket), file), 0)
               ? report_plainly(use, SOCKET_USED_BY_32_BITS)
               : 0;
}

static __always_inline int after_transfer(__u64 sock, __s32 result, __u32 flags, const bool sends)
{
    struct socket_use use;
    struct socket_call_shape shape __attribute__((aligned(4)));
    __u64 arguments[ARGUMENTS_MAX];
    struct task_struct *task = current_task();
    if ((result < 0 && !is_broken_connection(result)) || (sends && !result) ||
        (!sends && flags & RECEIVES_NOTHING) || !begin_use(&use, task))
        return 0;
    if (!read_call(task, &shape, arguments))
        return report_if_32_bit(&use, sock);
    if (shape.call < CALL_SPLICE || (shape.call == CALL_BUFFER && !arguments[2]))
        return 0;
    use.sock = sock;
    use.fd = shape.call == CALL_SPLICE && sends ? arguments[2] : arguments[0];
    use.size = result > 0 ? result : 0;
    if (shape.call == CALL_VECTOR)
        use.buffer_count = arguments[2];
    /* Nothing says which of its messages a sendmmsg is at, unless it has only one. */
    if (shape.call == CALL_BUFFER || shape.call == CALL_VECTOR)
        use.contents = arguments[1];
    else if (shape.call == CALL_MESSAGE || (shape.call == CALL_MESSAGES && arguments[2] == 1))
        take_vector(&use, arguments[1]);
    if (!sends && flags & RECEIVES_UNSEEN &&
        READ_AS(__u16, sock_common, sock, skc_family) != AF_UNIX)
        use.contents = 0;
    if (sends && use.size && continue_exchange(&use))
        return 0;
    const struct exchange_slot *slot = slot_of(sock);
    if (slot && slot->owner == sock)
        break_off_exchange(sock);
    else if (!sends && use.size && use.contents && !use.buffer_count && begin_exchange(&use))
        return 0;
    if (!is_descriptor_of(&use, use.fd, sock))
        return 0;
    if (!use.size)
        return report_plainly(&use, SOCKET_PEER_CLOSED);
    return report_bytes(&use, sends);
}

SEC("raw_tp/sock_send_length")
int weft_light_sent(__u64 *context)
{
    return after_transfer(context[0], context[1], 0, true);
}

SEC("raw_tp/sock_recv_length")
int weft_light_received(__u64 *context)
{
    return after_transfer(context[0], context[1], context[2], false);
}

static __always_inline __u64 sock_of(__u64 socket)
{
    return READ(socket, address_of(socket), sk);
}

#define AFTER_TRANSFER(function, result, flags, sends)                                             \
    SEC("fexit/" #function)                                                                        \
    int weft_after_##function(__u64 *context)                                                      \
    {                                                                                              \
        return after_transfer(sock_of(context[0]), context[result], flags, sends);                 \
    }

AFTER_TRANSFER(inet_sendmsg, 3, 0, true)
AFTER_TRANSFER(inet6_sendmsg, 3, 0, true)
AFTER_TRANSFER(unix_stream_sendmsg, 3, 0, true)
AFTER_TRANSFER(inet_recvmsg, 4, context[3], false)
AFTER_TRANSFER(inet6_recvmsg, 4, context[3], false)
AFTER_TRANSFER(unix_stream_recvmsg, 4, context[3], false)
/* Until Linux 6.5, sendfile and splice go this way. */
AFTER_TRANSFER(inet_sendpage, 5, 0, true)
AFTER_TRANSFER(unix_stream_sendpage, 5, 0, true)

/* A Unix socket has no positions, so only this shows that a reply has overtaken its request. */
static __always_inline bool announce_send(struct socket_use *use, __u64 sock)
{
    struct socket_call_shape shape __attribute__((aligned(4)));
    __u64 arguments[ARGUMENTS_MAX];
    struct task_struct *task = current_task();
    if (!begin_use(use, task) || !read_call(task, &shape, arguments) || !shape.sends ||
        !is_descriptor_of(use, arguments[0], sock))
        return false;
    report(use, SOCKET_SENDING);
    return true;
}

/* As weft_segment does, which spares a second hook on every packet. */
static __always_inline int note_tcp_data(__u64 sock)
{
    if (READ_AS(__u16, sock, sock, sk_protocol) != IPPROTO_TCP ||
        READ_AS(__u16, sock, sock, sk_type) != SOCK_STREAM || is_untraced_client(sock))
        return 0;
    __u32 read = READ_AS(__u32, tcp_sock, sock, copied_seq);
    /* The end of the stream takes a number too. */
    __u32 end = READ_AS(__u32, tcp_sock, sock, rcv_nxt) -
                (READ_AS(__u8, sock_common, sock, skc_state) == TCP_CLOSE_WAIT);
    struct watched_socket *socket = position_is_before(read, end) ? watch(sock) : NULL;
    if (!socket)
        return 0;
    __u32 start = socket->arrived_position;
    /* Without a note of the bytes before, only the last buffer is known to be new. */
    if (start - read > end - read)
        start = READ_AS(__u32, tcp_skb_cb, READ(sock, sock, queue_last) + OFFSET(sk_buff, cb), seq);
    if (start - read < end - read)
        note_arrival(socket, start, end, read);
    socket->arrived_position = end;
    struct exchange_slot *slot = socket->may_serve_http ? slot_of(sock) : NULL;
    if (slot)
        slot->arrival = (struct arrival){start, end, sole_arrival(socket, start, end - start)};
    return 0;
}

/* Before the receiver is woken. On a Unix socket, that is within the sender's call. */
SEC("raw_tp/sk_data_ready")
int weft_light_ready(__u64 *context)
{
    struct socket_use use;
    __u64 sock = context[0];
    if (READ_AS(__u16, sock_common, sock, skc_family) != AF_UNIX)
        return note_tcp_data(sock);
    note_unix_data(sock);
    announce_send(&use, READ(unix_sock, sock, peer));
    return 0;
}

SEC("fentry/unix_stream_sendmsg")
int weft_before_unix_stream_sendmsg(__u64 *context)
{
    struct socket_use use;
    if (announce_send(&use, sock_of(context[0])))
        note_unix_sending(use.sock, use.inode);
    return 0;
}

/* In whichever process lets go of it last. */
static __always_inline int report_end(__u64 sock)
{
    struct socket_use use;
    end_exchanges_of(sock);
    struct watched_socket *socket = bpf_map_lookup_elem(&watched, &sock);
    if (!socket || !socket->traced_inode)
        return 0;
    __builtin_memset(&use, 0, sizeof use);
    use.sock = sock;
    use.flags = SOCKET_HAS_POSITIONS;
    use.inode = socket->traced_inode;
    socket->traced_inode = 0;
    return report_plainly(&use, SOCKET_CLOSED);
}

SEC("raw_tp/inet_sock_set_state")
int weft_light_state(__u64 *context)
{
    struct socket_use use;
    struct socket_call_shape shape __attribute__((aligned(4)));
    __u64 arguments[ARGUMENTS_MAX];
    __u64 sock = context[0];
    __u32 state = context[2];
    struct task_struct *task = current_task();
    if (state != TCP_SYN_SENT && state != TCP_FIN_WAIT1 && state != TCP_LAST_ACK)
        return 0;
    bool is_known = read_call(task, &shape, arguments);
    if (state != TCP_SYN_SENT && !(is_known && shape.call == CALL_SHUTDOWN))
        return report_end(sock);
    if (!is_known || !begin_use(&use, task) || !is_descriptor_of(&use, arguments[0], sock))
        return 0;
    break_off_exchange(sock);
    if (state != TCP_SYN_SENT)
        return report_plainly(&use, SOCKET_SHUT_DOWN);
    /* It has no port of its own yet, so it is described later. */
    *client_mark(sock) = true;
    struct watched_socket *socket = watch(sock);
    if (socket) {
        socket->traced_inode = use.inode;
        socket->introduced_to = 0;
    }
    return report_plainly(&use, SOCKET_CONNECTING);
}

/* After a reset or a shutdown, closing changes no state. */
SEC("raw_tp/tcp_destroy_sock")
int weft_light_destroyed(__u64 *context)
{
    return report_end(context[0]);
}
