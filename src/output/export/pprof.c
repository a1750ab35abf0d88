/*
 * A CPU or off-CPU profile in pprof's format, perftools.profiles.Profile. The repeated fields of a
 * message may come in any order, so each string, function and location is written when it is met.
 */
#include <zlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "model/fields.h"
#include "model/goroutines.h"
#include "model/losses.h"
#include "model/own_types.h"
#include "output/events/text_values.h"
#include "output/export/export.h"
#include "output/export/ids.h"
#include "output/export/protobuf.h"
#include "store/interner.h"

// clang-format off
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE = 2, PROFILE_MAPPING = 3, PROFILE_LOCATION = 4,
       PROFILE_FUNCTION = 5, PROFILE_STRING = 6, PROFILE_TIME = 9, PROFILE_DURATION = 10,
       PROFILE_PERIOD_TYPE = 11, PROFILE_PERIOD = 12, PROFILE_COMMENT = 13 };
enum { VALUE_TYPE_TYPE = 1, VALUE_TYPE_UNIT = 2 };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE = 2, SAMPLE_LABEL = 3 };
enum { LABEL_KEY = 1, LABEL_TEXT = 2, LABEL_NUMBER = 3 };
enum { MAPPING_ID = 1, MAPPING_LIMIT = 3, MAPPING_FILE = 5, MAPPING_BUILD_ID = 6,
       MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_INLINE_FRAMES = 10 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_ADDRESS = 3, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };
// clang-format on

enum {
    PENDING_SIZE_MAX = 8 << 20,
    WRITE_SIZE = 256 << 10,
    GZIP_WINDOW_BITS = 15 + 16,
};

struct pprof_mapping {
    const struct module *module;
    uint64_t id, limit, locations;
};

struct sample_weights {
    uint64_t count, total;
};

struct pprof {
    const struct export_request *request;
    z_stream gzip;
    struct buffer out, packed, sample, name;
    struct id_table strings, functions, locations;
    struct map mappings;
    /* Samples that differ only in their values, which are summed until they take too much room. */
    struct interner pending;
    ARRAY(struct sample_weights) weights;
    struct sample_weights sum;
    struct losses lost;
};

static uint64_t string_id(struct pprof *pprof, const char *text)
{
    uint64_t id = 0;
    if (text && *text && ids_add(&pprof->strings, hash_text(text, 0), &id))
        proto_text(&pprof->out, PROFILE_STRING, text);
    return id;
}

static uint64_t function_id(struct pprof *pprof, const struct frame *frame)
{
    const char *name = frame->function;
    if (!name) {
        pprof->name.size = 0;
        frame_put_name(&pprof->name, frame);
        name = buffer_text(&pprof->name);
    }
    uint64_t name_id = string_id(pprof, name), file_id = string_id(pprof, frame->file), id;
    if (ids_add(&pprof->functions, hash_number(name_id, file_id), &id)) {
        size_t function = proto_open(&pprof->out, PROFILE_FUNCTION);
        proto_unsigned(&pprof->out, FUNCTION_ID, id);
        proto_unsigned(&pprof->out, FUNCTION_NAME, name_id);
        proto_unsigned(&pprof->out, FUNCTION_FILE, file_id);
        proto_close(&pprof->out, function);
    }
    return id;
}

static struct pprof_mapping *find_mapping(struct pprof *pprof, const struct module *module)
{
    uint64_t key = hash_text(module->path, XXH3_64bits(module->build_id, module->build_id_size));
    struct pprof_mapping *mapping = map_get_or_allocate(&pprof->mappings, key, sizeof *mapping);
    if (!mapping)
        pprof->out.failed = true;
    else if (!mapping->id)
        *mapping = (struct pprof_mapping){module, pprof->mappings.count};
    return mapping;
}

/* The frames are a function and, before it, those that are inlined into it. */
static uint64_t location_id(struct pprof *pprof, const struct frame *frames, size_t count)
{
    uint64_t key = hash_number(frames->address, hash_number((uintptr_t)frames->module, count)), id;
    for (size_t i = 0; i < count; i++)
        key = hash_text(frames[i].function, key + frames[i].line);
    if (!ids_add(&pprof->locations, key, &id))
        return id;
    uint64_t functions[INLINE_DEPTH_MAX];
    for (size_t i = 0; i < count; i++)
        functions[i] = function_id(pprof, &frames[i]);
    struct buffer *out = &pprof->out;
    struct pprof_mapping *mapping =
        frames->module->path ? find_mapping(pprof, frames->module) : NULL;
    uint64_t address = frames->address - (frames->address && frames->flags & FRAME_RETURN_ADDRESS);
    size_t location = proto_open(out, PROFILE_LOCATION);
    proto_unsigned(out, LOCATION_ID, id);
    if (mapping) {
        mapping->locations++;
        mapping->limit = MAX(mapping->limit, address + 1);
        proto_unsigned(out, LOCATION_MAPPING, mapping->id);
        proto_unsigned(out, LOCATION_ADDRESS, address);
    }
    for (size_t i = 0; i < count; i++) {
        size_t line = proto_open(out, LOCATION_LINE);
        proto_unsigned(out, LINE_FUNCTION, functions[i]);
        proto_unsigned(out, LINE_NUMBER, frames[i].line);
        proto_close(out, line);
    }
    proto_close(out, location);
    return id;
}

static void put_locations(struct pprof *pprof, const struct stack *stack)
{
    static const struct module nowhere = {0};
    static const struct frame incomplete = {&nowhere, .function = "[incomplete]"};
    size_t locations = proto_open(&pprof->sample, SAMPLE_LOCATION);
    uint32_t count = stack ? stack->count : 0;
    for (uint32_t first = 0, i = 0; i < count; i++) {
        if (stack->frames[i].flags & FRAME_INLINED && i + 1 < count &&
            i + 1 - first < INLINE_DEPTH_MAX)
            continue;
        put_varint(&pprof->sample, location_id(pprof, &stack->frames[first], i + 1 - first));
        first = i + 1;
    }
    if (!count || stack->end != STACK_ROOT)
        put_varint(&pprof->sample, location_id(pprof, &incomplete, 1));
    proto_close(&pprof->sample, locations);
}

static void put_label(struct pprof *pprof, const char *key, uint32_t field, uint64_t value)
{
    if (!value)
        return;
    size_t label = proto_open(&pprof->sample, SAMPLE_LABEL);
    proto_unsigned(&pprof->sample, LABEL_KEY, string_id(pprof, key));
    proto_unsigned(&pprof->sample, field, value);
    proto_close(&pprof->sample, label);
}

static void put_labels(struct pprof *pprof, const struct event *event)
{
    const struct task *task = event->task;
    if (task) {
        put_label(pprof, "comm", LABEL_TEXT, string_id(pprof, task->comm));
        put_label(pprof, "pid", LABEL_NUMBER,
                  (uint64_t)MAX(host_local_id(task->host, task->pid), 0));
        put_label(pprof, "tid", LABEL_NUMBER,
                  (uint64_t)MAX(host_local_id(task->host, task->tid), 0));
    }
    if (event->host)
        put_label(pprof, "host", LABEL_TEXT, string_id(pprof, event->host->name));
    int state = integer_field(event->type, "state");
    if (value_at(event, state) && event->type->fields[state].kind == KIND_ENUM) {
        const char *name = field_label(&event->type->fields[state], event->values[state].i);
        put_label(pprof, "state", LABEL_TEXT, string_id(pprof, name));
    }
}

static struct error *write_out(struct pprof *pprof, int flush)
{
    pprof->gzip.next_in = pprof->out.data;
    pprof->gzip.avail_in = (uInt)pprof->out.size;
    do {
        if (pprof->out.failed || !(pprof->gzip.next_out = buffer_room(&pprof->packed, WRITE_SIZE)))
            return error_no_memory();
        pprof->gzip.avail_out = WRITE_SIZE;
        deflate(&pprof->gzip, flush);
        pprof->packed.size = WRITE_SIZE - pprof->gzip.avail_out;
        TRY(export_write(pprof->request, pprof->request->fd, &pprof->packed));
    } while (!pprof->gzip.avail_out);
    pprof->out.size = 0;
    return NULL;
}

static struct error *write_samples(struct pprof *pprof)
{
    struct buffer *out = &pprof->out;
    for (size_t i = 0; i < pprof->weights.count; i++) {
        size_t size, sample = proto_open(out, PROFILE_SAMPLE);
        const void *rest = interner_key(&pprof->pending, i + 1, &size);
        buffer_append(out, rest, size);
        size_t values = proto_open(out, SAMPLE_VALUE);
        put_varint(out, pprof->weights.items[i].count);
        put_varint(out, pprof->weights.items[i].total);
        proto_close(out, values);
        proto_close(out, sample);
        if (out->size >= WRITE_SIZE)
            TRY(write_out(pprof, Z_NO_FLUSH));
    }
    interner_clear(&pprof->pending);
    pprof->weights.count = 0;
    return NULL;
}

static struct error *add_sample(struct pprof *pprof, const struct event *event, uint64_t weight)
{
    pprof->sample.size = 0;
    put_locations(pprof, event->stack);
    put_labels(pprof, event);
    uint32_t number = intern(&pprof->pending, pprof->sample.data, pprof->sample.size);
    if (pprof->sample.failed || !number ||
        (number > pprof->weights.count && !ARRAY_PUSH(&pprof->weights, (struct sample_weights){0})))
        return error_no_memory();
    struct sample_weights *weights = &pprof->weights.items[number - 1];
    *weights = (struct sample_weights){weights->count + 1, weights->total + weight};
    pprof->sum = (struct sample_weights){pprof->sum.count + 1, pprof->sum.total + weight};
    if (pprof->pending.keys.size > PENDING_SIZE_MAX)
        TRY(write_samples(pprof));
    return pprof->out.size >= WRITE_SIZE ? write_out(pprof, Z_NO_FLUSH) : NULL;
}

static struct error *add(void *state, const struct event *event)
{
    struct pprof *pprof = state;
    const struct export_request *request = pprof->request;
    const char *name = event->type->name;
    if (strcmp(name, request->off_cpu ? EVENT_WAIT : EVENT_SAMPLE) != 0 ||
        type_is_goroutine_wait(event->type)) {
        if (type_is_loss(event->type))
            losses_add(&pprof->lost, loss_of(event));
        return NULL;
    }
    if (!request->off_cpu)
        return add_sample(pprof, event, event_integer(event, "period", 0));
    /* As in a flame graph, a wait counts for as much of it as lies in the range. */
    uint64_t duration = event_integer(event, "duration", 0);
    uint64_t start = MAX(event->ts - MIN(duration, event->ts), request->from);
    uint64_t end = MIN(event->ts, request->to);
    return end > start ? add_sample(pprof, event, end - start) : NULL;
}

static void put_value_type(struct pprof *pprof, uint32_t field, const char *type, const char *unit)
{
    uint64_t type_id = string_id(pprof, type), unit_id = string_id(pprof, unit);
    size_t start = proto_open(&pprof->out, field);
    proto_unsigned(&pprof->out, VALUE_TYPE_TYPE, type_id);
    proto_unsigned(&pprof->out, VALUE_TYPE_UNIT, unit_id);
    proto_close(&pprof->out, start);
}

static void put_mapping(struct pprof *pprof, const struct pprof_mapping *mapping)
{
    struct buffer *out = &pprof->out;
    pprof->name.size = 0;
    put_hex_bytes(&pprof->name, mapping->module->build_id, mapping->module->build_id_size);
    uint64_t build_id = string_id(pprof, buffer_text(&pprof->name));
    uint64_t file = string_id(pprof, mapping->module->path);
    size_t start = proto_open(out, PROFILE_MAPPING);
    proto_unsigned(out, MAPPING_ID, mapping->id);
    proto_unsigned(out, MAPPING_LIMIT, mapping->limit);
    proto_unsigned(out, MAPPING_FILE, file);
    proto_unsigned(out, MAPPING_BUILD_ID, build_id);
    /* With all four set, pprof does not name the frames anew from whatever file has that path. */
    for (uint32_t field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
        proto_unsigned(out, field, true);
    proto_close(out, start);
}

static uint64_t rank(const struct pprof_mapping *mapping)
{
    const struct module *module = mapping->module;
    bool is_program =
        module->kind == MODULE_ELF && module->path[0] == '/' && !strstr(module->path, ".so");
    return is_program ? mapping->locations : 0;
}

/* pprof takes the first for the main binary. */
static void put_mappings(struct pprof *pprof)
{
    const struct pprof_mapping *first = NULL;
    MAP_FOR_EACH (entry, &pprof->mappings)
        if (!first || rank(entry->value) > rank(first))
            first = entry->value;
    if (first)
        put_mapping(pprof, first);
    MAP_FOR_EACH (entry, &pprof->mappings)
        if (entry->value != first)
            put_mapping(pprof, entry->value);
}

static void put_description(struct pprof *pprof)
{
    const struct export_request *request = pprof->request;
    const char *event = export_attribute(request, "sample_event");
    bool is_time =
        request->off_cpu || (event && (strstr(event, "-clock") || !strcmp(event, "timer")));
    const char *type = request->off_cpu ? "off_cpu" : is_time ? "cpu" : event ? event : "events";
    const char *unit = is_time ? "nanoseconds" : "count";
    put_value_type(pprof, PROFILE_SAMPLE_TYPE, request->off_cpu ? "waits" : "samples", "count");
    put_value_type(pprof, PROFILE_SAMPLE_TYPE, type, unit);
    put_value_type(pprof, PROFILE_PERIOD_TYPE, type, unit);
    proto_unsigned(&pprof->out, PROFILE_PERIOD,
                   request->off_cpu ? 1 : pprof->sum.total / pprof->sum.count);
    int64_t offset;
    if (export_realtime_offset(request, &offset))
        proto_unsigned(&pprof->out, PROFILE_TIME, export_start(request) + (uint64_t)offset);
    proto_unsigned(&pprof->out, PROFILE_DURATION, export_end(request) - export_start(request));
    if (!losses_any(pprof->lost))
        return;
    pprof->name.size = 0;
    buffer_printf(&pprof->name, "%s events were lost in recording, so the profile may lack some",
                  format_losses(pprof->lost, "").text);
    request->warn("%s", buffer_text(&pprof->name));
    proto_unsigned(&pprof->out, PROFILE_COMMENT, string_id(pprof, buffer_text(&pprof->name)));
}

static struct error *finish(void *state)
{
    struct pprof *pprof = state;
    const struct export_request *request = pprof->request;
    if (!pprof->sum.count) {
        bool is_cut = request->filter || request->from || request->to != TIME_NEVER;
        return error_failed("there are no %s %s, so there is no profile to write\n%s",
                            request->off_cpu ? "waits" : "samples",
                            is_cut ? "among the chosen events" : "in the trace",
                            request->off_cpu ? "they come from the source 'waits'"
                                             : "they come from the source 'samples'; for where "
                                               "threads waited, add --off-cpu");
    }
    TRY(write_samples(pprof));
    put_mappings(pprof);
    put_description(pprof);
    return pprof->name.failed ? error_no_memory() : write_out(pprof, Z_FINISH);
}

static struct error *create(const struct export_request *request, void **state)
{
    struct pprof *pprof = *state = calloc(1, sizeof *pprof);
    if (!pprof || deflateInit2(&pprof->gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, 8,
                               Z_DEFAULT_STRATEGY) != Z_OK)
        return error_no_memory();
    pprof->request = request;
    proto_text(&pprof->out, PROFILE_STRING, "");
    return NULL;
}

static void destroy(void *state)
{
    struct pprof *pprof = state;
    deflateEnd(&pprof->gzip);
    buffer_deinit(&pprof->out);
    buffer_deinit(&pprof->packed);
    buffer_deinit(&pprof->sample);
    buffer_deinit(&pprof->name);
    ids_deinit(&pprof->strings);
    ids_deinit(&pprof->functions);
    ids_deinit(&pprof->locations);
    map_deinit_and_free(&pprof->mappings);
    interner_deinit(&pprof->pending);
    free(pprof->weights.items);
    free(pprof);
}

const struct export_format pprof_export = {"pprof", false, create, add, finish, destroy};
