/* What imports/lttng_probes.h lacks. LTTng includes this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER shop
/* Found from the folder `include`. */
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "../tests/programs/lttng/shop_probes.h"

#if !defined(SHOP_PROBES_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define SHOP_PROBES_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_EVENT(shop, order, LTTNG_UST_TP_ARGS(int, items),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(int, items, items)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(shop, order, LTTNG_UST_TRACEPOINT_LOGLEVEL_NOTICE)

LTTNG_UST_TRACEPOINT_EVENT(shop, empty, LTTNG_UST_TP_ARGS(), LTTNG_UST_TP_FIELDS())

LTTNG_UST_TRACEPOINT_EVENT(shop, nested, LTTNG_UST_TP_ARGS(int, number),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(short, before, number)
        lttng_ust_field_integer(long, inner, fire_inside(number))))

LTTNG_UST_TRACEPOINT_EVENT(shop, text, LTTNG_UST_TP_ARGS(const char *, text),
    LTTNG_UST_TP_FIELDS(lttng_ust_field_string(text, text)))

LTTNG_UST_TRACEPOINT_ENUM(shop, state, LTTNG_UST_TP_ENUM_VALUES(
    lttng_ust_field_enum_auto("open")
    lttng_ust_field_enum_range("owing", -3, -2)
    lttng_ust_field_enum_value("paid", 2)
    lttng_ust_field_enum_auto("sent")))

#define FOUR(name) \
    lttng_ust_field_integer(uint8_t, name##1, number + 250) \
    lttng_ust_field_integer(int16_t, name##2, -number) \
    lttng_ust_field_integer(int64_t, name##3, INT64_MIN + 3 + number) \
    lttng_ust_field_integer_network_hex(uint16_t, name##4, number)

LTTNG_UST_TRACEPOINT_EVENT(shop, wide, LTTNG_UST_TP_ARGS(int, number, const uint32_t *, words),
    LTTNG_UST_TP_FIELDS(
        FOUR(a) FOUR(b) FOUR(c) FOUR(d) FOUR(e)
        lttng_ust_field_integer_nowrite(int, hidden, number)
        lttng_ust_field_sequence_nowrite(uint32_t, unseen, words, size_t, 2)
        lttng_ust_field_enum(shop, state, int8_t, state, number)
        lttng_ust_field_array_text(char, padded, "ab\0cdef", 6)
        lttng_ust_field_array_hex(uint8_t, bytes, words, 3)
        lttng_ust_field_array_network(uint32_t, swapped, words, 2)
        lttng_ust_field_sequence_network_hex(uint32_t, both, words, uint8_t, number & 1)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
