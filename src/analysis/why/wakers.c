#include "analysis/why/wakers.h"

#include "base/text.h"

enum {
    PORT_UNKNOWN = -1,
    SOCKET_NAME_MAX = 128,
};

/* The two ends of "tcp:A->B". Ports alone, since one may write IPv4 where the other has IPv6. */
struct ends {
    bool is_socket;
    bool has_local_peer;
    long own, peer;
};

static long port_of(const char *address)
{
    const char *colon = strrchr(address, ':');
    long port = colon ? strtol(colon + 1, NULL, 10) : 0;
    return port > 0 ? port : PORT_UNKNOWN;
}

static struct ends ends_of(const void *file, size_t length)
{
    char name[SOCKET_NAME_MAX] = {0};
    if (length)
        memcpy(name, file, MIN(length, sizeof name - 1));
    if (!starts_with(name, "tcp:") && !starts_with(name, "udp:"))
        return (struct ends){0};
    char *own = name + strlen("tcp:"), *arrow = strstr(own, "->");
    if (!arrow)
        return (struct ends){true, false, port_of(own), PORT_UNKNOWN};
    *arrow = '\0';
    const char *peer = arrow + strlen("->");
    bool is_local = starts_with(peer, "127.") || starts_with(peer, "[::1]") ||
                    starts_with(peer, "[::ffff:127.");
    return (struct ends){true, is_local, port_of(own), port_of(peer)};
}

static bool ports_agree(long a, long b)
{
    return a == b || a == PORT_UNKNOWN || b == PORT_UNKNOWN;
}

/* A sender that is no socket is a process that closes all of its own as it exits. */
static bool may_reach(struct ends sender, struct ends receiver)
{
    if (!sender.is_socket)
        return receiver.has_local_peer;
    return receiver.is_socket && ports_agree(sender.own, receiver.peer) &&
           ports_agree(sender.peer, receiver.own);
}

static bool may_await_any_socket(const struct call *call)
{
    return !call->name || call->kind == CALL_POLL || call->kind == CALL_IDLE;
}

/* Loopback delivers a packet in a soft interrupt, within the call that sends it. */
static bool has_sent_to(const struct thread *waker, struct thread *thread)
{
    struct ends sender = ends_of(waker->file.data, waker->call.name ? waker->file.size : 0);
    struct ends receiver = ends_of(thread->file.data, thread->call.name ? thread->file.size : 0);
    if (!sender.is_socket && !waker->is_exiting)
        return false;
    if (receiver.is_socket)
        return may_reach(sender, receiver);
    thread->sender.size = 0;
    if (sender.is_socket)
        buffer_append(&thread->sender, waker->file.data, waker->file.size);
    return may_await_any_socket(&thread->call) &&
           (sender.is_socket || (thread->call.name && thread->call.kind == CALL_POLL));
}

enum waking judge_waker(struct thread *waker, struct thread *thread, int64_t context)
{
    if (!waker || waker == thread || context == CONTEXT_IRQ)
        return WOKEN_BY_INTERRUPT;
    if (context == CONTEXT_SOFTIRQ)
        return has_sent_to(waker, thread) ? WOKEN_BY_PACKET : WOKEN_BY_INTERRUPT;
    return context == CONTEXT_THREAD ? WOKEN_BY_THREAD : WOKEN_UNSURE;
}

static bool was_sent(const struct thread *thread, const struct event *exit)
{
    const struct call *call = &thread->call;
    if (call->kind != CALL_POLL)
        return call->kind == CALL_OTHER || call->kind == CALL_IDLE;
    struct ends sender = ends_of(thread->sender.data, thread->sender.size);
    for (size_t i = 0; i < exit->file_count; i++)
        if (may_reach(sender, ends_of(exit->files[i].name, exit->files[i].length)))
            return true;
    return !exit->file_count && sender.is_socket;
}

void check_sender(struct thread *thread, const struct event *exit)
{
    struct slice *wait = last_wait_in(thread, &thread->call);
    bool is_checked = ends_of(thread->file.data, thread->file.size).is_socket;
    if (wait && wait->waking == WOKEN_BY_PACKET && !is_checked && !was_sent(thread, exit)) {
        wait->waking = WOKEN_BY_INTERRUPT;
        wait->waker = NULL;
    }
}

void note_release(struct timeline *timeline, struct thread *thread, struct thread *waker)
{
    struct lock *lock =
        map_get_or_allocate(&timeline->locks, lock_key(thread, thread->call.futex), sizeof *lock);
    timeline->has_no_memory |= !lock;
    if (lock)
        TIMELINE_PUSH(timeline, &lock->releases,
                      (struct release){{timeline->now, timeline->now}, waker, thread});
}

void retract_release(struct timeline *timeline, const struct thread *thread)
{
    struct lock *lock = map_get(&timeline->locks, lock_key(thread, thread->call.futex));
    for (size_t i = lock ? lock->releases.count : 0; i-- > 0;) {
        struct release *release = &lock->releases.items[i];
        if (release->time.end < thread->call.time.start)
            return;
        if (release->woken == thread)
            memmove(release, release + 1, (--lock->releases.count - i) * sizeof *release);
    }
}
