/*
 * Makes the records of the requests source, as its kernel programs do. Their times of arrival and
 * TCP's positions cannot be seen from here, and are left out. Nor can it be seen whether a
 * descriptor that is closed is a socket's last.
 */
#include <fcntl.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "record/ptrace/tracee.h"
#include "record/sources/common/socket_calls.h"

/* A stream socket that a call uses. */
struct used_socket {
    const struct known_socket *known;
    int32_t fd;
    uint32_t flags; /* enum socket_flags */
};

/* The state of the TCP socket that the kernel would give a packet with these ends to, or 0. */
static int find_tcp_state(const struct inet_piece *inet, bool has_peer)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 request;
    } question = {
        {sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
        {inet->is_v6 ? AF_INET6 : AF_INET, IPPROTO_TCP, .idiag_states = UINT32_MAX,
         .id = {inet->ports[0], has_peer ? inet->ports[1] : 0,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    memcpy(question.request.id.idiag_src, inet->addresses[0], sizeof inet->addresses[0]);
    memcpy(question.request.id.idiag_dst, inet->addresses[1], sizeof inet->addresses[1]);
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg message;
    } answer;
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
    bool is_answered = fd >= 0 && send(fd, &question, sizeof question, 0) > 0 &&
                       recv(fd, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                       answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    return is_answered ? answer.message.idiag_state : 0;
}

/* A connection was accepted if something listens at its own end. Another namespace's is unknown. */
static uint32_t find_origin(const struct inet_piece *inet)
{
    if (find_tcp_state(inet, false) == TCP_LISTEN)
        return SOCKET_IS_PASSIVE;
    return find_tcp_state(inet, true) ? SOCKET_IS_ACTIVE : 0;
}

static bool find_socket(struct tracer *tracer, struct tracee *tracee, uint64_t fd,
                        struct used_socket *used)
{
    struct statx status;
    if (!tracee_stat(tracee, (int32_t)fd, &status) || !S_ISSOCK(status.stx_mode))
        return false;
    *used = (struct used_socket){describe_socket(tracer, tracee, (int32_t)fd, status.stx_ino),
                                 (int32_t)fd};
    return used->known->is_stream;
}

static uint64_t inode_of(const struct known_socket *known)
{
    return known->piece.kind == PIECE_INET ? known->inet.inode : known->local.inodes[0];
}

static void begin_record(struct tracer *tracer, const struct tracee *tracee,
                         const struct used_socket *used, enum socket_happening happening,
                         uint32_t size)
{
    const struct known_socket *known = used->known;
    struct socket_record *record = draft_begin(tracer->draft, RECORD_SOCKET, sizeof *record,
                                               tracee->pid, tracee->tid, tracer->now);
    record->header.piece.detail = happening | used->flags;
    record->key = record->inode = inode_of(known);
    record->fd = used->fd;
    record->size = size;
    uint64_t *introduced = &tracer->introduced_sockets[record->inode % SOCKET_SLOTS];
    if (*introduced != record->inode && known->piece.kind == PIECE_INET &&
        happening > SOCKET_CONNECTING && happening <= SOCKET_RECEIVED)
        record->header.piece.detail |= find_origin(&known->inet);
    *introduced = record->inode;
    memcpy(draft_room(tracer->draft), &known->piece, known->piece.size);
    draft_keep(tracer->draft, PART_PIECE, known->piece.kind, 0, known->piece.size);
}

static void report(struct tracer *tracer, const struct tracee *tracee,
                   const struct used_socket *used, enum socket_happening happening)
{
    begin_record(tracer, tracee, used, happening, 0);
    user_ring_put(tracer->ring, false, 0);
}

/* Copies the bytes from `from` up to `end` of a transfer, whose first would be at `base`. */
static void copy_bytes(struct draft *draft, const struct tracee *tracee, unsigned kind,
                       uint64_t base, uint64_t from, uint64_t end)
{
    for (; from < end; from += CHUNK_SIZE) {
        struct piece_header *piece = draft_room(draft);
        size_t size = tracee_read(tracee, base + from, piece + 1, MIN(end - from, CHUNK_SIZE));
        draft_keep(draft, PART_PIECE, kind, (uint32_t)from, sizeof *piece + size);
    }
}

static uint64_t head_allowance(struct tracer *tracer, const struct tracee *tracee, uint64_t inode,
                               const struct iovec *buffer)
{
    uint64_t *pipelining = &tracer->pipelining_sockets[inode % SOCKET_SLOTS];
    uint8_t first[4];
    if (tracee_read(tracee, (uintptr_t)buffer->iov_base, first, sizeof first) == sizeof first &&
        may_begin_pipeline(first))
        *pipelining = inode;
    return *pipelining == inode ? PIPELINE_HEAD_MOST : HEAD_MOST;
}

static void report_transfer(struct tracer *tracer, const struct tracee *tracee,
                            const struct used_socket *used, bool sends, uint32_t size,
                            const struct iovec *buffers, size_t count)
{
    begin_record(tracer, tracee, used, sends ? SOCKET_SENT : SOCKET_RECEIVED, size);
    uint64_t head_end = count && size >= HEAD_MOST
                            ? head_allowance(tracer, tracee, inode_of(used->known), buffers)
                            : HEAD_MOST;
    uint64_t tail_start = size > head_end ? size - TAIL_MOST : size;
    for (uint64_t i = 0, start = 0, end; i < count && start < size; i++, start = end) {
        uint64_t base = (uintptr_t)buffers[i].iov_base - start;
        end = start + MIN(buffers[i].iov_len, size - start);
        copy_bytes(tracer->draft, tracee, PIECE_HEAD, base, start, MIN(end, head_end));
        copy_bytes(tracer->draft, tracee, PIECE_TAIL, base, MAX(start, tail_start), end);
    }
    user_ring_put(tracer->ring, false, 0);
}

static void report_vector(struct tracer *tracer, const struct tracee *tracee,
                          const struct used_socket *used, bool sends, uint32_t size,
                          uint64_t address, uint64_t count)
{
    struct iovec buffers[UIO_MAXIOV];
    size_t read = tracee_read(tracee, address, buffers, MIN(count, UIO_MAXIOV) * sizeof *buffers);
    report_transfer(tracer, tracee, used, sends, size, buffers, read / sizeof *buffers);
}

static void report_messages(struct tracer *tracer, const struct tracee *tracee,
                            struct used_socket *used, struct socket_call_shape shape,
                            uint32_t result)
{
    bool is_single = shape.call == CALL_MESSAGE;
    uint32_t count = is_single ? 1 : result;
    for (uint32_t i = 0; i < count; i++) {
        struct mmsghdr message = {.msg_len = result};
        tracee_read(tracee, tracee->call.operands[1] + i * sizeof message, &message,
                    is_single ? sizeof message.msg_hdr : sizeof message);
        used->flags = i + 1 < count ? SOCKET_HAS_MORE : 0;
        report_vector(tracer, tracee, used, shape.sends, message.msg_len,
                      (uintptr_t)message.msg_hdr.msg_iov, message.msg_hdr.msg_iovlen);
    }
}

static struct socket_call_shape shape_of(const struct tracer *tracer, const struct tracee *tracee)
{
    long number = native_number(&tracee->call);
    return tracer->wishes->requests && number >= 0 ? socket_call_shapes[number]
                                                   : (struct socket_call_shape){CALL_UNRELATED};
}

static void report_closed_range(struct tracer *tracer, const struct tracee *tracee)
{
    struct socket_record *record = draft_begin(tracer->draft, RECORD_SOCKET, sizeof *record,
                                               tracee->pid, tracee->tid, tracer->now);
    record->header.piece.detail = SOCKET_RANGE_CLOSED;
    record->fd = (int32_t)tracee->call.operands[0];
    record->size = (uint32_t)tracee->call.operands[1];
    user_ring_put(tracer->ring, false, 0);
}

static void report_32_bit_call(struct tracer *tracer, struct tracee *tracee)
{
    const struct tracee_call *call = &tracee->call;
    uint32_t fd = (uint32_t)call->operands[0];
    if (is_socketcall_transfer(call->number, fd))
        tracee_read(tracee, (uint32_t)call->operands[1], &fd, sizeof fd);
    else if (!is_32_bit_transfer(call->number))
        return;
    struct used_socket used;
    if (find_socket(tracer, tracee, fd, &used))
        report(tracer, tracee, &used, SOCKET_USED_BY_32_BITS);
}

void sockets_before_call(struct tracer *tracer, struct tracee *tracee)
{
    struct socket_call_shape shape = shape_of(tracer, tracee);
    const uint64_t *arguments = tracee->call.operands;
    if (shape.call == CALL_CLOSE_RANGE && !(arguments[2] & CLOSES_AT_EXEC))
        report_closed_range(tracer, tracee);
    __u32 fd = (__u32)arguments[0];
    enum socket_happening happening = socket_call_beginning(shape, arguments[1], arguments[2], &fd);
    struct used_socket used;
    if (happening != SOCKET_NOTHING && find_socket(tracer, tracee, fd, &used))
        report(tracer, tracee, &used,
               happening == SOCKET_CLOSED ? SOCKET_DESCRIPTOR_CLOSED : happening);
}

void sockets_after_call(struct tracer *tracer, struct tracee *tracee, int64_t result)
{
    struct socket_call_shape shape = shape_of(tracer, tracee);
    const uint64_t *arguments = tracee->call.operands;
    struct used_socket used;
    if (tracer->wishes->requests && result > 0 && native_number(&tracee->call) < 0)
        report_32_bit_call(tracer, tracee);
    if (shape.call == CALL_ACCEPT && result >= 0 &&
        find_socket(tracer, tracee, (uint64_t)result, &used))
        report(tracer, tracee, &used, SOCKET_ACCEPTED);
    if (shape.call < CALL_SPLICE)
        return;
    uint64_t flags = shape.flags_argument ? arguments[shape.flags_argument] : 0;
    if (shape.call == CALL_SPLICE && find_socket(tracer, tracee, arguments[2], &used))
        shape.sends = true;
    else if ((!shape.sends && receives_nothing(shape, flags, arguments[2], result)) ||
             !find_socket(tracer, tracee, arguments[0], &used))
        return;
    uint32_t size = (uint32_t)MAX(result, 0);
    bool is_unseen = flags & RECEIVES_UNSEEN && used.known->piece.kind == PIECE_INET;
    struct iovec buffer = {(void *)(uintptr_t)arguments[1], size};
    if (size && !is_unseen && (shape.call == CALL_MESSAGE || shape.call == CALL_MESSAGES))
        report_messages(tracer, tracee, &used, shape, size);
    else if (size && shape.call == CALL_VECTOR)
        report_vector(tracer, tracee, &used, shape.sends, size, arguments[1], arguments[2]);
    else if (size || shape.sends)
        report_transfer(tracer, tracee, &used, shape.sends, size, &buffer,
                        shape.call == CALL_BUFFER && !is_unseen);
    if (is_broken_connection(result) || (!shape.sends && !result))
        report(tracer, tracee, &used, SOCKET_PEER_CLOSED);
}
