/* Part of shop.c. LTTng's own providers cannot share a file with one that is being defined. */
#include <lttng/tracef.h>
#include <lttng/tracelog.h>

void fire_notes(void);

void fire_notes(void)
{
    lttng_ust_tracef("%d left", 5);
    lttng_ust_tracelog(LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR, "no %s", "stock");
    lttng_ust_tracelog(LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO, "closing");
}
