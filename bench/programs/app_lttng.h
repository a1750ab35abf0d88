/* The benchmark's event for LTTng-UST, which includes this file several times. */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "./app_lttng.h"

#if !defined(APP_LTTNG_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define APP_LTTNG_H

#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(bench, event, LTTNG_UST_TP_ARGS(long, id, int, size),
                           LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(long, id, id)
                                                   lttng_ust_field_integer(int, size, size)))

#endif

#include <lttng/tracepoint-event.h>
