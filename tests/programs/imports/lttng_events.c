/* Usage: lttng_events COUNT */
#include <stdlib.h>

#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_probes.h"

int main(int argc, char **argv)
{
    static const short values[] = {-1, 2, 300};
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    for (int number = 0; number < count; number++)
        lttng_ust_tracepoint(sample, kinds, number, values);
    return 0;
}
