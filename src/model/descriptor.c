#include "model/descriptor.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"

_Static_assert(sizeof(struct descriptor) == 3 * sizeof(uint64_t) + 2 * (16 + 2 + 2), "no padding");

static struct socket_end unmapped(const struct socket_end *end)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};
    if (end->family != AF_INET6 || memcmp(end->address, prefix, sizeof prefix) != 0)
        return *end;
    struct socket_end plain = {.port = end->port, .family = AF_INET};
    memcpy(plain.address, end->address + sizeof prefix, sizeof(struct in_addr));
    return plain;
}

bool socket_end_is_loopback(const struct socket_end *end)
{
    struct socket_end plain = unmapped(end);
    if (plain.family == AF_INET)
        return plain.address[0] == IN_LOOPBACKNET;
    return memcmp(plain.address, &in6addr_loopback, sizeof plain.address) == 0;
}

bool socket_ends_equal(const struct socket_end *a, const struct socket_end *b)
{
    struct socket_end first = unmapped(a), second = unmapped(b);
    return memcmp(&first, &second, sizeof first) == 0;
}

bool descriptors_are_joined(const struct descriptor *a, const struct descriptor *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == DESCRIPTOR_PIPE)
        return a->identity && a->identity == b->identity;
    if (a->kind == DESCRIPTOR_UNIX)
        return (a->identity && a->identity == b->peer_identity) ||
               (b->identity && b->identity == a->peer_identity);
    return a->local.port && a->remote.port && socket_ends_equal(&a->local, &b->remote) &&
           socket_ends_equal(&a->remote, &b->local);
}

static bool ports_agree(uint16_t a, uint16_t b)
{
    return a == b || !a || !b;
}

bool descriptor_may_reach(const struct descriptor *sender, const struct descriptor *receiver)
{
    return descriptor_is_tcp_or_udp(sender) && sender->kind == receiver->kind &&
           ports_agree(sender->local.port, receiver->remote.port) &&
           ports_agree(sender->remote.port, receiver->local.port);
}

enum descriptor_kind descriptor_kind_of_class(const char *class_name, size_t length)
{
#define CLASS(name, kind)                                                                          \
    {                                                                                              \
        name, sizeof(name) - 1, kind                                                               \
    }
    static const struct {
        const char *name;
        size_t length;
        enum descriptor_kind kind;
    } classes[] = {
        CLASS("[eventpoll]", DESCRIPTOR_EPOLL),   CLASS("[eventfd]", DESCRIPTOR_EVENTFD),
        CLASS("[timerfd]", DESCRIPTOR_TIMERFD),   CLASS("[signalfd]", DESCRIPTOR_SIGNALFD),
        CLASS("[pidfd]", DESCRIPTOR_PIDFD),       CLASS("inotify", DESCRIPTOR_INOTIFY),
        CLASS("[io_uring]", DESCRIPTOR_IO_URING),
    };
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (classes[i].length == length && memcmp(classes[i].name, class_name, length) == 0)
            return classes[i].kind;
    return DESCRIPTOR_OTHER;
}

struct socket_end_text format_socket_end(const struct socket_end *end)
{
    char address[INET6_ADDRSTRLEN] = "";
    struct socket_end_text result;
    inet_ntop(end->family, end->address, address, sizeof address);
    snprintf(result.text, sizeof result.text, end->family == AF_INET6 ? "[%s]:%u" : "%s:%u",
             address, end->port);
    return result;
}
