#include "sources/source.h"

static bool is_asked_for(const struct settings *settings)
{
    return settings->probes.count > 0;
}

static struct error *create(struct session *session, void **state)
{
    (void)session;
    (void)state;
    return error_failed("probes are not built yet");
}

const struct source_class probes_source = {
    .name = "probes",
    .is_asked_for = is_asked_for,
    .needs_kernel = true,
    .create = create,
    .destroy = free,
};
