/* A trace in Perfetto's own format, perfetto.protos.Trace. */
#include "output/export/perfetto/perfetto.h"

#include "base/text.h"
#include "model/fields.h"

enum {
    WRITE_SIZE = 256 << 10,
};

static const char *category_of(const struct replay_type *type)
{
    enum event_role role = type->meaning.role;
    if (role_is_call(role))
        return "syscall";
    if (role == ROLE_REQUEST)
        return "request";
    if (starts_with(type->type->name, PROBE_PREFIX))
        return "probe";
    return type_attribute(type->type, "annotation") ? "app" : "system";
}

static void study(void *context, struct replay_type *known)
{
    struct perfetto_writer *perfetto = context;
    struct perfetto_packets *packets = &perfetto->packets;
    const struct event_type *type = known->type;
    struct perfetto_type *studied = known->data;
    struct value name =
        known->meaning.role == ROLE_CALL_EXIT ? value_text(type->name) : known->meaning.name;
    size_t skipped =
        known->meaning.span_kind == SPAN_OF_PROBE ? MIN(strlen(PROBE_PREFIX), name.length) : 0;
    studied->location = packets_intern_location(packets, type);
    studied->field_names = packets_intern_fields(packets, type);
    studied->name =
        packets_intern(packets, INTERNED_EVENT_NAMES, name.data + skipped, name.length - skipped);
    studied->category = packets_intern_text(packets, INTERNED_CATEGORIES, category_of(known));
    studied->next = perfetto->types;
    perfetto->types = studied;
    describe_ftrace(studied, type);
    replay_require(&perfetto->replay, studied->field_names);
}

/* A new thread gets a new track, also if it has an earlier one's id. */
static void begin_thread(void *context, struct replay_thread *thread)
{
    struct perfetto_tracks *tracks = &((struct perfetto_writer *)context)->tracks;
    if (thread->birth)
        tracks_forget_thread(tracks, thread->task.tid);
    tracks_thread(tracks, &thread->task);
}

static void end_thread(void *context, struct replay_thread *thread)
{
    struct perfetto_writer *perfetto = context;
    if (!replay_find_thread(&perfetto->replay, NULL, thread->task.tid))
        tracks_forget_thread(&perfetto->tracks, thread->task.tid);
}

static struct error *write_out(struct perfetto_writer *perfetto)
{
    return export_write(perfetto->request, perfetto->request->fd, &perfetto->packets.out);
}

static struct error *add(void *state, const struct event *event)
{
    struct perfetto_writer *perfetto = state;
    const struct replay_step *step = &perfetto->replay.step;
    perfetto->is_written = false;
    TRY(replay_add(&perfetto->replay, event));
    if (((const struct perfetto_type *)step->type->data)->ftrace)
        perfetto_add_ftrace(perfetto, step);
    else if (!perfetto->is_written)
        perfetto_add_instant(perfetto);
    if (step->type->meaning.role == ROLE_FLOW)
        perfetto_add_flow(perfetto, step);
    const struct buffer *out = &perfetto->packets.out;
    return out->size >= WRITE_SIZE || out->failed ? write_out(perfetto) : NULL;
}

static struct error *finish(void *state)
{
    struct perfetto_writer *perfetto = state;
    perfetto->is_finishing = true;
    TRY(replay_finish(&perfetto->replay));
    flush_cpus(perfetto);
    return write_out(perfetto);
}

/* It opens the sequence, so it comes first. */
static void put_defaults(struct perfetto_writer *perfetto)
{
    const char *name = export_attribute(perfetto->request, "sample_event");
    const char *frequency = export_attribute(perfetto->request, "sample_frequency");
    struct buffer *out = &perfetto->packets.out;
    struct open_packet packet = packet_open(&perfetto->packets, PACKET_DEFAULTS);
    size_t samples = proto_open(out, DEFAULTS_PERF_SAMPLE);
    size_t timebase = proto_open(out, SAMPLE_DEFAULTS_TIMEBASE);
    proto_text(out, TIMEBASE_NAME, name ? name : "samples");
    if (frequency)
        proto_unsigned(out, TIMEBASE_FREQUENCY, strtoull(frequency, NULL, 10));
    proto_close(out, timebase);
    proto_close(out, samples);
    packet_close(&perfetto->packets, packet);
}

static void put_clock(struct buffer *out, uint32_t id, uint64_t time)
{
    size_t start = proto_open(out, SNAPSHOT_CLOCKS);
    proto_unsigned(out, CLOCK_FIELD_ID, id);
    proto_unsigned(out, CLOCK_FIELD_TIMESTAMP, time);
    proto_close(out, start);
}

/* Times are left as they are, on the clock that Perfetto assumes. */
static void put_clocks(struct perfetto_writer *perfetto)
{
    int64_t offset;
    if (!export_realtime_offset(perfetto->request, &offset))
        return;
    uint64_t start = export_start(perfetto->request);
    struct open_packet packet = packet_open(&perfetto->packets, PACKET_CLOCK_SNAPSHOT);
    put_clock(&perfetto->packets.out, BUILTIN_CLOCK_BOOTTIME, start);
    put_clock(&perfetto->packets.out, BUILTIN_CLOCK_REALTIME, start + (uint64_t)offset);
    packet_close(&perfetto->packets, packet);
}

/* The release tells Perfetto how to read a thread's state, which is written in today's way. */
static void put_system(struct perfetto_writer *perfetto)
{
    static const char oldest[] = "4.15";
    const char *kernel = export_attribute(perfetto->request, "kernel");
    const char *machine = export_attribute(perfetto->request, "architecture");
    bool is_recent = kernel && kernel[0] <= '9' && strverscmp(kernel, oldest) >= 0;
    struct buffer *out = &perfetto->packets.out;
    struct open_packet packet = packet_open(&perfetto->packets, PACKET_SYSTEM_INFO);
    size_t start = proto_open(out, SYSTEM_UTSNAME);
    proto_text(out, UTSNAME_SYSNAME, "Linux");
    proto_text(out, UTSNAME_RELEASE, is_recent ? kernel : oldest);
    if (!is_recent) {
        buffer_printf(&perfetto->name, "in truth %s", kernel ? kernel : "unknown");
        proto_text(out, UTSNAME_VERSION, buffer_text(&perfetto->name));
    }
    if (machine)
        proto_text(out, UTSNAME_MACHINE, machine);
    proto_close(out, start);
    packet_close(&perfetto->packets, packet);
}

static struct error *create(const struct export_request *request, void **state)
{
    struct perfetto_writer *perfetto = *state = calloc(1, sizeof *perfetto);
    if (!perfetto)
        return error_no_memory();
    perfetto->request = request;
    perfetto->tracks.packets = &perfetto->packets;
    perfetto->replay = (struct replay){{.type = study,
                                        .thread_begin = begin_thread,
                                        .thread_end = end_thread,
                                        .call_begin = perfetto_begin_call,
                                        .call = perfetto_add_call,
                                        .span_begin = perfetto_begin_span,
                                        .span = perfetto_add_span,
                                        .request = perfetto_add_request,
                                        .throttling = perfetto_add_throttling,
                                        .sample = perfetto_add_sample,
                                        .wait = perfetto_add_wait,
                                        .reading = perfetto_add_reading,
                                        .gap = perfetto_add_gap},
                                       perfetto,
                                       .type_size = sizeof(struct perfetto_type)};
    replay_start(&perfetto->replay, input_summary(request->input));
    enum switch_coverage coverage = perfetto->replay.coverage.switches;
    perfetto->has_switches = coverage != SWITCHES_NONE && !request->filter;
    perfetto->has_every_switch = coverage == SWITCHES_OF_ALL;
    put_defaults(perfetto);
    put_clocks(perfetto);
    put_system(perfetto);
    return NULL;
}

static void destroy(void *state)
{
    struct perfetto_writer *perfetto = state;
    for (const struct perfetto_type *type = perfetto->types; type; type = type->next)
        free(type->field_names);
    replay_deinit(&perfetto->replay);
    MAP_FOR_EACH (entry, &perfetto->cpus)
        buffer_deinit(&((struct perfetto_cpu *)entry->value)->events);
    map_deinit_and_free(&perfetto->cpus);
    packets_deinit(&perfetto->packets);
    tracks_deinit(&perfetto->tracks);
    map_deinit(&perfetto->jobs.by_id);
    arena_deinit(&perfetto->jobs.arena);
    buffer_deinit(&perfetto->details);
    buffer_deinit(&perfetto->name);
    free(perfetto);
}

const struct export_format perfetto_export = {"perfetto", false, create, add, finish, destroy};
