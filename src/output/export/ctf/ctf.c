/* CTF 1.8, as a kernel trace and a userspace trace that pass for LTTng's. */
#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#include "base/units.h"
#include "input/native/native.h"
#include "model/fields.h"
#include "model/own_types.h"
#include "output/export/ctf/sites.h"
#include "output/export/ctf/streams.h"
#include "output/export/ids.h"

enum {
    /* Further events of the type share the shape that fits any. */
    SHAPES_MAX = 256,
    METADATA_HELD_MAX = 256 << 10,
};

struct event_class {
    uint32_t id;
    uint8_t shape[];
};

struct ctf_type {
    struct encoding_plan plan;
    enum ctf_domain domain;
    enum space_change space;
    bool is_loss, is_attach, has_site;
    bool is_derived;
    struct map classes; /* by shape */
    const struct event_class *latest;
};

struct ctf_writer {
    const struct export_request *request;
    uint8_t clock_uuid[UUID_SIZE];
    struct ctf_trace traces[DOMAIN_COUNT];
    struct map types;
    struct arena arena;
    struct address_spaces spaces;
    struct event_sites sites;
    uint64_t time_limit; /* the first time that a reader cannot take */
    bool has_derived_switches;
    uint64_t unplaced; /* application events without an address */
};

static struct ctf_type *describe(struct ctf_writer *ctf, const struct event_type *type)
{
    struct ctf_type *described =
        map_get_or_allocate(&ctf->types, (uintptr_t)type, sizeof *described);
    if (!described || !ctf_plan_init(&described->plan, type, &ctf->arena))
        return NULL;
    described->domain = lttng_domain(type);
    described->space = space_change_of(type);
    described->is_loss = strcmp(type->name, EVENT_LOST) == 0;
    described->is_attach = strcmp(type->name, "sched_process_attach") == 0;
    described->is_derived = type_attribute(type, ATTRIBUTE_DERIVED);
    described->has_site = described->domain == DOMAIN_USER && type_attribute(type, "line");
    return described;
}

static struct error *add_class(struct ctf_writer *ctf, struct ctf_type *type,
                               enum ctf_domain domain, const struct event_type *event_type,
                               uint64_t key)
{
    struct ctf_trace *trace = &ctf->traces[domain];
    struct event_class *class = arena_allocate(&ctf->arena, sizeof *class + type->plan.shape_size);
    if (!class || !map_put(&type->classes, key, class))
        return error_no_memory();
    class->id = trace->class_counts[type->plan.shape[0] & SHAPE_HAS_CPU ? STREAM_OF_CPU
                                                                        : STREAM_OF_NO_CPU]++;
    memcpy(class->shape, type->plan.shape, type->plan.shape_size);
    type->latest = class;
    ctf_metadata_put_class(&trace->metadata, event_type, &type->plan, class->shape, class->id);
    return trace->metadata.size > METADATA_HELD_MAX ? ctf_trace_write_metadata(trace) : NULL;
}

static uint8_t shape_of_context(const struct event *event, enum ctf_domain domain)
{
    return (event->cpu >= 0 ? SHAPE_HAS_CPU : 0) | (event->stack ? SHAPE_HAS_STACK : 0) |
           (event->file_count ? SHAPE_HAS_FILES : 0) | (domain == DOMAIN_USER ? SHAPE_IS_USER : 0) |
           (event->task && event->task->comm[0] ? SHAPE_HAS_COMM : 0);
}

/* Leaves it in `type->latest`. */
static struct error *find_class(struct ctf_writer *ctf, struct ctf_type *type,
                                enum ctf_domain domain, const struct event *event, bool keeps_name)
{
    size_t size = type->plan.shape_size;
    ctf_plan_measure(&type->plan, event->values);
    type->plan.shape[0] = (keeps_name ? SHAPE_KEEPS_NAME : 0) | shape_of_context(event, domain);
    if (LIKELY(type->latest && memcmp(type->latest->shape, type->plan.shape, size) == 0))
        return NULL;
    uint64_t key = XXH3_64bits(type->plan.shape, size);
    if (type->classes.count >= SHAPES_MAX && !map_get(&type->classes, key)) {
        memset(type->plan.shape + 1, SEEN_ALL, size - 1);
        key = XXH3_64bits(type->plan.shape, size);
    }
    type->latest = map_get(&type->classes, key);
    return type->latest ? NULL : add_class(ctf, type, domain, event->type, key);
}

static void encode_header(struct ctf_writer *ctf, const struct ctf_type *type,
                          const struct event *event, struct ctf_stream *stream)
{
    static const struct task nobody = {-1, -1};
    const struct task *task = event->task ? event->task : &nobody;
    struct __attribute__((packed)) {
        uint32_t id;
        uint64_t ts;
        int32_t pid, tid;
    } header = {type->latest->id, stream->end, task->pid, task->tid};
    buffer_append(&stream->packet, &header, sizeof header);
    ctf_encode_string(&stream->packet, task->comm, COMM_SIZE);
    if (!(type->latest->shape[0] & SHAPE_IS_USER))
        return;
    uint64_t address = type->has_site ? ctf_sites_find(&ctf->sites, &ctf->spaces, event) : 0;
    ctf->unplaced += type->has_site && !address;
    ENCODE(&stream->packet, uint64_t, address);
}

static enum ctf_domain domain_of_loss(const struct event *event)
{
    return loss_of(event).scope == LOSS_OF_APPLICATION ? DOMAIN_USER : DOMAIN_KERNEL;
}

/*
 * Another tool's trace keeps its number of events. The exception is perf's records of switches,
 * from which a viewer draws, and with those the records of forks, execs and exits.
 */
static bool keeps_derived(struct ctf_writer *ctf, const struct event_type *type)
{
    enum own_type own = 0;
    while (own < OWN_ATTACH && strcmp(type->name, own_types[own].name) != 0)
        own++;
    ctf->has_derived_switches |= own == OWN_SWITCH;
    return own < OWN_ATTACH && ctf->has_derived_switches;
}

static struct error *add(void *state, const struct event *event)
{
    struct ctf_writer *ctf = state;
    struct ctf_type *type = map_get(&ctf->types, (uintptr_t)event->type);
    if (UNLIKELY(!type) && !(type = describe(ctf, event->type)))
        return error_no_memory();
    if (UNLIKELY(event->ts >= ctf->time_limit))
        return error_failed("an event %s has the time %" PRIu64 ", which is after the year 2262, "
                            "where CTF's readers end\nleave it out with --to",
                            event->type->name, event->ts);
    if (UNLIKELY(type->is_derived) && !keeps_derived(ctf, event->type))
        return NULL;
    if (UNLIKELY(type->is_attach) && event->task) {
        struct value values[LTTNG_THREAD_FIELDS];
        struct event thread = lttng_thread_state(event, values);
        return add(ctf, &thread);
    }
    /* One stream keeps these in their order, which among equal times a reader would not. */
    if (UNLIKELY(type->domain == DOMAIN_USER && type->space != SPACE_UNCHANGED) &&
        event->cpu >= 0) {
        struct event moved = *event;
        moved.cpu = CPU_UNKNOWN;
        return add(ctf, &moved);
    }
    /* babeltrace2 aborts on the unloading of what it does not know to be loaded, and the like. */
    bool keeps_name = type->space != SPACE_UNCHANGED &&
                      !spaces_add(&ctf->spaces, type->space, event) && type->space != SPACE_EXIT;
    enum ctf_domain domain = type->is_loss ? domain_of_loss(event) : type->domain;
    struct ctf_trace *trace = &ctf->traces[domain];
    if (UNLIKELY(!trace->request))
        TRY(ctf_trace_create(trace, ctf->request, domain, ctf->clock_uuid));
    TRY(find_class(ctf, type, domain, event, keeps_name));

    struct ctf_stream *stream;
    TRY(ctf_trace_begin_event(trace, event->cpu, event->ts, &stream));
    encode_header(ctf, type, event, stream);
    ctf_encode_context(event, &stream->packet);
    if (!ctf_plan_encode(&type->plan, event->values, type->latest->shape, &stream->packet))
        return error_failed("an event %s is too large for CTF\nleave it out with --where",
                            event->type->name);
    if (LIKELY(!type->is_loss) || !event_integer(event, "count", 0))
        return NULL;
    return ctf_trace_discard(trace, event->cpu, event->ts,
                             event->ts + event_integer(event, "duration", 0),
                             event_integer(event, "count", 0));
}

static struct error *finish(void *state)
{
    struct ctf_writer *ctf = state;
    if (!ctf->traces[DOMAIN_KERNEL].request && !ctf->traces[DOMAIN_USER].request)
        TRY(ctf_trace_create(ctf->traces, ctf->request, DOMAIN_KERNEL, ctf->clock_uuid));
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        if (ctf->traces[domain].request)
            TRY(ctf_trace_flush(&ctf->traces[domain]));
    if (ctf->unplaced)
        ctf->request->warn("%s application events have an ip of 0, so --debug-info cannot place "
                           "them\nto find their lines, export where the same binaries are, with "
                           "their debug information",
                           format_count(ctf->unplaced).text);
    return NULL;
}

static struct error *create(const struct export_request *request, void **state)
{
    struct ctf_writer *ctf = *state = calloc(1, sizeof *ctf);
    if (!ctf)
        return error_no_memory();
    ctf->request = request;
    int64_t offset;
    export_realtime_offset(request, &offset);
    ctf->time_limit = (uint64_t)(INT64_MAX - MAX(offset, 0));
    return getrandom(ctf->clock_uuid, UUID_SIZE, 0) == UUID_SIZE
               ? NULL
               : error_system(errno, "cannot make a UUID");
}

static void destroy(void *state)
{
    struct ctf_writer *ctf = state;
    for (int domain = 0; domain < DOMAIN_COUNT; domain++)
        ctf_trace_deinit(&ctf->traces[domain]);
    MAP_FOR_EACH (entry, &ctf->types)
        map_deinit(&((struct ctf_type *)entry->value)->classes);
    map_deinit_and_free(&ctf->types);
    arena_deinit(&ctf->arena);
    spaces_deinit(&ctf->spaces);
    ctf_sites_deinit(&ctf->sites);
    free(ctf);
}

const struct export_format ctf_export = {"ctf", true, create, add, finish, destroy};
