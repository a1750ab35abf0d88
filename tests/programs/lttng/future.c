/* Registers a provider of a version that does not exist yet. */
#include <dlfcn.h>
#include <lttng/ust-events.h>

int main(void)
{
    static const struct lttng_ust_probe_desc provider = {sizeof(provider), "shop", .nr_events = 1,
                                                         .major = LTTNG_UST_PROVIDER_MAJOR + 1};
    void *(*announce)(const void *) = dlsym(RTLD_DEFAULT, "lttng_ust_probe_register");
    return !announce || !announce(&provider);
}
