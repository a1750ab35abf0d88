/*
 * The programs that report what traced processes do with stream sockets.
 *
 * They sit on the system call tracepoints, which every kernel has. A descriptor is looked up in the
 * task's own table at each use, and a record names the socket itself. So dup, fork, passing a
 * descriptor and a connection that is older than the recording need no code of their own.
 */
#pragma once

#include "record/sources/common/contents.bpf.h"
#include "record/sources/common/registers.bpf.h"
#include "record/sources/common/ring.bpf.h"
#include "record/sources/common/target.bpf.h"
#include "record/sources/requests/arrivals.bpf.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define NO_RING (-1)
#define TCP_LISTEN 10
#define IORING_OP_POLL_ADD 6
#define UNACCEPTED_MOST 256
#define MESSAGES_MOST 16U
/* In struct msghdr and struct mmsghdr. */
#define MESSAGE_VECTOR_OFFSET 16
#define MESSAGE_LENGTH_OFFSET 56
#define MESSAGE_SIZE 64

struct socket_use {
    __u64 file;
    __u64 sock;
    __u64 inode;
    __u64 contents;     /* the address of a buffer or of a vector; 0 if the bytes cannot be seen */
    __u64 unaccepted;   /* an entry of a listener's queue */
    __u32 buffer_count; /* of a vector; 0 for a plain buffer */
    __u32 size;
    __u32 size_before, size_after; /* of the same call's other messages */
    __u32 flags;                   /* enum socket_flags */
    __s32 fd;
    __u32 pid;
    __u32 tid;
    __u32 is_unix;
};

/* False unless the file is a TCP or Unix stream socket. */
__noinline int take_socket(struct socket_use *use, __u64 file, __u32 fd)
{
    if (!use || !file)
        return false;
    if (RARELY(!socket_operations) &&
        (READ_AS(__u16, inode, READ(file, file, f_inode), i_mode) & S_IFMT) == S_IFSOCK)
        learn_socket_operations(file);
    if (!has_socket_operations(file))
        return false;
    __u64 sock = READ(socket, READ(file, file, private_data), sk);
    if (READ_AS(__u16, sock, sock, sk_type) != SOCK_STREAM)
        return false;
    __u16 family = READ_AS(__u16, sock_common, sock, skc_family);
    use->is_unix = family == AF_UNIX;
    use->flags = 0;
    if (family == AF_INET || family == AF_INET6) {
        __u16 protocol = READ_AS(__u16, sock, sock, sk_protocol);
        if (protocol != IPPROTO_TCP && protocol != IPPROTO_MPTCP)
            return false;
        use->flags = is_from_listener(sock) ? SOCKET_IS_PASSIVE : SOCKET_IS_ACTIVE;
        /* Under the kernel's own TLS, positions count other bytes than the program's. */
        if (protocol == IPPROTO_TCP && !READ(inet_connection_sock, sock, icsk_ulp_ops))
            use->flags |= SOCKET_HAS_POSITIONS;
    } else if (family != AF_UNIX || !OFFSET(unix_sock, peer)) {
        return false;
    }
    use->file = file;
    use->sock = sock;
    use->inode = file_inode_number(file);
    use->fd = fd;
    return true;
}

static __always_inline bool find_socket(struct socket_use *use, __u64 task, __u32 fd)
{
    return take_socket(use, descriptor_file(task, fd), fd);
}

static __always_inline void add_arrivals(struct ring *ring, const struct watched_socket *socket,
                                         __u32 position)
{
    struct arrivals_piece *piece = ring_reserve(ring, sizeof *piece);
    if (!piece)
        return;
    __builtin_memcpy(piece->arrivals, socket->arrivals, sizeof piece->arrivals);
    piece->piece.detail = position;
    ring_add_piece(ring, &piece->piece, PART_PIECE, PIECE_ARRIVALS, sizeof *piece);
}

__noinline int add_description(__u32 ring_index, __u64 file, __u64 sock)
{
    struct ring *ring = ring_at(ring_index);
    union description *out = ring ? ring_reserve(ring, sizeof *out) : NULL;
    if (!out)
        return false;
    int size = describe_sock(out, file, sock);
    if (size > 0)
        ring_add_piece(ring, &out->piece, PART_PIECE, out->piece.kind, size);
    return true;
}

__noinline int carries_pipelines(const struct socket_use *use)
{
    struct watched_socket *socket = use ? watch(use->sock) : NULL;
    if (!socket)
        return false;
    __u64 address = use->contents;
    __u8 first[4];
    if (use->buffer_count)
        bpf_probe_read_user(&address, sizeof address, (const void *)use->contents);
    if (!bpf_probe_read_user(first, sizeof first, (const void *)address) &&
        may_begin_pipeline(first))
        socket->pipelining_inode = use->inode;
    return socket->pipelining_inode == use->inode;
}

/*
 * Writes all of a record but its contents. Returns the index of the ring, which is yet to be
 * committed, or NO_RING. These records are not events, so their loss is not counted here.
 */
__noinline int begin_report(const struct socket_use *use, __u32 happening)
{
    if (!use)
        return NO_RING;
    /* Before the clock is read, so that no position tells of a call that begins later. */
    __u32 send_position = 0, read_position = 0;
    if (use->flags & SOCKET_HAS_POSITIONS) {
        send_position = READ_AS(__u32, tcp_sock, use->sock, write_seq);
        read_position = READ_AS(__u32, tcp_sock, use->sock, copied_seq);
    }
    struct ring *ring = ring_begin(RING_BULK, 0);
    if (!ring)
        return NO_RING;
    struct socket_record *record = ring_reserve(ring, sizeof *record);
    if (!record) {
        ring_abandon(ring, 0);
        return NO_RING;
    }
    record->header.piece.detail = happening | use->flags;
    record->key = use->sock;
    record->inode = use->inode;
    record->fd = use->fd;
    record->size = use->size;
    record->send_position = send_position;
    record->read_position = read_position;
    ring_add_head(ring, &record->header, RECORD_SOCKET, sizeof *record, use->pid, use->tid);
    /* Of a server's connection, other records tell the rest. */
    if ((happening >= SOCKET_CLOSED && happening != SOCKET_RETRANSMITTED) ||
        ((happening == SOCKET_SENDING || happening == SOCKET_SENT) &&
         use->flags & SOCKET_IS_PASSIVE))
        return ring->index;
    if (!add_description(ring->index, use->file, use->sock)) {
        ring_abandon(ring, 0);
        return NO_RING;
    }
    struct watched_socket *socket = happening == SOCKET_SENT ? NULL : watch(use->sock);
    if (socket) {
        socket->traced_inode = use->inode;
        if (use->flags & SOCKET_IS_ACTIVE)
            *client_mark(use->sock) = true;
        bool is_known = use->flags & SOCKET_HAS_POSITIONS;
        if (use->is_unix) {
            is_known = happening == SOCKET_RECEIVED
                           ? count_unix_read(socket, use->sock,
                                             use->size_before ? 0 : use->size + use->size_after)
                           : is_unix_in_step(socket, use->sock);
            read_position = socket->read_position;
        }
        if (is_known && happening == SOCKET_RECEIVED)
            add_arrivals(ring, socket, read_position - use->size_after - use->size);
        else if (is_known && happening == SOCKET_UNREAD)
            add_arrivals(ring, socket, read_position);
    }
    return ring->index;
}

static __always_inline int report(const struct socket_use *use, __u32 happening)
{
    struct ring *ring = ring_at(begin_report(use, happening));
    return ring ? ring_commit(ring) : 0;
}

/* Apart from report, so that only one program has the copying to be verified. */
__noinline int report_transfer(const struct socket_use *use, __u32 happening)
{
    struct ring *ring = ring_at(begin_report(use, happening));
    if (!use || !ring)
        return 0;
    if (use->contents && use->size)
        copy_contents(ring->index, use->contents, use->size, use->buffer_count,
                      use->size >= HEAD_MOST && carries_pipelines(use));
    return ring_commit(ring);
}

static __always_inline __u64 user_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
}

static __always_inline void take_vector(struct socket_use *use, __u64 message)
{
    __u64 vector[2];
    bpf_probe_read_user(vector, sizeof vector, (const void *)message + MESSAGE_VECTOR_OFFSET);
    use->contents = vector[0];
    use->buffer_count = vector[1];
}

/* Each message of sendmmsg or recvmmsg is a transfer of its own. */
__noinline int report_message(struct socket_use *use, __u32 happening, __u64 message)
{
    if (!use)
        return 0;
    use->size_before += use->size;
    take_vector(use, message);
    use->size = user_word(message + MESSAGE_LENGTH_OFFSET);
    use->size_after -= use->size;
    use->flags = use->size_after ? use->flags | SOCKET_HAS_MORE : use->flags & ~SOCKET_HAS_MORE;
    return report_transfer(use, happening);
}

__noinline int report_messages(struct socket_use *use, __u32 happening, __u64 messages, __u64 count)
{
    if (!use)
        return 0;
    if (count > MESSAGES_MOST) {
        use->flags |= SOCKET_SKIPPED_SOME;
        return report(use, happening);
    }
    for (__u64 i = 0; i < MESSAGES_MOST && i < count; i++)
        use->size_after += user_word(messages + i * MESSAGE_SIZE + MESSAGE_LENGTH_OFFSET);
    for (__u64 i = 0; i < MESSAGES_MOST && use->size_after; i++)
        report_message(use, happening, messages + i * MESSAGE_SIZE);
    return 0;
}

static __always_inline int report_result(struct socket_use *use, bool sends, __s64 result)
{
    use->size = result > 0 ? result : 0;
    if (sends || result > 0)
        report_transfer(use, sends ? SOCKET_SENT : SOCKET_RECEIVED);
    if (is_broken_connection(result) || (!sends && !result))
        report(use, SOCKET_PEER_CLOSED);
    return 0;
}

static __always_inline bool is_last_reference(__u64 file)
{
    /* From Linux 6.13 the count is kept one lower, under another name. */
    return request_settings.has_file_count ? READ(file, file, f_count) == 1
                                           : !READ(file, file, f_ref);
}

/* Another descriptor lives on, and may go where no call shows it: at an exit or an exec. */
static __always_inline int let_go(const struct socket_use *use)
{
    __u64 sock = use->sock;
    struct watched_socket *socket = bpf_map_lookup_elem(&watched, &sock);
    if (socket)
        socket->was_let_go = true;
    return report(use, SOCKET_LET_GO);
}

static __always_inline void read_shape(struct socket_call_shape *shape, __u64 number)
{
    CLAMP(number, SOCKET_CALLS - 1); /* the last is no call's number */
    *(__u32 *)shape = *(const volatile __u32 *)&request_settings.shapes[number];
}

/* False if the process is not traced. */
static __always_inline bool begin_use(struct socket_use *use, const struct task_struct *task)
{
    __u32 pid = task_pid(task);
    if (!is_traced(pid))
        return false;
    __builtin_memset(use, 0, sizeof *use);
    use->pid = pid;
    use->tid = task_tid(task);
    return true;
}

/* Such a program's transfers are not followed, so all that can be done is to say so. */
static __always_inline int report_32_bit_call(struct socket_use *use, __u32 number, __u32 fd,
                                              __u32 second)
{
    if (is_socketcall_transfer(number, fd))
        bpf_probe_read_user(&fd, sizeof fd, (const void *)(__u64)second);
    else if (!is_32_bit_transfer(number))
        return 0;
    return find_socket(use, bpf_get_current_task(), fd) ? report(use, SOCKET_USED_BY_32_BITS) : 0;
}

SEC("tp_btf/sys_enter")
int weft_socket_entry(__u64 *context)
{
    struct socket_use use;
    struct socket_call_shape shape __attribute__((aligned(4)));
    __u64 arguments[ARGUMENTS_MAX];
    read_shape(&shape, context[1]);
    if (!socket_call_matters_at_entry(shape))
        return 0;
    const struct pt_regs *regs = (const void *)context[0];
    struct task_struct *task = current_task();
    if (!begin_use(&use, task) || is_compat((const void *)task, regs))
        return 0;
    read_arguments(regs, false, arguments);
    __u32 fd = arguments[0];
    if (shape.call == CALL_CLOSE_RANGE) {
        use.fd = fd;
        use.size = arguments[1];
        return arguments[2] & CLOSES_AT_EXEC ? 0 : report(&use, SOCKET_RANGE_CLOSED);
    }
    __u32 happening = socket_call_beginning(shape, arguments[1], arguments[2], &fd);
    if (happening == SOCKET_NOTHING || !find_socket(&use, bpf_get_current_task(), fd))
        return 0;
    if (happening == SOCKET_CLOSED && !is_last_reference(use.file))
        return let_go(&use);
    if (!request_settings.hears_unix_arrivals && use.is_unix && happening == SOCKET_SENDING)
        note_unix_sending(use.sock, use.inode);
    return report(&use, happening);
}

SEC("tp_btf/sys_exit")
int weft_socket_exit(__u64 *context)
{
    struct socket_use use;
    struct socket_call_shape shape __attribute__((aligned(4)));
    __u64 arguments[ARGUMENTS_MAX];
    const struct pt_regs *regs = (const void *)context[0];
    __s64 result = context[1];
    __u32 number = number_at_exit(regs);
    struct task_struct *current = current_task();
    bool is_narrow = is_compat((const void *)current, regs);
    if (RARELY(is_narrow || is_x32(number))) {
        if (result <= 0 || !begin_use(&use, current))
            return 0;
        read_arguments(regs, is_narrow, arguments);
        return report_32_bit_call(&use, number, arguments[0], arguments[1]);
    }
    read_shape(&shape, number);
    if (!socket_call_matters_at_exit(shape) || !begin_use(&use, current))
        return 0;
    read_arguments(regs, false, arguments);
    __u64 task = bpf_get_current_task();
    if (shape.call == CALL_ACCEPT)
        return result >= 0 && find_socket(&use, task, result) ? report(&use, SOCKET_ACCEPTED) : 0;
    if (shape.call == CALL_SPLICE && find_socket(&use, task, arguments[2]))
        return report_result(&use, true, result);
    __u64 flags = shape.flags_argument == 2 ? arguments[2] : 0;
    OPAQUE(flags);
    if (shape.flags_argument == 3)
        flags = arguments[3];
    if ((!shape.sends && receives_nothing(shape, flags, arguments[2], result)) ||
        !find_socket(&use, task, arguments[0]))
        return 0;
    if (shape.call == CALL_VECTOR)
        use.buffer_count = arguments[2];
    if (shape.call == CALL_MESSAGES && result > 0)
        return report_messages(&use, shape.sends ? SOCKET_SENT : SOCKET_RECEIVED, arguments[1],
                               result);
    if (shape.call == CALL_BUFFER || shape.call == CALL_VECTOR)
        use.contents = arguments[1];
    else if (shape.call == CALL_MESSAGE)
        take_vector(&use, arguments[1]);
    if (!shape.sends && !use.is_unix && flags & RECEIVES_UNSEEN)
        use.contents = 0;
    return report_result(&use, shape.sends, result);
}

SEC("raw_tp/tcp_retransmit_skb")
int weft_retransmit(__u64 *context)
{
    struct socket_use use;
    __builtin_memset(&use, 0, sizeof use);
    __u64 sock = use.sock = context[0];
    const struct watched_socket *socket = bpf_map_lookup_elem(&watched, &sock);
    if (!socket || !socket->traced_inode)
        return 0;
    use.file = READ(socket, READ(sock, sock, sk_socket), file);
    use.inode = file_inode_number(use.file);
    return use.inode == socket->traced_inode ? report(&use, SOCKET_RETRANSMITTED) : 0;
}

/* What io_uring sends and receives passes no hook, so all that can be done is to say so. */
SEC("raw_tp/io_uring_file_get")
int weft_io_uring(__u64 *context)
{
    struct socket_use use;
    if (!begin_use(&use, current_task()) ||
        READ_AS(__u8, io_kiocb, context[0], opcode) == IORING_OP_POLL_ADD ||
        !find_socket(&use, bpf_get_current_task(), context[1]))
        return 0;
    return report(&use, SOCKET_BYPASSED);
}

static __always_inline int report_if_unread(struct socket_use *use)
{
    if (use->is_unix)
        use->size = queued_buffers(use->sock)
                        ? READ_AS(__u32, sk_buff, READ(sock, use->sock, queue), len)
                        : 0;
    else
        use->size = READ_AS(__u32, tcp_sock, use->sock, rcv_nxt) -
                    READ_AS(__u32, tcp_sock, use->sock, copied_seq);
    return use->size ? report(use, SOCKET_UNREAD) : 0;
}

/* Takes the next of a listener's queue of connections. False after the last. */
__noinline int report_unaccepted(struct socket_use *use, __u64 queue_end)
{
    if (!use || !use->unaccepted || use->unaccepted == queue_end)
        return false;
    __u64 entry = use->unaccepted;
    use->sock = use->is_unix ? READ(sk_buff, entry, sk) : READ(request_sock, entry, sk);
    report_if_unread(use);
    use->unaccepted =
        use->is_unix ? READ(sk_buff, entry, next) : READ(request_sock, entry, dl_next);
    return true;
}

/* A pointer as a plain number, to which the verifier lets any offset be added. */
static __always_inline __u64 address_of(__u64 pointer)
{
    __u64 address;
    bpf_probe_read_kernel(&address, sizeof address, &pointer);
    return address;
}

struct bpf_iter__task_file {
    struct task_struct *task;
    __u32 fd;
    struct file *file;
} KERNEL_TYPE;

/* Run once, as the recording ends. A server that is stuck has said nothing of what waits for it. */
SEC("iter/task_file")
int weft_unread(struct bpf_iter__task_file *context)
{
    struct task_struct *task = context->task;
    if (!task)
        return 0;
    struct socket_use use;
    __builtin_memset(&use, 0, sizeof use);
    use.pid = use.tid = task_pid(task);
    if (!is_traced(use.pid) || !take_socket(&use, address_of((__u64)context->file), context->fd))
        return 0;
    __u64 sock = use.sock;
    const struct watched_socket *socket = bpf_map_lookup_elem(&watched, &sock);
    if (socket && socket->was_let_go && socket->traced_inode == use.inode)
        report(&use, SOCKET_STILL_OPEN);
    if (!use.is_unix && !(use.flags & SOCKET_HAS_POSITIONS))
        return 0;
    if (READ_AS(__u8, sock_common, sock, skc_state) != TCP_LISTEN) {
        report_if_unread(&use);
        return 0;
    }
    use.file = use.inode = 0;
    use.unaccepted =
        use.is_unix ? READ(sock, sock, queue) : READ(inet_connection_sock, sock, first_unaccepted);
    for (__u32 i = 0; i < UNACCEPTED_MOST && report_unaccepted(&use, sock + OFFSET(sock, queue));
         i++)
        ;
    return 0;
}
