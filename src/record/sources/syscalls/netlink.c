/*
 * The messages in a netlink socket's buffer. Those of NETLINK_ROUTE and NETLINK_SOCK_DIAG have
 * their bodies decoded. Of other protocols only the headers are kept, since their bodies may hold
 * keys.
 */
#include "record/sources/syscalls/netlink.h"

#include <sys/socket.h>

#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>

const struct shape shape_attribute_types = SEQUENCE(uint, 2, 0);
const struct shape shape_raw_bytes = {KIND_BYTES, DISPLAY_HEX};

static struct value decode_ip_address(struct call_decoder *decoder, const struct shape *shape,
                                      const uint8_t *bytes, size_t size)
{
    (void)shape;
    char *text = decoder_text(decoder, ADDRESS_TEXT_MAX);
    if (!text || (size != 4 && size != 16))
        return value_missing(VALUE_UNKNOWN);
    return value_bytes(text, put_ip_address(text, bytes, size == 16) - text);
}

const struct shape shape_ip_address = {KIND_STRING, .decode = decode_ip_address};

static uint32_t member_for(const struct shape *shape, unsigned type)
{
    uint32_t index = 0;
    while (index < shape->count - 1 &&
           (shape->members[index].size || shape->members[index].offset != type))
        index++;
    return index;
}

static struct value decode_attribute(struct call_decoder *decoder, const struct shape *shape,
                                     const uint8_t *bytes, size_t size)
{
    bool is_number =
        shape->kind <= KIND_BOOL || shape->kind == KIND_ENUM || shape->kind == KIND_FLAGS;
    if (is_number && (!size || size > sizeof(uint64_t)))
        return value_missing(VALUE_UNKNOWN);
    return decode_bytes(decoder, shape, bytes, size);
}

/* Returns the length of the attribute at `at`, or 0 if there is no whole one. */
static size_t attribute_at(const uint8_t *bytes, size_t size, size_t at, unsigned *type)
{
    struct nlattr attribute;
    if (at + sizeof attribute > size)
        return 0;
    memcpy(&attribute, bytes + at, sizeof attribute);
    *type = attribute.nla_type & NLA_TYPE_MASK;
    return attribute.nla_len < sizeof attribute || attribute.nla_len > size - at
               ? 0
               : attribute.nla_len;
}

struct value decode_netlink_body(struct call_decoder *decoder, const struct shape *shape,
                                 const uint8_t *bytes, size_t size)
{
    struct value *members = decode_members(decoder, shape, bytes, MIN(size, shape->size));
    if (!members)
        return value_missing(VALUE_UNKNOWN);
    const uint32_t last = shape->count - 1;
    const size_t start = NLA_ALIGN((size_t)shape->size);
    unsigned type;
    /* The others come first, so that no nested attribute takes values from among theirs. */
    struct value others = value_items(decoder->values + decoder->value_count, 0);
    for (size_t at = start, length; (length = attribute_at(bytes, size, at, &type));
         at += NLA_ALIGN(length)) {
        if (member_for(shape, type) != last)
            continue;
        struct value *item = decoder_values(decoder, 1);
        if (!item)
            return value_missing(VALUE_UNKNOWN);
        *item = value_unsigned(type);
        others.length++;
    }
    if (others.length)
        members[last] = others;
    for (size_t at = start, length; (length = attribute_at(bytes, size, at, &type));
         at += NLA_ALIGN(length)) {
        uint32_t index = member_for(shape, type);
        if (index != last)
            members[index] = decode_attribute(decoder, shape->members[index].shape,
                                              bytes + at + NLA_HDRLEN, length - NLA_HDRLEN);
    }
    return value_struct(shape, members);
}

/* Protocols give the same numbers to different types, so a named one has its protocol above it. */
#define TYPE_OF(protocol, type) (((protocol) + 1U) << 16 | (type))
#define R(name)                                                                                    \
    {                                                                                              \
#name, TYPE_OF(NETLINK_ROUTE, name)                                                        \
    }
static const struct shape shape_type =
    ENUM(L(NLMSG_NOOP), L(NLMSG_ERROR), L(NLMSG_DONE), L(NLMSG_OVERRUN),
         {"SOCK_DIAG_BY_FAMILY", TYPE_OF(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY)}, R(RTM_NEWLINK),
         R(RTM_DELLINK), R(RTM_GETLINK), R(RTM_SETLINK), R(RTM_NEWADDR), R(RTM_DELADDR),
         R(RTM_GETADDR), R(RTM_NEWROUTE), R(RTM_DELROUTE), R(RTM_GETROUTE), R(RTM_NEWNEIGH),
         R(RTM_DELNEIGH), R(RTM_GETNEIGH), R(RTM_NEWRULE), R(RTM_DELRULE), R(RTM_GETRULE),
         R(RTM_NEWQDISC), R(RTM_DELQDISC), R(RTM_GETQDISC), R(RTM_NEWTCLASS), R(RTM_DELTCLASS),
         R(RTM_GETTCLASS), R(RTM_NEWTFILTER), R(RTM_DELTFILTER), R(RTM_GETTFILTER),
         R(RTM_NEWNETCONF), R(RTM_GETNETCONF), R(RTM_NEWNSID), R(RTM_DELNSID), R(RTM_GETNSID),
         R(RTM_NEWSTATS), R(RTM_GETSTATS), R(RTM_NEWNEXTHOP), R(RTM_DELNEXTHOP), R(RTM_GETNEXTHOP));
#undef R

/* What the upper byte of the flags means depends on what the message does. */
static const struct shape shape_flags =
    FLAGS(L(NLM_F_REQUEST), L(NLM_F_MULTI), L(NLM_F_ACK), L(NLM_F_ECHO), L(NLM_F_DUMP_INTR),
          L(NLM_F_DUMP_FILTERED));
static const struct shape shape_new_flags =
    FLAGS(L(NLM_F_REPLACE), L(NLM_F_EXCL), L(NLM_F_CREATE), L(NLM_F_APPEND));
static const struct shape shape_get_flags =
    FLAGS(L(NLM_F_DUMP), L(NLM_F_ROOT), L(NLM_F_MATCH), L(NLM_F_ATOMIC));
static const struct shape shape_ack_flags = FLAGS(L(NLM_F_CAPPED), L(NLM_F_ACK_TLVS));

enum message_member {
    MEMBER_TYPE = 1,
    MEMBER_FLAGS,
    MEMBER_NEW_FLAGS,
    MEMBER_GET_FLAGS,
    MEMBER_ACK_FLAGS,
    MEMBER_ERROR = MEMBER_ACK_FLAGS + 3,
    MEMBER_ERROR_NAME,
    MEMBER_EXPLANATION,
    MEMBER_LINK,
    MEMBER_ADDRESS,
    MEMBER_ROUTE,
    MEMBER_NEIGHBOUR,
    MEMBER_RULE,
    MEMBER_TRAFFIC,
    MEMBER_INET_QUESTION,
    MEMBER_INET_ANSWER,
    MEMBER_UNIX_QUESTION,
    MEMBER_UNIX_ANSWER,
    MEMBER_REQUEST,
    NO_MEMBER,
};

#define H(name, shape) M(struct nlmsghdr, name, shape)
#define MESSAGE_MEMBERS                                                                            \
    H(nlmsg_len, uint), H(nlmsg_type, type), H(nlmsg_flags, flags), MADE(new_flags, new_flags),    \
        MADE(get_flags, get_flags), MADE(ack_flags, ack_flags), H(nlmsg_seq, uint),                \
        H(nlmsg_pid, uint), MADE(error, int), MADE(error_name, error), MADE(explanation, string),  \
        MADE(link, link_body), MADE(address, address_body), MADE(route, route_body),               \
        MADE(neighbour, neighbour_body), MADE(rule, rule_body), MADE(traffic, traffic_body),       \
        MADE(inet_request, inet_question), MADE(inet, inet_answer),                                \
        MADE(unix_request, unix_question), MADE(unix_socket, unix_answer)
/* An error or an acknowledgement ends with the request that it answers. */
static const struct shape shape_request = STRUCT(struct nlmsghdr, MESSAGE_MEMBERS);
static const struct shape shape_message =
    STRUCT(struct nlmsghdr, MESSAGE_MEMBERS, MADE(request, request));
#undef H

/* NETLINK_ROUTE has four types for each kind of object: new, delete, get and set. */
static enum message_member body_member(unsigned protocol, const struct nlmsghdr *header,
                                       uint8_t family)
{
    unsigned kind = (header->nlmsg_type - RTM_BASE) / 4U;
    if (protocol == NETLINK_ROUTE && header->nlmsg_type >= RTM_BASE &&
        header->nlmsg_type <= RTM_GETTFILTER)
        return MIN(MEMBER_LINK + kind, MEMBER_TRAFFIC);
    if (protocol != NETLINK_SOCK_DIAG || header->nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return NO_MEMBER;
    bool is_answer = !(header->nlmsg_flags & NLM_F_REQUEST);
    if (family == AF_INET || family == AF_INET6)
        return MEMBER_INET_QUESTION + is_answer;
    return family == AF_UNIX ? MEMBER_UNIX_QUESTION + is_answer : NO_MEMBER;
}

static enum message_member flags_member(unsigned protocol, unsigned type)
{
    if (type == NLMSG_ERROR || type == NLMSG_DONE)
        return MEMBER_ACK_FLAGS;
    if (protocol == NETLINK_SOCK_DIAG)
        return MEMBER_GET_FLAGS;
    if (protocol != NETLINK_ROUTE || type < RTM_BASE || type % 2)
        return NO_MEMBER;
    return type % 4 ? MEMBER_GET_FLAGS : MEMBER_NEW_FLAGS;
}

static void name_header(unsigned protocol, const struct nlmsghdr *header, struct value *members)
{
    members[MEMBER_TYPE] = value_signed(header->nlmsg_type);
    for (uint32_t i = 0; i < shape_type.count; i++)
        if (shape_type.labels[i].value == TYPE_OF(protocol, header->nlmsg_type))
            members[MEMBER_TYPE] = value_unsigned(shape_type.labels[i].value);
    enum message_member member = flags_member(protocol, header->nlmsg_type);
    if (member != NO_MEMBER && header->nlmsg_flags > UINT8_MAX) {
        members[MEMBER_FLAGS] = value_unsigned(header->nlmsg_flags & UINT8_MAX);
        members[member] = value_unsigned(header->nlmsg_flags & ~(unsigned)UINT8_MAX);
    }
}

/* The code; in an error, the request or its header; then perhaps the kernel's words. */
static void decode_outcome(struct call_decoder *decoder, const struct nlmsghdr *header,
                           const uint8_t *body, size_t size, struct value *members)
{
    struct nlmsgerr outcome = {0};
    memcpy(&outcome, body, MIN(size, sizeof outcome));
    members[MEMBER_ERROR] = value_signed(outcome.error);
    if (outcome.error < 0)
        members[MEMBER_ERROR_NAME] =
            decode_bytes(decoder, &shape_error, body, sizeof outcome.error);
    size_t at = sizeof outcome.error;
    if (header->nlmsg_type == NLMSG_ERROR)
        at += header->nlmsg_flags & NLM_F_CAPPED ? sizeof outcome.msg
                                                 : NLMSG_ALIGN((size_t)outcome.msg.nlmsg_len);
    unsigned type;
    for (size_t length;
         header->nlmsg_flags & NLM_F_ACK_TLVS && (length = attribute_at(body, size, at, &type));
         at += NLA_ALIGN(length))
        if (type == NLMSGERR_ATTR_MSG)
            members[MEMBER_EXPLANATION] =
                decode_bytes(decoder, &shape_text, body + at + NLA_HDRLEN, length - NLA_HDRLEN);
}

/* Returns what there is of the message at `at`, or 0 if there is none. */
static size_t message_at(const uint8_t *bytes, size_t size, size_t at)
{
    size_t length = at + NLMSG_HDRLEN <= size ? load_unsigned(bytes + at, sizeof(uint32_t)) : 0;
    return length < NLMSG_HDRLEN ? 0 : MIN(length, size - at);
}

static struct value decode_message(struct call_decoder *decoder, const struct shape *shape,
                                   const uint8_t *bytes, size_t size)
{
    struct nlmsghdr header;
    memcpy(&header, bytes, sizeof header);
    struct value *members = decode_members(decoder, shape, bytes, size);
    if (!members)
        return value_missing(VALUE_UNKNOWN);
    name_header(decoder->mark, &header, members);
    const uint8_t *body = bytes + sizeof header;
    size_t body_size = size - sizeof header;
    enum message_member member = body_size ? body_member(decoder->mark, &header, *body) : NO_MEMBER;
    if (member != NO_MEMBER)
        members[member] = decode_bytes(decoder, shape->members[member].shape, body, body_size);
    else if ((header.nlmsg_type == NLMSG_ERROR || header.nlmsg_type == NLMSG_DONE) &&
             body_size >= sizeof(int))
        decode_outcome(decoder, &header, body, body_size, members);
    if (shape == &shape_message && header.nlmsg_type == NLMSG_ERROR &&
        body_size >= sizeof(struct nlmsgerr)) {
        size_t length =
            header.nlmsg_flags & NLM_F_CAPPED ? 0 : message_at(body, body_size, sizeof(int));
        members[MEMBER_REQUEST] =
            decode_message(decoder, &shape_request, body + sizeof(int), MAX(length, sizeof header));
    }
    struct value message = value_struct(shape, members);
    message.state = size < header.nlmsg_len ? VALUE_TRUNCATED : VALUE_PRESENT;
    return message;
}

/* A message takes many values, whatever its length. The list is cut where they would run out. */
#define MESSAGE_VALUES_MAX 1024U

static struct value decode_messages(struct call_decoder *decoder, const struct shape *shape,
                                    const uint8_t *bytes, size_t size)
{
    /* The kernel sends this protocol's events as plain text. */
    if (decoder->mark == NETLINK_KOBJECT_UEVENT)
        return value_missing(VALUE_ABSENT);
    struct value *items = decoder_values(decoder, size / NLMSG_HDRLEN);
    if (!items)
        return value_missing(VALUE_UNKNOWN);
    struct value list = value_items(items, 0);
    for (size_t at = 0, length; (length = message_at(bytes, size, at)); at += NLMSG_ALIGN(length)) {
        if (decoder->value_count + MESSAGE_VALUES_MAX > DECODER_VALUES) {
            list.state = VALUE_TRUNCATED;
            break;
        }
        items[list.length++] = decode_message(decoder, shape->members->shape, bytes + at, length);
    }
    return list;
}

const struct shape shape_netlink =
    SEQUENCE(message, 1, 0, .action = ACTION_NETLINK, .decode = decode_messages);
const struct shape shape_netlink_message =
    SEQUENCE(message, 1, 0, .action = ACTION_NETLINK_MESSAGE, .decode = decode_messages);
