/* Finds the descriptor that a ready epoll entry was registered for, in the set's list in /proc. */
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "record/ptrace/tracee.h"

/* Reading a longer list than this may take one part in READING_SHARE of the time. */
#define SHORT_LIST 1024U
#define READING_SHARE 10U
/* A list of up to this many is read at every wait, even where no change can have gone unseen. */
#define TINY_LIST 64U

static int compare_data(const void *left_pointer, const void *right_pointer)
{
    const struct epoll_registration *left = left_pointer, *right = right_pointer;
    return (left->data > right->data) - (left->data < right->data);
}

static uint64_t number_after(char **text, const char *label, int base)
{
    char *found = strstr(*text, label);
    return found ? strtoull(found + strlen(label), text, base) : 0;
}

/* "tfd: 5 events: 19 data: 7f00 pos:0 ino:61af sdev:7" */
static bool read_set(struct tracer *tracer, const struct tracee *tracee,
                     struct known_epoll_set *set)
{
    uint64_t start = clock_now();
    bool is_long = set->last_count > SHORT_LIST;
    set->registrations.count = 0;
    if ((is_long && start < set->next_reading) ||
        read_file(&tracer->text, "/proc/%d/fdinfo/%d", tracee->tid, set->fd) != 0)
        return false;
    for (char *text = (char *)buffer_text(&tracer->text); strstr(text, "tfd:");) {
        struct epoll_registration item = {.fd = (int32_t)number_after(&text, "tfd:", 10)};
        item.events = (uint32_t)number_after(&text, "events:", 16);
        item.data = number_after(&text, "data:", 16);
        item.inode = number_after(&text, "ino:", 16);
        if (!ARRAY_PUSH(&set->registrations, item))
            return false;
    }
    if (set->registrations.count)
        qsort(set->registrations.items, set->registrations.count, sizeof(struct epoll_registration),
              compare_data);
    set->last_count = set->registrations.count;
    set->next_reading = start + (clock_now() - start) * READING_SHARE;
    set->era = tracer->descriptor_era + 1;
    return true;
}

/* The one registration that can have reported this, or NULL. The events only break a tie. */
static const struct epoll_registration *find(const struct known_epoll_set *set,
                                             const struct epoll_event *ready)
{
    const struct epoll_registration *items = set->registrations.items, *found = NULL;
    size_t first = COUNT_WHILE(set->registrations.count, i, items[i].data < ready->data.u64);
    size_t end = first;
    while (end < set->registrations.count && items[end].data == ready->data.u64)
        end++;
    if (end == first + 1)
        return &items[first];
    for (size_t i = first; i < end; i++) {
        /* A one-shot forgets what it asked for. */
        if (ready->events & ~items[i].events && !(items[i].events & EPOLLONESHOT))
            continue;
        if (found)
            return NULL;
        found = &items[i];
    }
    return found;
}

/* A copy keeps a registration alive while its number goes to another file. */
static bool is_still_that_file(struct tracee *tracee, const struct epoll_registration *item)
{
    struct statx status;
    return tracee_stat(tracee, item->fd, &status) && status.stx_ino == item->inode;
}

void epoll_before_call(struct tracer *tracer, const struct tracee *tracee)
{
    long number = native_number(&tracee->call);
    struct msghdr message;
    if (number == SYS_io_uring_setup || number == SYS_io_uring_enter || number == SYS_sendmmsg)
        tracer->has_unseen_registrations = true;
    /* A control message may carry a set to an untraced process. */
    else if (number == SYS_sendmsg && !tracer->has_unseen_registrations)
        tracer->has_unseen_registrations = tracee_read(tracee, tracee->call.operands[1], &message,
                                                       sizeof message) != sizeof message ||
                                           message.msg_controllen;
}

void epoll_resolve(struct tracer *tracer, struct tracee *tracee, const uint8_t *entries,
                   size_t count)
{
    int32_t fd = (int32_t)tracee->call.operands[0];
    struct known_epoll_set *set = &tracer->sets[(uint32_t)(tracee->pid * 3 + fd) % EPOLL_SLOTS];
    if (set->pid != tracee->pid || set->fd != fd)
        *set = (struct known_epoll_set){tracee->pid, fd, .registrations = set->registrations};
    bool is_fresh = set->era != tracer->descriptor_era + 1 || set->last_count <= TINY_LIST ||
                    tracer->has_unseen_registrations || tracer->now >= set->next_reading;
    if (is_fresh && !read_set(tracer, tracee, set))
        return;
    for (size_t i = 0; i < count; i++) {
        struct epoll_event ready;
        memcpy(&ready, entries + i * sizeof ready, sizeof ready);
        const struct epoll_registration *item = find(set, &ready);
        if (!item && !is_fresh) {
            is_fresh = true;
            set->era = 0;
            item = read_set(tracer, tracee, set) ? find(set, &ready) : NULL;
        }
        draft_mark(tracer->draft, PIECE_REGISTERED, item ? (uint32_t)item->fd : UINT32_MAX);
        if (item && is_still_that_file(tracee, item))
            describe(tracer, tracee, item->fd);
    }
}
