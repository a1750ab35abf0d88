/*
 * The one place where text that was meant for people is parsed to get facts back. It reads what
 * release 0.2.0 wrote, so it must not follow later changes to that text.
 */
#include "store/upgrade.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "base/macros.h"
#include "base/text.h"
#include "model/fields.h"
#include "model/losses.h"

/* ---- Descriptors, from names such as "pipe:[7]" and "tcp:127.0.0.1:80->[::1]:4000" ---- */

/* Longer than any name that is not a path. */
#define DESCRIPTOR_NAME_MAX 256

/* The number in "[7]", or 0 if the text is anything else. */
static uint64_t parse_inode(const char *text)
{
    char *rest;
    uint64_t inode = *text == '[' ? strtoull(text + 1, &rest, 10) : 0;
    return inode && strcmp(rest, "]") == 0 ? inode : 0;
}

static struct socket_end parse_end(char *text)
{
    char *colon = strrchr(text, ':');
    bool is_v6 = *text == '[';
    if (!colon)
        return (struct socket_end){0};
    struct socket_end end = {.port = (uint16_t)strtoul(colon + 1, NULL, 10),
                             .family = is_v6 ? AF_INET6 : AF_INET};
    *(colon - is_v6) = '\0';
    return inet_pton(end.family, text + is_v6, end.address) == 1 ? end : (struct socket_end){0};
}

/* Each end goes by its address, or else by its inode. */
static void parse_ends(char *own, struct descriptor *descriptor)
{
    char *arrow = strstr(own, "->"), *peer = arrow ? arrow + strlen("->") : strchr(own, '\0');
    if (arrow)
        *arrow = '\0';
    descriptor->identity = parse_inode(own);
    if (descriptor->kind == DESCRIPTOR_UNIX) {
        descriptor->peer_identity = parse_inode(peer);
    } else {
        descriptor->local = parse_end(own);
        descriptor->remote = parse_end(peer);
    }
}

void upgrade_descriptor(const char *name, size_t length, struct descriptor *descriptor)
{
    static const struct {
        const char *prefix;
        enum descriptor_kind kind;
    } forms[] = {
        {"tcp:", DESCRIPTOR_TCP},
        {"mptcp:", DESCRIPTOR_TCP},
        {"udp:", DESCRIPTOR_UDP},
        {"unix:", DESCRIPTOR_UNIX},
        {"pipe:", DESCRIPTOR_PIPE},
        {"sctp:", DESCRIPTOR_OTHER_SOCKET},
        {"icmp:", DESCRIPTOR_OTHER_SOCKET},
        {"raw:", DESCRIPTOR_OTHER_SOCKET},
        {"inet:", DESCRIPTOR_OTHER_SOCKET},
        {"netlink:", DESCRIPTOR_OTHER_SOCKET},
        {"packet:", DESCRIPTOR_OTHER_SOCKET},
        {"socket:", DESCRIPTOR_OTHER_SOCKET},
    };
    *descriptor = (struct descriptor){length ? DESCRIPTOR_FILE : DESCRIPTOR_UNKNOWN};
    if (!length || *name == '/')
        return;
    char text[DESCRIPTOR_NAME_MAX] = {0};
    memcpy(text, name, MIN(length, sizeof text - 1));
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (starts_with(text, forms[i].prefix)) {
            descriptor->kind = forms[i].kind;
            parse_ends(text + strlen(forms[i].prefix), descriptor);
            return;
        }
    }
    const char *class_name = after_prefix(text, "anon_inode:");
    descriptor->kind =
        class_name ? descriptor_kind_of_class(class_name, strlen(class_name)) : DESCRIPTOR_OTHER;
}

/* ---- The scopes of losses, from their reasons ---- */

static enum loss_scope scope_from_reason(const struct event *event)
{
    static const struct {
        const char *words;
        enum loss_scope scope;
    } reasons[] = {
        {"application", LOSS_OF_APPLICATION},
        {"tracepoint ", LOSS_OF_TRACEPOINTS},
        {"a kretprobe missed", LOSS_OF_PROBES},
        {"both ends of a wait", LOSS_OF_WAITS},
        {"the hardware dropped samples", LOSS_OF_SAMPLES},
        {"skipped by the kernel", LOSS_UNPLACED},
        {"perf counted them at its end", LOSS_UNPLACED},
    };
    const struct value *reason = value_at(event, string_field(event->type, "reason"));
    for (size_t i = 0; reason && reason->length && i < COUNT_OF(reasons); i++)
        if (memmem(reason->data, reason->length, reasons[i].words, strlen(reasons[i].words)))
            return reasons[i].scope;
    return LOSS_OF_ANY;
}

static struct error *add_scope(void *context, const struct event *stored)
{
    const struct known_type *known = context;
    struct event event = *stored;
    event.deduced_scope = scope_from_reason(stored);
    return known->receiver.event(known->receiver.context, &event);
}

struct receiver upgrade_receiver(struct known_type *known)
{
    bool lacks_scope =
        strcmp(known->type.name, EVENT_LOST) == 0 && event_type_field(&known->type, "scope") < 0;
    return lacks_scope && known->receiver.event ? (struct receiver){add_scope, known}
                                                : known->receiver;
}
