/* Waiting for descriptors: select, poll and epoll. */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "record/sources/syscalls/rows.h"

static struct value decode_fd_set(struct call_decoder *decoder, const struct shape *shape,
                                  const uint8_t *bytes, size_t size)
{
    (void)shape;
    return decode_bit_list(decoder, bytes, MIN(size * 8, (uint32_t)decoder->arguments[0]));
}

static const struct shape shape_fd_set =
    SEQUENCE(fd, 1, 0, .action = ACTION_FD_SET, .decode = decode_fd_set);
const struct shape shape_mask_argument = {KIND_FLAGS, .action = ACTION_COPY_INDIRECT, .size = 8,
                                          WITH_LABELS(SIGNAL_SET_LABELS)};

static const struct shape shape_poll_events =
    FLAGS(L(POLLIN), L(POLLPRI), L(POLLOUT), L(POLLERR), L(POLLHUP), L(POLLNVAL), L(POLLRDNORM),
          L(POLLRDBAND), L(POLLWRNORM), L(POLLWRBAND), L(POLLMSG), L(POLLRDHUP));
static const struct shape shape_pollfd =
    STRUCT(struct pollfd, M(struct pollfd, fd, fd), M(struct pollfd, events, poll_events));
static const struct shape shape_polled_fd =
    STRUCT(struct pollfd, M(struct pollfd, fd, fd), M(struct pollfd, revents, poll_events));

/* Keeps the entries that are ready. */
static struct value decode_polled(struct call_decoder *decoder, const struct shape *shape,
                                  const uint8_t *bytes, size_t size)
{
    struct value *items = decoder_values(decoder, size / shape->size);
    if (!items)
        return value_missing(VALUE_UNKNOWN);
    size_t count = 0;
    for (const uint8_t *entry = bytes; entry + shape->size <= bytes + size; entry += shape->size)
        if (load_unsigned(entry + offsetof(struct pollfd, revents), sizeof(short)))
            items[count++] = decode_bytes(decoder, &shape_polled_fd, entry, shape->size);
    return value_items(items, count);
}

#define POLL_MAX (CHUNK_SIZE / sizeof(struct pollfd))
static const struct shape shape_pollfds =
    SEQUENCE(pollfd, sizeof(struct pollfd), POLL_MAX, .action = ACTION_DESCRIPTORS);
static const struct shape shape_polled = SEQUENCE(polled_fd, sizeof(struct pollfd), POLL_MAX,
                                                  .action = ACTION_POLLED, .decode = decode_polled);

_Static_assert(sizeof(struct epoll_event) == EPOLL_EVENT_SIZE, "the kernel programs rely on it");

static const struct shape shape_epoll_flags = FLAGS(L(EPOLL_CLOEXEC));
static const struct shape shape_epoll_operation =
    ENUM(L(EPOLL_CTL_ADD), L(EPOLL_CTL_DEL), L(EPOLL_CTL_MOD));
static const struct shape shape_epoll_events =
    FLAGS(L(EPOLLIN), L(EPOLLPRI), L(EPOLLOUT), L(EPOLLERR), L(EPOLLHUP), L(EPOLLRDNORM),
          L(EPOLLRDBAND), L(EPOLLWRNORM), L(EPOLLWRBAND), L(EPOLLMSG), L(EPOLLRDHUP),
          L(EPOLLEXCLUSIVE), L(EPOLLWAKEUP), L(EPOLLONESHOT), L(EPOLLET));
/* Its `fd` is only the low half of what the program chose to keep, so it is not named. */
static const struct shape shape_epoll_data =
    STRUCT(epoll_data_t, M(epoll_data_t, u64, hex), M(epoll_data_t, fd, int));
#define EVENT_MEMBERS                                                                              \
    AT(raw_events, epoll_events, 0, sizeof(uint32_t)),                                             \
        AT(data_union, epoll_data, offsetof(struct epoll_event, data), sizeof(epoll_data_t))
static const struct shape shape_epoll_event = STRUCT(struct epoll_event, EVENT_MEMBERS);

/* A busy server has one of these for each request, so it is not left to decode_members. */
static struct value decode_ready_event(struct call_decoder *decoder, const struct shape *shape,
                                       const uint8_t *bytes, size_t size)
{
    struct epoll_event event;
    memcpy(&event, bytes, MIN(size, sizeof event));
    int32_t fd = decoder->next_registered < decoder->registered_count
                     ? decoder->registered[decoder->next_registered++]
                     : -1;
    struct value *members = decoder_values(decoder, shape->count + shape_epoll_data.count);
    if (!members)
        return value_missing(VALUE_UNKNOWN);
    struct value *data = members + shape->count;
    data[0] = value_unsigned(event.data.u64);
    data[1] = value_signed(event.data.fd);
    members[0] = value_unsigned(event.events);
    members[1] = value_struct(&shape_epoll_data, data);
    members[2] = fd < 0 ? value_missing(VALUE_UNKNOWN) : value_signed(fd);
    return value_struct(shape, members);
}

static const struct shape shape_ready_event = {
    KIND_STRUCT, .decode = decode_ready_event,
    WITH_MEMBERS(EVENT_MEMBERS, MADE(registered_fd, fd))};
static const struct shape shape_ready =
    SEQUENCE(ready_event, EPOLL_EVENT_SIZE, READY_MAX, .action = ACTION_EPOLL);

static const struct shape shape_eventfd_flags =
    FLAGS(L(EFD_SEMAPHORE), L(EFD_NONBLOCK), L(EFD_CLOEXEC));

#define FD_SETS                                                                                    \
    BOTH(inp, fd_set, BY(n), AS(readfds), WHEN(IF_POSITIVE)),                                      \
        BOTH(outp, fd_set, BY(n), AS(writefds), WHEN(IF_POSITIVE)),                                \
        BOTH(exp, fd_set, BY(n), AS(exceptfds), WHEN(IF_POSITIVE))
#define POLL_FDS                                                                                   \
    BOTH(ufds, pollfds, BY(nfds), AS(fds), WHEN(IF_POSITIVE), .exit_shape = &shape_polled)
#define READY_FDS OUT(fds, ready, WHEN(IF_POSITIVE), .is_exit_only = true)

static const struct call_row rows[] = {
    CALL(select, 23, NA, 82, NA, GROUP_DESC, long, ARG(n, int), FD_SETS,
         BOTH(tvp, timeval, AS(left), WHEN(IF_POSITIVE))),
    ALIAS(_newselect, 142, 142),
    CALL(pselect6, 270, 72, 308, 335, GROUP_DESC, long, ARG(n, int), FD_SETS,
         BOTH(tsp, timespec, AS(left), WHEN(IF_POSITIVE)), IN(sig, mask_argument)),
    ALIAS(pselect6_time64, 413, 413),
    CALL(poll, 7, NA, 168, 168, GROUP_DESC, long, POLL_FDS, ARG(nfds, uint),
         ARG(timeout_msecs, int)),
    CALL(ppoll, 271, 73, 309, 336, GROUP_DESC, long, POLL_FDS, ARG(nfds, uint),
         BOTH(tsp, timespec, AS(left), WHEN(IF_POSITIVE)), IN(sigmask, signal_set),
         ARG(sigsetsize, ulong)),
    ALIAS(ppoll_time64, 414, 414),
    CALL(epoll_create, 213, NA, 254, 250, GROUP_DESC, fd, ARG(size, int)),
    CALL(epoll_create1, 291, 20, 329, 357, GROUP_DESC, fd, ARG(flags, epoll_flags)),
    SPECIAL_CALL(epoll_ctl, 233, 21, 255, 251, GROUP_DESC, PLAN_REGISTERS, long, ARG(epfd, fd),
                 ARG(op, epoll_operation), ARG(fd, fd), IN(event, epoll_event)),
    VARIANT(op, ALL_BITS, (EPOLL_CTL_DEL), long, ARG(event, pointer)),
    CALL(epoll_wait, 232, NA, 256, 252, GROUP_DESC, long, ARG(epfd, fd), READY_FDS,
         ARG(maxevents, int), ARG(timeout, int)),
    CALL(epoll_pwait, 281, 22, 319, 346, GROUP_DESC, long, ARG(epfd, fd), READY_FDS,
         ARG(maxevents, int), ARG(timeout, int), IN(sigmask, signal_set), ARG(sigsetsize, ulong)),
    CALL(epoll_pwait2, 441, 441, 441, 441, GROUP_DESC, long, ARG(epfd, fd), READY_FDS,
         ARG(maxevents, int), IN(timeout, timespec), IN(sigmask, signal_set),
         ARG(sigsetsize, ulong)),
    CALL(eventfd, 284, NA, 323, 351, GROUP_DESC, fd, ARG(count, uint)),
    CALL(eventfd2, 290, 19, 328, 356, GROUP_DESC, fd, ARG(count, uint), ARG(flags, eventfd_flags)),
};

FAMILY(poll_calls, rows);
