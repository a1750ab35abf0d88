/*
 * A shortcut for the commonest thing that a busy server does: it reads one whole GET, and sends a
 * reply with a Content-Length. Copying and parsing all of that would cost several times what a
 * light recording may. So such a request waits here, in a slot, and one short record tells of it
 * when its reply has been sent.
 *
 * Nothing is decided here. The record has all that the parser would take from those bytes, so the
 * recorder can make up bytes that are as good (exchanges.c). Whenever anything else happens on the
 * socket, the slot is reported as it stands, and the usual records follow.
 */
#pragma once

#include "record/sources/requests/exchange_records.h"
#include "record/sources/requests/programs.bpf.h"

#define SLOT_BITS 11
#define SLOT_IS_BUSY 1ULL
#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))
#define LENGTH_DIGITS_MOST 9
#define NOT_FOUND 0xffffU

struct exchange_slot {
    __u64 owner;        /* a socket, with SLOT_IS_BUSY while a program is at it; or 0 */
    __u32 length_colon; /* in the last reply that was looked through, whose head_size remains */
    struct http_exchange exchange; /* or the last one, while its socket is open */
    /* A copy of the latest arrival at any socket of this slot, often by another CPU. */
    struct arrival arrival __attribute__((aligned(64)));
} __attribute__((aligned(64)));

/* By a hash of the socket. One whose slot is taken goes without. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1 << SLOT_BITS);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct exchange_slot));
} exchange_slots SEC(".maps");

static bool exchanges_have_ended;

/* Unpublished room in the ring serves to look at text, and has some to spare for reading words. */
struct text_room {
    __u8 bytes[EXCHANGE_TEXT_MOST + 32];
};

static __always_inline struct exchange_slot *slot_of(__u64 sock)
{
    __u32 index = sock * 0x9e3779b97f4a7c15ULL >> (64 - SLOT_BITS);
    return bpf_map_lookup_elem(&exchange_slots, &index);
}

static __always_inline bool claim(struct exchange_slot *slot, __u64 owner, __u64 sock)
{
    return RING_ONCE(slot->owner) == owner &&
           __sync_val_compare_and_swap(&slot->owner, owner, sock | SLOT_IS_BUSY) == owner;
}

static __always_inline void release(struct exchange_slot *slot, __u64 owner)
{
#if defined(__TARGET_ARCH_x86)
    __asm__ volatile("" ::: "memory");
    RING_ONCE(slot->owner) = owner;
#else
    __atomic_exchange_n(&slot->owner, owner, __ATOMIC_SEQ_CST);
#endif
}

/* Has the top bit of a byte set where `first` is followed by what is `second` under the mask. */
static __always_inline __u64 pairs_in_word(const __u8 *bytes, const __u8 first, const __u8 second,
                                           const __u8 mask)
{
    __u64 differences = *(const __u64 *)bytes ^ EACH_BYTE(first);
    if (mask)
        differences |= (*(const __u64 *)(bytes + 1) & EACH_BYTE(mask)) ^ EACH_BYTE(second);
    return (differences - EACH_BYTE(1)) & ~differences & EACH_BYTE(0x80);
}

/* The place of the first such pair. One at or beyond `size` means that there is none. */
static __always_inline int find_pair(const struct text_room *text, __u64 size, const __u8 first,
                                     const __u8 second, const __u8 mask)
{
    __u64 pairs = 0, at = 0;
    CLAMP(size, EXCHANGE_TEXT_MOST);
    if (!text)
        return NOT_FOUND;
    while (!(pairs = pairs_in_word(&text->bytes[at], first, second, mask))) {
        at += sizeof pairs;
        OPAQUE(at);
        /* An older verifier follows only the first of these. */
        if (at >= EXCHANGE_TEXT_MOST || at >= size)
            return NOT_FOUND;
    }
    /* The lowest bit, times these, leaves its byte's number at the top. */
    return at + (((pairs & -pairs) >> 7) * 0x0001020304050607ULL >> 56);
}

/* Each is a function of its own, so that its constants stay in registers. */
__noinline int find_line_end(const struct text_room *text)
{
    return find_pair(text, EXCHANGE_LINE_MOST, '\n', 0, 0);
}

/* The end of a line after which no header's name follows. */
__noinline int find_last_line_end(const struct text_room *text, __u64 size)
{
    return find_pair(text, size, '\n', 0, 0xf0);
}

/* Few other names of headers end in that letter. */
__noinline int find_end_of_length(const struct text_room *text, __u64 size)
{
    return find_pair(text, size, 'h', ':', 0xff);
}

static __always_inline const __u8 *text_at(const struct text_room *text, __u64 place)
{
    CLAMP(place, EXCHANGE_TEXT_MOST);
    return &text->bytes[place];
}

static __always_inline bool ends_head(const struct text_room *text, __u64 end)
{
    return *(const __u32 *)text_at(text, end - 4) == *(const __u32 *)"\r\n\r\n";
}

/* The size of a message's headers with their empty line, or 0 if that is not plain to see. */
static __always_inline __u64 size_of_head(const struct text_room *text, __u64 size)
{
    __u64 end = (__u32)find_last_line_end(text, size) + 3ULL;
    return end <= size && ends_head(text, end) ? end : 0;
}

static __always_inline const struct text_room *read_text(struct ring *ring, __u64 address,
                                                         __u64 size)
{
    struct text_room *text = ring_reserve(ring, sizeof *text);
    CLAMP(size, EXCHANGE_TEXT_MOST);
    return text && !bpf_probe_read_user(text->bytes, size, (const void *)address) ? text : NULL;
}

static __always_inline void copy_line(__u8 *to, const __u8 *from, __u64 size)
{
#pragma unroll
    for (__u64 at = 0; at < EXCHANGE_LINE_MOST; at += 32)
        if (at < size)
            __builtin_memcpy((__u64 *)(to + at), (const __u64 *)(from + at), 32);
}

/* The latest arrival, if that was all of what has been read. */
static __always_inline __u64 sole_arrival(const struct watched_socket *socket, __u32 position,
                                          __u32 size)
{
    __u64 slot = socket->next_slot ? socket->next_slot - 1 : ARRIVALS_KEPT - 1;
    CLAMP(slot, ARRIVALS_KEPT - 1);
    const struct arrival *latest = &socket->arrivals[slot];
    return latest->start == position && latest->end == position + size ? latest->ts : 0;
}

static __always_inline bool take_request(struct exchange_slot *slot, struct ring *ring,
                                         const struct socket_use *use,
                                         struct watched_socket *socket)
{
    const struct text_room *text = read_text(ring, use->contents, use->size);
    /* Another protocol is spared this look from now on. */
    if (text && socket && (text->bytes[1] < 'A' || text->bytes[1] > 'Z'))
        socket->may_serve_http = false;
    if (!text || *(const __u32 *)text->bytes != *(const __u32 *)"GET " ||
        size_of_head(text, use->size) != use->size)
        return false;
    __u64 line_size = (__u32)find_line_end(text) + 1ULL;
    if (line_size > EXCHANGE_LINE_MOST || !claim(slot, 0, use->sock))
        return false;
    slot->exchange.line_size = line_size;
    copy_line(slot->exchange.line, text->bytes, line_size);
    return true;
}

/* True if what has been read is such a request, and now waits in its slot. */
__noinline int begin_exchange(const struct socket_use *use)
{
    if (!use || use->size > EXCHANGE_TEXT_MOST || exchanges_have_ended)
        return false;
    __u64 sock = use->sock;
    struct exchange_slot *slot = slot_of(sock);
    if (!slot)
        return false;
    /* The slot mostly has all that is needed, and the table is slow to look in. */
    __u64 inode = slot->exchange.inode, arrived = slot->arrival.ts;
    bool is_known = slot->exchange.key == sock && slot->exchange.pid == use->pid &&
                    slot->exchange.fd == use->fd;
    __u32 read_position = READ_AS(__u32, tcp_sock, sock, copied_seq);
    __u32 send_position = READ_AS(__u32, tcp_sock, sock, write_seq);
    struct watched_socket *socket = NULL;
    if (!is_known || slot->arrival.end != read_position ||
        slot->arrival.start != read_position - use->size) {
        socket = bpf_map_lookup_elem(&watched, &sock);
        if (!socket || !socket->may_serve_http || !socket->traced_inode ||
            socket->introduced_to != use->pid || socket->introduced_fd != use->fd)
            return false;
        inode = socket->traced_inode;
        arrived = sole_arrival(socket, read_position - use->size, use->size);
    }
    if (!arrived || READ(inet_connection_sock, sock, icsk_ulp_ops))
        return false;
    struct ring *ring = ring_begin(RING_BULK, 0);
    if (!ring)
        return false;
    bool is_taken = take_request(slot, ring, use, socket);
    if (is_taken) {
        struct http_exchange *exchange = &slot->exchange;
        exchange->key = sock;
        exchange->inode = inode;
        exchange->arrived = arrived;
        exchange->read_at = ring->now;
        exchange->read_position = read_position;
        exchange->send_position = send_position;
        exchange->pid = use->pid;
        exchange->sender = exchange->reader = use->tid;
        exchange->fd = use->fd;
        exchange->sent = 0;
        exchange->request_size = use->size;
        release(slot, sock);
    }
    ring_cancel(ring);
    return is_taken;
}

/* Ends the ring's record, and frees the slot, which the caller has claimed. */
static __always_inline void report_slot(struct exchange_slot *slot, struct ring *ring)
{
    const struct http_exchange *exchange = &slot->exchange;
    struct exchange_record *record = ring ? ring_reserve(ring, sizeof *record) : NULL;
    if (record) {
        __builtin_memcpy(&record->exchange, exchange,
                         __builtin_offsetof(struct http_exchange, line));
        copy_line(record->exchange.line, exchange->line, exchange->line_size);
        ring_add_head(ring, &record->header, RECORD_EXCHANGE,
                      __builtin_offsetof(struct exchange_record, exchange.line) +
                          exchange->line_size,
                      exchange->pid, exchange->sender);
        ring_commit(ring);
    } else if (ring) {
        ring_abandon(ring, 0);
    }
    release(slot, 0);
}

/* Before any other record of the socket. */
__noinline int break_off_exchange(__u64 sock)
{
    struct exchange_slot *slot = slot_of(sock);
    if (slot && claim(slot, sock, sock))
        report_slot(slot, ring_begin(RING_BULK, 0));
    return 0;
}

/* Another socket may get its address. */
static __always_inline void end_exchanges_of(__u64 sock)
{
    struct exchange_slot *slot = slot_of(sock);
    break_off_exchange(sock);
    if (slot && slot->exchange.key == sock)
        __sync_val_compare_and_swap(&slot->exchange.key, sock, 0);
}

/* The number of a header whose name ends at that colon, if it is the Content-Length; or -1. */
__noinline int content_length_at(const struct text_room *text, __u64 colon)
{
    static const char name[] __attribute__((aligned(8))) = "\ncontent-length:";
    if (!text)
        return -1;
    const __u8 *header = text_at(text, colon - (sizeof name - 2));
    if ((((const __u64 *)header)[0] | EACH_BYTE(0x20) << 8) != ((const __u64 *)name)[0] ||
        (((const __u64 *)header)[1] | EACH_BYTE(0x20)) != ((const __u64 *)name)[1] ||
        header[sizeof name - 1] != ' ')
        return -1;
    int length = 0;
    for (int i = 0; i <= LENGTH_DIGITS_MOST; i++) {
        __u8 byte = header[sizeof name + i];
        if (byte < '0' || byte > '9')
            return i && byte == '\r' ? length : -1;
        length = i < LENGTH_DIGITS_MOST ? length * 10 + byte - '0' : 0;
    }
    return -1;
}

/* Some statuses have no body whatever their length says, and 408 may answer no request. */
static __always_inline bool take_reply_head(struct exchange_slot *slot, struct ring *ring,
                                            const struct socket_use *use)
{
    __u64 first[2] = {use->contents, use->size};
    if (!use->contents || (use->buffer_count &&
                           bpf_probe_read_user(first, sizeof first, (const void *)use->contents)))
        return false;
    __u64 size = first[1] < use->size ? first[1] : use->size;
    CLAMP(size, EXCHANGE_TEXT_MOST);
    const struct text_room *text = read_text(ring, first[0], size);
    if (!text || (*(const __u64 *)text->bytes ^ *(const __u64 *)"HTTP/1.0") << 8)
        return false;
    __u32 hundreds = text->bytes[9] - '0', tens = text->bytes[10] - '0',
          ones = text->bytes[11] - '0';
    __u32 status = hundreds * 100 + tens * 10 + ones;
    if (hundreds - 2 > 3 || tens > 9 || ones > 9 || text->bytes[12] != ' ' || status == 204 ||
        status == 304 || status == 408)
        return false;
    struct http_exchange *exchange = &slot->exchange;
    __u64 head_size = exchange->head_size;
    /* A whole reply with its length and its empty line just where the last had them is like that.
     */
    int length = head_size <= size && slot->length_colon < head_size && ends_head(text, head_size)
                     ? content_length_at(text, slot->length_colon)
                     : -1;
    if (length < 0 || head_size + length != use->size) {
        head_size = size_of_head(text, size);
        __u64 colon = slot->length_colon = find_end_of_length(text, head_size) + 1;
        length = colon < head_size ? content_length_at(text, colon) : -1;
    }
    exchange->status = status;
    exchange->head_size = head_size;
    exchange->body_size = length;
    return length >= 0;
}

/* True if what has been sent is of the reply to a request in a slot. */
__noinline int continue_exchange(const struct socket_use *use)
{
    if (!use)
        return false;
    __u64 sock = use->sock;
    struct exchange_slot *slot = slot_of(sock);
    if (!slot || !claim(slot, sock, sock))
        return false;
    struct http_exchange *exchange = &slot->exchange;
    __u64 sent = (__u64)exchange->sent + use->size;
    bool fits = exchange->pid == use->pid && exchange->fd == use->fd &&
                READ_AS(__u32, tcp_sock, sock, write_seq) - exchange->send_position == sent;
    struct ring *ring = ring_begin(RING_BULK, 0);
    fits = fits && ring && (exchange->sent || take_reply_head(slot, ring, use));
    __u64 whole = (__u64)exchange->head_size + exchange->body_size;
    fits = fits && sent <= whole;
    if (fits && ring) {
        exchange->sent = sent;
        exchange->sent_at = ring->now;
        exchange->sender = use->tid;
        if (sent < whole) {
            release(slot, sock);
            ring_cancel(ring);
            return true;
        }
    }
    report_slot(slot, ring);
    return fits;
}

__noinline int break_off_slot(__u32 index)
{
    const struct exchange_slot *slot = bpf_map_lookup_elem(&exchange_slots, &index);
    __u64 owner = slot ? RING_ONCE(slot->owner) : 0;
    return owner && !(owner & SLOT_IS_BUSY) ? break_off_exchange(owner) : 0;
}

/* Run by the recorder, as the recording ends. */
SEC("raw_tp")
int weft_end_exchanges(void *context)
{
    exchanges_have_ended = true;
    for (__u32 index = 0; index < 1 << SLOT_BITS; index++)
        break_off_slot(index);
    return 0;
}
