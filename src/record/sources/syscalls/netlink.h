/*
 * The notation for netlink's messages. A body is a fixed header and then attributes, each with its
 * type and its length. Its shape lists the header's members and then the attributes that have
 * names, and ends with OTHER_ATTRIBUTES, which gives the types of the rest.
 */
#pragma once

#include "record/sources/syscalls/rows.h"

// clang-format off
/* An attribute's type takes the place of a member's offset. */
#define A(name, shape) {#name, &shape_##shape, name}
/* For one that older headers lack. */
#define NEW_ATTRIBUTE(name, type, shape) {#name, &shape_##shape, type}
#define OTHER_ATTRIBUTES {"others", &shape_attribute_types, UINT16_MAX}
#define BODY(header_size, ...) \
    {KIND_STRUCT, .size = (header_size), .decode = decode_netlink_body, WITH_MEMBERS(__VA_ARGS__, OTHER_ATTRIBUTES)}
#define NESTED(...) BODY(0, __VA_ARGS__)
/* An enumeration in a member of one or two bytes. */
#define SMALL_ENUM(...) {KIND_ENUM, .is_unsigned_enum = true, .size = 4, WITH_LABELS(__VA_ARGS__)}
// clang-format on

shape_decoder decode_netlink_body;

SHARED_SHAPE shape_attribute_types, shape_ip_address, shape_raw_bytes;
SHARED_SHAPE shape_link_body, shape_address_body, shape_route_body, shape_neighbour_body,
    shape_rule_body, shape_traffic_body;
SHARED_SHAPE shape_inet_question, shape_inet_answer, shape_unix_question, shape_unix_answer;
