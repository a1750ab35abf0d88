#include "sources/source.h"

static bool is_asked_for(const struct settings *settings)
{
    return settings->tracepoints.count > 0;
}

static struct error *create(struct session *session, void **state)
{
    (void)session;
    (void)state;
    return error_failed("tracepoints are not built yet");
}

const struct source_class tracepoints_source = {
    .name = "tracepoints",
    .is_asked_for = is_asked_for,
    .needs_kernel = true,
    .create = create,
    .destroy = free,
};
