/*
 * libweft-lttng is preloaded into programs that were built for LTTng-UST, and sends their events to
 * Weft. Each provider announces itself to liblttng-ust when it is loaded. This library stands in
 * front of that call and passes it on, so a session daemon sees the program as it always does. Then
 * it connects the provider's own probes to their tracepoints once more, as a second session would,
 * but with a channel that leads to Weft's ring.
 *
 * In a program that has no provider, none of this code runs.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "libweft-lttng/bridge.h"
#include "libweft-trace/internal.h"

#define EXPORTED __attribute__((visibility("default")))

struct registration {
    const struct ust_provider *provider;
    void *theirs;
    void (*unregister)(void *theirs);
    int (*disconnect)(const char *provider, const char *event, void (*probe)(void), void *data);
    struct bridged_event *events; /* or NULL */
};

EXPORTED struct registration *lttng_ust_probe_register(const struct ust_provider *provider);
EXPORTED void lttng_ust_probe_unregister(struct registration *registration);
EXPORTED void lttng_ust_urcu_before_fork(void);

static void *find_in(const char *library, const char *name, int flags)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD | flags);
    void *function = handle ? dlsym(handle, name) : NULL;
    if (handle)
        dlclose(handle);
    return function;
}

/* A plugin may have brought LTTng in privately, and then only its own dependencies lead there. */
static void *find_real(const char *name, const void *user)
{
    void *function = dlsym(RTLD_NEXT, name);
    if (!function)
        function = find_in("liblttng-ust.so.1", name, RTLD_NODELETE);
    Dl_info place, own;
    if (!function && user && dladdr(user, &place))
        function = find_in(place.dli_fname, name, 0);
    dlerror();
    bool is_ours = function && dladdr(function, &place) && dladdr((void *)find_real, &own) &&
                   place.dli_fbase == own.dli_fbase;
    return is_ours ? NULL : function;
}

/*
 * A connected tracepoint runs inside LTTng's read lock. If another thread is there at a fork, the
 * child would wait for it for ever when it exits. LTTng has handlers for that, which its own
 * liblttng-ust-fork.so calls. They must run once a fork, so we call them only if nobody else does.
 */
static struct {
    void (*before)(void);
    void (*in_parent)(void);
    void (*in_child)(void);
    bool are_called_by_lttng;
} fork_handlers;
static THREAD_LOCAL bool is_forking;

void lttng_ust_urcu_before_fork(void)
{
    STORE(fork_handlers.are_called_by_lttng, true);
    void (*before)(void) = fork_handlers.before;
    if (before || (before = find_real(__func__, __builtin_return_address(0))))
        before();
}

static void before_fork(void)
{
    is_forking = !LOAD(fork_handlers.are_called_by_lttng);
    if (is_forking)
        fork_handlers.before();
}

static void after_fork_in_parent(void)
{
    if (is_forking)
        fork_handlers.in_parent();
}

static void after_fork_in_child(void)
{
    if (is_forking)
        fork_handlers.in_child();
}

static struct {
    int (*is_held)(void);
    void (*release)(void);
} read_lock;

static void start(void)
{
    weft_app_start();
    read_lock.is_held = find_real("lttng_ust_urcu_read_ongoing", NULL);
    read_lock.release = find_real("lttng_ust_urcu_read_unlock", NULL);
    fork_handlers.before = find_real("lttng_ust_urcu_before_fork", NULL);
    fork_handlers.in_parent = find_real("lttng_ust_urcu_after_fork_parent", NULL);
    fork_handlers.in_child = find_real("lttng_ust_urcu_after_fork_child", NULL);
    if (fork_handlers.before && fork_handlers.in_parent && fork_handlers.in_child)
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* To ask whether a site is wanted puts its definition in the catalog, which tells the recorder. */
static void refuse(const struct ust_provider *provider, const char *reason)
{
    struct weft_trace_site site = {0};
    describe_refusal(&site, provider->name, "*", reason);
    if (site.definition)
        weft_trace_enabled(&site);
    free((void *)site.definition);
}

/* An event that no recording wants is left alone, and costs what it does without Weft. */
static void connect_events(struct registration *registration)
{
    const struct ust_provider *provider = registration->provider;
    int (*connect_probe)(const char *, const char *, void (*)(void), void *, const char *) =
        find_real("lttng_ust_tracepoint_provider_register", provider);
    registration->disconnect = find_real("lttng_ust_tracepoint_provider_unregister", provider);
    if (provider->version != UST_PROVIDER_VERSION || !connect_probe || !registration->disconnect)
        return refuse(provider, "it was built for a version of LTTng-UST that Weft does not know");
    registration->events = calloc(provider->event_count + 1, sizeof(*registration->events));
    if (!registration->events)
        return refuse(provider, "there was no memory");
    for (unsigned i = 0; i < provider->event_count; i++) {
        const struct ust_event *event = provider->events[i];
        struct bridged_event *bridged = &registration->events[i];
        bool is_described = describe_event(bridged, event);
        if (!bridged->site.definition || !weft_trace_enabled(&bridged->site) || !is_described)
            continue;
        bridged->recorder = (struct ust_recorder){sizeof(bridged->recorder), &bridged->state,
                                                  .channel = &bridge_channel};
        bridged->state = (struct ust_event_state){sizeof(bridged->state),
                                                  .recorder = &bridged->recorder, .is_enabled = 1};
        bridged->is_connected = connect_probe(provider->name, event->name, event->probe->function,
                                              &bridged->state, event->probe->signature) == 0;
        if (!bridged->is_connected)
            refuse(provider, "LTTng-UST would not connect one of its probes");
    }
}

/* A provider aborts if this returns NULL, as it would had LTTng refused it or run out of memory. */
struct registration *lttng_ust_probe_register(const struct ust_provider *provider)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    void *(*real)(const struct ust_provider *) = find_real(__func__, provider);
    struct registration *registration = calloc(1, sizeof(*registration));
    if (!registration || (real && !(registration->theirs = real(provider)))) {
        free(registration);
        return NULL;
    }
    registration->provider = provider;
    registration->unregister = find_real("lttng_ust_probe_unregister", provider);
    pthread_once(&once, start);
    connect_events(registration);
    errno = saved_errno;
    return registration;
}

/*
 * A signal handler may call exit while its thread is inside a probe, which then never ends. LTTng
 * would wait for it for ever, in a program that exits at once when it is not traced.
 */
static void leave_probes(void)
{
    while (read_lock.is_held && read_lock.release && read_lock.is_held())
        read_lock.release();
}

/* Disconnecting waits for the threads that are in the probe, so its event may then be freed. */
void lttng_ust_probe_unregister(struct registration *registration)
{
    if (!registration)
        return;
    int saved_errno = errno;
    const struct ust_provider *provider = registration->provider;
    leave_probes();
    for (unsigned i = 0; registration->events && i < provider->event_count; i++) {
        const struct ust_event *event = provider->events[i];
        struct bridged_event *bridged = &registration->events[i];
        if (bridged->is_connected)
            registration->disconnect(provider->name, event->name, event->probe->function,
                                     &bridged->state);
        free((void *)bridged->site.definition);
    }
    if (registration->theirs && registration->unregister)
        registration->unregister(registration->theirs);
    free(registration->events);
    free(registration);
    errno = saved_errno;
}
