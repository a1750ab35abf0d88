/* Decides who wants a site's events, and tells them its type before the first one. */
#include <errno.h>
#include <unistd.h>

#include "libweft-trace/internal.h"

#define NAME_SIZE 512

/* The copy of this library inside libweft-lttng is selected by rules of its own. */
#ifdef WEFT_FOR_LTTNG
#include "model/lttng_wire.h"
#define RULE(key) LTTNG_KEY_PREFIX key
#else
#define RULE(key) key
#endif

static struct traced_process *const process = &weft_app_process;

/* Passes over a catalog entry's contents: always to measure and hash, and to copy if `out` is set.
 */
struct description {
    uint8_t *out;
    size_t size;
    uint64_t hash;
};

static void add(struct description *description, const void *data, size_t size)
{
    if (description->out)
        memcpy(description->out + description->size, data, size);
    description->size += size;
    description->hash = weft_app_hash(description->hash, data, size);
}

static struct description describe(const struct weft_trace_site *site, uint8_t *out)
{
    struct description description = {0};
    description.out = out;
    const uint8_t *types = definition_types(site->definition);
    add(&description, site->definition,
        sizeof(*site->definition) + strlen((const char *)types) + 1 + site->definition->text_size);
    for (const struct weft_trace_labels_ *labels = site->labels; *types; types++) {
        if (*types != WEFT_TRACE_ENUM)
            continue;
        uint32_t count = (uint32_t)labels->count;
        add(&description, &count, sizeof(count));
        for (uint32_t i = 0; i < count; i++) {
            const char *name = labels->items[i].name ? labels->items[i].name : "";
            add(&description, &labels->items[i].value, sizeof(int64_t));
            add(&description, name, strlen(name) + 1);
        }
        labels++;
    }
    return description;
}

/* By contents, so that a library that is loaded again and again uses no more. 0 if none is left. */
static uint16_t number_type(uint64_t hash)
{
    hash |= UINT64_C(1) << 63;
    uint16_t type = (uint16_t)hash;
    for (size_t tries = 0; tries < APP_TYPES_MAX; tries++, type++) {
        uint64_t *slot = &process->type_hashes[type];
        if (type >= APP_RECORD_FIRST_EVENT && (!*slot || *slot == hash)) {
            *slot = hash;
            return type;
        }
    }
    return 0;
}

static enum type_flags announce(struct recorder_link *link, const struct weft_trace_site *site,
                                uint16_t type, size_t size)
{
    size = app_padded(sizeof(struct app_catalog_entry) + size);
    uint8_t *place = link->base + link->geometry.catalog + link->catalog_size;
    if (!type || size > link->geometry.catalog_capacity - link->catalog_size ||
        !weft_app_back(place, size))
        return TYPE_NO_ROOM;
    struct app_catalog_entry entry = {(uint32_t)size, type};
    memcpy(place, &entry, sizeof(entry));
    describe(site, place + sizeof(entry));
    link->catalog_size += entry.size;
    STORE(link->region->catalog_size, link->catalog_size);
    return TYPE_ANNOUNCED;
}

/* "PROVIDER:NAME", or false if that is too long to match here. */
static bool full_name(const struct weft_trace_definition_ *definition, char *out)
{
    const char *types = (const char *)definition_types(definition);
    const char *provider = types + strlen(types) + 1;
    size_t length = strlen(provider);
    const char *name = provider + length + 2;
    if (length + 1 + strlen(name) >= NAME_SIZE)
        return false;
    *stpcpy(out, provider) = ':';
    memcpy(out + length + 1, name, strlen(name) + 1);
    return true;
}

static uint8_t quick_size_of(const struct weft_trace_definition_ *definition)
{
    /* These pair up across threads, so they need the slower reading of the time that keeps order.
     */
    if (definition->kind == WEFT_TRACE_BEGIN_ID || definition->kind == WEFT_TRACE_END_ID)
        return 0;
    uint8_t count = 0;
    for (const uint8_t *type = definition_types(definition); *type; type++, count++)
        if (app_type_has_data(*type))
            return 0;
    return (uint8_t)(sizeof(struct app_record) + count * sizeof(uint64_t));
}

static uint64_t make_ticket(const struct weft_trace_site *site, uint32_t gate)
{
    static char name[NAME_SIZE];
    bool named = full_name(site->definition, name);
    unsigned level = site->definition->level;
    struct description description = describe(site, NULL);
    uint8_t recordings = 0, size = quick_size_of(site->definition);
    uint16_t type = 0;
    for (size_t i = 0; i < APP_RECORDERS_MAX; i++) {
        const struct joined_recording *recording = &process->recordings[i];
        const char *invitation = recording->invitation;
        if (!recording->active ||
            (named && (!weft_app_invitation_selects(invitation, RULE("on"), name, level) ||
                       weft_app_invitation_selects(invitation, RULE("off"), name, level))))
            continue;
        recordings |= 1U << i;
        type = number_type(description.hash);
        struct recorder_link *link = recording->link;
        if (link && !link->types[type]) {
            bool stack = named && weft_app_invitation_selects(invitation, "stack", name, level);
            STORE(link->types[type],
                  announce(link, site, type, description.size) | (stack ? TYPE_STACK : 0));
        }
        if (!link || link->types[type] != TYPE_ANNOUNCED)
            size = 0;
    }
    return ticket_make(gate, recordings, type, size);
}

static bool is_unrecorded(void)
{
    for (size_t i = 0; i < APP_RECORDERS_MAX; i++)
        if (LOAD(process->recordings[i].active))
            return false;
    return true;
}

/* A stale answer from a slow thread only costs another look, since it names its gate value. */
static uint64_t remember(struct weft_trace_site *site, const uint32_t *gate, uint64_t ticket)
{
    STORE(site->state[0], ticket);
    if (ticket_recordings(ticket))
        STORE(site->on_at, ticket_gate(ticket));
    else
        STORE(site->off_at, ticket_gate(ticket));
    STORE(site->gate, gate);
    return ticket;
}

static uint64_t renew_ticket(struct weft_trace_site *site)
{
    static const uint32_t shut = 1;
    /* A child of vfork borrows its parent's state, and must leave it as it is. */
    pid_t owner = LOAD(LOAD(process->incarnation)->pid);
    if (owner && owner != getpid())
        return 0;
    sigset_t signals;
    weft_app_lock(&signals);
    uint32_t gate = weft_app_catch_up();
    uint64_t ticket = process->door ? remember(site, &process->door->gate, make_ticket(site, gate))
                                    : remember(site, &shut, ticket_make(shut, 0, 0, 0));
    weft_app_unlock(&signals);
    return ticket;
}

uint64_t weft_app_ticket(struct weft_trace_site *site)
{
    struct app_door *door = LOAD(process->door);
    uint32_t gate = LOAD(LOAD(process->incarnation)->gate);
    if (door && gate && gate == LOAD(door->gate)) {
        uint64_t ticket = LOAD(site->state[0]);
        if (ticket_gate(ticket) == gate &&
            (LOAD(site->on_at) == gate || LOAD(site->off_at) == gate))
            return ticket;
        if (is_unrecorded())
            return remember(site, &door->gate, ticket_make(gate, 0, 0, 0));
    }
    int saved_errno = errno;
    uint64_t ticket = renew_ticket(site);
    errno = saved_errno;
    return ticket;
}
