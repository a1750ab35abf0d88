/* An event with every kind of field that LTTng-UST has. It includes this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER sample
/* Found from the folder `include`. */
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "../tests/programs/imports/lttng_probes.h"

#if !defined(LTTNG_PROBES_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define LTTNG_PROBES_H

#include <lttng/tracepoint.h>

/* clang-format off */
LTTNG_UST_TRACEPOINT_ENUM(sample, colour, LTTNG_UST_TP_ENUM_VALUES(
    lttng_ust_field_enum_value("red", 0)
    lttng_ust_field_enum_range("green", 1, 3)))

LTTNG_UST_TRACEPOINT_EVENT(sample, kinds,
    LTTNG_UST_TP_ARGS(int, number, const short *, values),
    LTTNG_UST_TP_FIELDS(
        lttng_ust_field_integer(int, number, number)
        lttng_ust_field_integer(signed char, negative, -(number % 100))
        lttng_ust_field_integer_hex(unsigned long, mask, ~0UL - number)
        lttng_ust_field_integer_network(int, port, number)
        lttng_ust_field_float(double, half, number / 2.0)
        lttng_ust_field_float(float, quarter, number / 4.0F)
        lttng_ust_field_string(text, number % 2 ? "odd, \"quoted\"" : "even")
        lttng_ust_field_array(short, array, values, 3)
        lttng_ust_field_sequence(short, sequence, values, unsigned, number % 4)
        lttng_ust_field_sequence_text(char, letters, "abcd", unsigned, 1 + number % 4)
        lttng_ust_field_enum(sample, colour, int, colour, number % 5)))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
