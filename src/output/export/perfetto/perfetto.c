/* A trace in Perfetto's own format, perfetto.protos.Trace. */
#include "output/export/perfetto/perfetto.h"

#include "analysis/flame/stack_profile.h"
#include "analysis/profile/coverage.h"
#include "model/fields.h"

enum {
    WRITE_SIZE = 256 << 10,
};

static void describe_counter(struct perfetto_type *described, const struct event_type *type)
{
    const char *kind = type_attribute(type, "kind");
    const char *unit = type_attribute(type, "unit");
    int value = event_type_field(type, "value");
    described->handle = perfetto_add_counter;
    described->value =
        value >= 0 && type->fields[value].kind == KIND_FLOAT ? value : integer_field(type, "value");
    described->text = string_field(type, "name");
    described->detail = integer_field(type, "period");
    described->is_delta = kind && strcmp(kind, "delta") == 0;
    described->unit = unit ? unit : "";
}

/* Returns the category. */
static const char *describe_annotation(struct perfetto_type *described,
                                       const struct event_type *type, const char *annotation)
{
    if (strcmp(annotation, "counter") == 0) {
        describe_counter(described, type);
    } else if (strcmp(annotation, "flow") == 0) {
        described->handle = perfetto_add_flow;
        described->value = integer_field(type, "from");
        described->detail = integer_field(type, "to");
    } else if (strcmp(annotation, "mark") == 0) {
        described->text = string_field(type, "text");
    }
    return "app";
}

/* Returns the category. */
static const char *choose_handler(struct perfetto_type *described, const struct event_type *type)
{
    const char *annotation = type_attribute(type, "annotation");
    enum call_role role = described->call.role;
    if (role == CALL_ENTRY || role == CALL_EXIT) {
        described->handle = role == CALL_ENTRY ? perfetto_add_entry : perfetto_add_exit;
        return "syscall";
    }
    if (described->span.role != SPAN_NONE) {
        described->handle =
            described->span.role == SPAN_BEGIN ? perfetto_add_span_begin : perfetto_add_span_end;
        described->text = described->span.channel >= 0 ? string_field(type, "text") : -1;
        return described->span.is_probe ? "probe" : "app";
    }
    if (annotation)
        return describe_annotation(described, type, annotation);
    if (role == CALL_LOSS) {
        described->handle = perfetto_add_loss;
    } else if (strcmp(type->name, "counter") == 0) {
        describe_counter(described, type);
    } else if (strcmp(type->name, EVENT_SAMPLE) == 0) {
        described->handle = perfetto_add_sample;
        described->value = integer_field(type, "period");
    } else if (strcmp(type->name, EVENT_WAIT) == 0) {
        described->handle = perfetto_add_wait;
        described->value = integer_field(type, "duration");
    } else if (describe_ftrace(described, type)) {
        described->handle = perfetto_add_ftrace;
    }
    return described->span.is_probe ? "probe" : "system";
}

static const struct perfetto_type *describe(struct perfetto *perfetto,
                                            const struct event_type *type)
{
    struct packets *packets = &perfetto->packets;
    struct perfetto_type *described =
        map_get_or_allocate(&perfetto->types, (uintptr_t)type, sizeof *described);
    if (!described)
        return NULL;
    *described = (struct perfetto_type){
        .handle = perfetto_add_instant,
        .location = packets_intern_location(packets, type),
        .field_names = packets_intern_fields(packets, type),
        .call = call_type_describe(type),
        .span = span_type_describe(type),
        .thread = thread_event_type_describe(type),
        .text = -1,
        .value = -1,
        .detail = -1,
    };
    const char *category = choose_handler(described, type);
    const char *name = described->call.role == CALL_ENTRY ? described->call.name : type->name;
    size_t length = strlen(name);
    if (described->span.role != SPAN_NONE) {
        name = described->span.name;
        length = described->span.name_length;
    }
    described->name = packets_intern(packets, INTERNED_EVENT_NAMES, name, length);
    described->category = packets_intern_text(packets, INTERNED_CATEGORIES, category);
    return described->field_names ? described : NULL;
}

static struct traced_thread *start_child(struct perfetto *perfetto,
                                         const struct thread_event_type *type,
                                         const struct event *event)
{
    const struct value *tid = value_at(event, type->tid);
    const struct value *pid = value_at(event, type->detail);
    const struct value *comm = value_at(event, type->comm);
    if (!tid)
        return NULL;
    struct task child = {pid ? (int32_t)pid->i : -1, (int32_t)tid->i, .host = event->host};
    if (comm && comm->length)
        memcpy(child.comm, comm->data, MIN(comm->length, COMM_SIZE - 1));
    abandon_entry(perfetto, map_get(&perfetto->tracks.threads, (uint32_t)child.tid), TYPE_INSTANT);
    tracks_forget_thread(&perfetto->tracks, child.tid);
    return tracks_thread(&perfetto->tracks, &child);
}

static void follow_life_cycle(struct perfetto *perfetto, const struct perfetto_type *type,
                              const struct event *event)
{
    enum thread_change change = type->thread.change;
    if (type->call.role != CALL_UNRELATED)
        perfetto->packets.out.failed |= !calls_observe(&perfetto->calls, &type->call, event);
    struct traced_thread *thread = change == CHANGE_FORK
                                       ? start_child(perfetto, &type->thread, event)
                                       : tracks_thread(&perfetto->tracks, event->task);
    if (!thread || change == CHANGE_RENAME)
        return;
    thread->is_followed = true;
    thread->has_exited = false;
    const struct value *old_tid = change == CHANGE_EXEC ? value_at(event, type->thread.tid) : NULL;
    if (old_tid && old_tid->i != thread->task.tid)
        abandon_entry(perfetto, map_get(&perfetto->tracks.threads, (uint32_t)old_tid->i),
                      TYPE_INSTANT);
    if (change == CHANGE_EXIT) {
        abandon_entry(perfetto, thread, TYPE_INSTANT);
        tracks_note_exit(&perfetto->tracks, thread);
    }
}

static struct error *write_out(struct perfetto *perfetto)
{
    return export_write(perfetto->request, perfetto->request->fd, &perfetto->packets.out);
}

static struct error *add(void *state, const struct event *event)
{
    struct perfetto *perfetto = state;
    const struct perfetto_type *type = map_get(&perfetto->types, (uintptr_t)event->type);
    if (UNLIKELY(!type) && !(type = describe(perfetto, event->type)))
        return error_no_memory();
    type->handle(perfetto, type, event);
    if (UNLIKELY(type->thread.change >= CHANGE_ATTACH))
        follow_life_cycle(perfetto, type, event);
    const struct buffer *out = &perfetto->packets.out;
    return out->size >= WRITE_SIZE || out->failed ? write_out(perfetto) : NULL;
}

static struct error *finish(void *state)
{
    struct perfetto *perfetto = state;
    MAP_FOR_EACH (entry, &perfetto->tracks.threads) {
        const struct call *call = map_get(&perfetto->calls.threads, entry->key);
        abandon_entry(perfetto, entry->value,
                      call && call->is_open ? TYPE_SLICE_BEGIN : TYPE_INSTANT);
    }
    abandon_begins(perfetto);
    flush_cpus(perfetto);
    return write_out(perfetto);
}

/* It opens the sequence, so it comes first. */
static void put_defaults(struct perfetto *perfetto)
{
    const char *name = export_attribute(perfetto->request, "sample_event");
    const char *frequency = export_attribute(perfetto->request, "sample_frequency");
    struct buffer *out = &perfetto->packets.out;
    struct packet packet = packet_open(&perfetto->packets, PACKET_DEFAULTS);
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
static void put_clocks(struct perfetto *perfetto)
{
    int64_t offset;
    if (!export_realtime_offset(perfetto->request, &offset))
        return;
    uint64_t start = export_start(perfetto->request);
    struct packet packet = packet_open(&perfetto->packets, PACKET_CLOCK_SNAPSHOT);
    put_clock(&perfetto->packets.out, BUILTIN_CLOCK_BOOTTIME, start);
    put_clock(&perfetto->packets.out, BUILTIN_CLOCK_REALTIME, start + (uint64_t)offset);
    packet_close(&perfetto->packets, packet);
}

/* The release tells Perfetto how to read a thread's state, which is written in today's way. */
static void put_system(struct perfetto *perfetto)
{
    static const char oldest[] = "4.15";
    const char *kernel = export_attribute(perfetto->request, "kernel");
    const char *machine = export_attribute(perfetto->request, "architecture");
    bool is_recent = kernel && kernel[0] <= '9' && strverscmp(kernel, oldest) >= 0;
    struct buffer *out = &perfetto->packets.out;
    struct packet packet = packet_open(&perfetto->packets, PACKET_SYSTEM_INFO);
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
    struct perfetto *perfetto = *state = calloc(1, sizeof *perfetto);
    if (!perfetto)
        return error_no_memory();
    perfetto->request = request;
    perfetto->tracks.packets = &perfetto->packets;
    enum switch_coverage coverage = switch_coverage_of(input_summary(request->input));
    perfetto->has_switches = coverage != SWITCHES_NONE && !request->filter;
    perfetto->has_every_switch = coverage == SWITCHES_OF_ALL;
    put_defaults(perfetto);
    put_clocks(perfetto);
    put_system(perfetto);
    return NULL;
}

static void destroy(void *state)
{
    struct perfetto *perfetto = state;
    MAP_FOR_EACH (entry, &perfetto->types)
        free(((struct perfetto_type *)entry->value)->field_names);
    map_deinit_and_free(&perfetto->types);
    MAP_FOR_EACH (entry, &perfetto->cpus)
        buffer_deinit(&((struct cpu_state *)entry->value)->events);
    map_deinit_and_free(&perfetto->cpus);
    packets_deinit(&perfetto->packets);
    tracks_deinit(&perfetto->tracks);
    calls_deinit(&perfetto->calls);
    open_spans_deinit(&perfetto->spans);
    buffer_deinit(&perfetto->details);
    buffer_deinit(&perfetto->name);
    free(perfetto);
}

const struct export_format perfetto_export = {"perfetto", false, create, add, finish, destroy};
