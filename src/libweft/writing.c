/* The public functions that write a trace. */
#include <inttypes.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/map.h"
#include "libweft/inputs.h"
#include "record/facts.h"
#include "record/output.h"
#include "store/catalog.h"
#include "store/schema.h"
#include "store/writer.h"

/* Of an event's strings and byte strings together; a chunk must be able to hold them. */
#define EVENT_BYTES_MAX ((size_t)4 << 20)

/* Our copy of an input's type or module. The input may close before the writer is done. */
struct copy {
    uint64_t epoch;
    const void *ours;
};

struct weft_writer {
    struct output output;
    char *name;
    struct writer *writer; /* NULL until the start is known */
    uint64_t last;
    struct catalog catalog;
    struct map copies; /* by the address in the input */
    struct buffer description, scratch;
    ARRAY(struct frame) frames;
    ARRAY(struct value) values;
};

static void destroy(struct weft_writer *writer)
{
    writer_destroy_scoped(&writer->writer);
    output_deinit(&writer->output);
    catalog_deinit(&writer->catalog);
    map_deinit_and_free(&writer->copies);
    buffer_deinit(&writer->description);
    buffer_deinit(&writer->scratch);
    free(writer->frames.items);
    free(writer->values.items);
    free(writer->name);
    free(writer);
}
DEFINE_CLEANUP(struct weft_writer, destroy)

static struct error *begin(struct weft_writer *writer, uint64_t start,
                           const struct attribute *attributes, size_t count)
{
    struct writer_options options = {writer->output.fd, writer->name, start, attributes, count};
    return writer_create(&options, &writer->writer);
}

static struct error *begin_on_this_machine(struct weft_writer *writer, uint64_t start)
{
    struct utsname system = {0};
    uname(&system);
    char offset[32];
    snprintf(offset, sizeof offset, "%" PRId64, facts_realtime_offset());
    const struct attribute facts[] = {{"host", system.nodename}, {"realtime_offset", offset}};
    return begin(writer, start, facts, COUNT_OF(facts));
}

static struct error *open_writer(const char *path, const struct weft_input *model,
                                 struct weft_writer **result)
{
    CLEANUP(destroy_scoped) struct weft_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return error_no_memory();
    writer->output = OUTPUT_NONE;
    writer->name = strdup(strcmp(path, "-") == 0 ? "standard output" : path);
    if (!writer->name)
        return error_no_memory();
    TRY(output_open(&writer->output, path));
    const struct input_summary *summary = model ? input_summary(model->input) : NULL;
    if (summary)
        TRY(begin(writer, summary->start, summary->attributes, summary->attribute_count));
    TRY(output_publish(&writer->output));
    *result = TAKE(writer);
    return NULL;
}

struct weft_error *weft_writer_open(const char *path, const struct weft_input *model,
                                    struct weft_writer **writer)
{
    *writer = NULL;
    return error_to_handle(open_writer(path, model, writer));
}

/* The description that was just written, as a catalog takes it. */
static struct cursor take_description(struct weft_writer *writer)
{
    writer->scratch.size = 0;
    put_string(&writer->scratch, writer->description.data, writer->description.size);
    writer->description.size = 0;
    return (struct cursor){writer->scratch.data, writer->scratch.size,
                           .failed = writer->description.failed || writer->scratch.failed};
}

static const void *own_type(struct weft_writer *writer, const void *type)
{
    bool fits = put_type(&writer->description, type);
    struct cursor description = take_description(writer);
    struct known_type *known = fits ? catalog_take_type(&writer->catalog, &description) : NULL;
    return known ? &known->type : NULL;
}

static const void *own_module(struct weft_writer *writer, const void *module)
{
    put_module(&writer->description, module);
    struct cursor description = take_description(writer);
    return catalog_take_module(&writer->catalog, &description);
}

/* NULL if there is no room for it. */
static const void *find_copy(struct weft_writer *writer, uint64_t epoch, const void *theirs,
                             const void *(*own)(struct weft_writer *writer, const void *theirs))
{
    struct copy *copy = map_get_or_allocate(&writer->copies, (uintptr_t)theirs, sizeof *copy);
    if (copy && (copy->epoch != epoch || !copy->ours))
        *copy = (struct copy){epoch, own(writer, theirs)};
    return copy ? copy->ours : NULL;
}

static struct error *add(struct weft_writer *writer, const struct event *event)
{
    if (event->ts < writer->last)
        return error_usage("cannot add '%s' at %" PRIu64 " to %s, which has reached %" PRIu64 "\n"
                           "add events in time order",
                           event->type->name, event->ts, writer->name, writer->last);
    if (!writer->writer)
        TRY(begin_on_this_machine(writer, event->ts));
    writer->last = event->ts;
    writer_add(writer->writer, event);
    return writer_check(writer->writer);
}

static struct error *no_room(const struct weft_writer *writer, const char *name)
{
    return error_failed("cannot add '%.100s' to %s: its types and binaries take too much memory",
                        name, writer->name);
}

static struct error *copy_event(struct weft_writer *writer, uint64_t epoch, struct event event)
{
    const char *name = event.type->name;
    if (event.host)
        return error_usage("cannot copy the events of merged traces: a trace is of one machine");
    if (!(event.type = find_copy(writer, epoch, event.type, own_type)))
        return no_room(writer, name);
    if (!event.stack)
        return add(writer, &event);
    struct stack stack = *event.stack;
    if (!ARRAY_RESERVE(&writer->frames, stack.count))
        return error_no_memory();
    for (uint32_t i = 0; i < stack.count; i++) {
        struct frame *frame = &writer->frames.items[i];
        *frame = stack.frames[i];
        if (!(frame->module = find_copy(writer, epoch, frame->module, own_module)))
            return no_room(writer, name);
    }
    stack.frames = writer->frames.items;
    event.stack = &stack;
    return add(writer, &event);
}

struct weft_error *weft_writer_copy(struct weft_writer *writer, const struct weft_input *input,
                                    const struct weft_event *event)
{
    return error_to_handle(copy_event(writer, input->epoch, *event_from_handle(event)));
}

static struct error *define(struct weft_writer *writer, const char *name,
                            const struct weft_field_definition *definitions, size_t count,
                            const struct weft_type **result)
{
    if (!name || !*name)
        return error_usage("a type of event needs a name");
    if (count > UINT16_MAX)
        return error_usage("'%s' has too many fields; the limit is %d", name, UINT16_MAX);
    AUTO_FREE struct field *fields = calloc(count + 1, sizeof *fields);
    if (!fields || !ARRAY_RESERVE(&writer->values, count))
        return error_no_memory();
    for (size_t i = 0; i < count; i++) {
        const struct weft_field_definition *field = &definitions[i];
        if (!field->name || !*field->name || field_index(fields, i, field->name) >= 0)
            return error_usage("field %zu of '%s' needs a name of its own", i, name);
        if (field->kind < WEFT_KIND_UNSIGNED || field->kind > WEFT_KIND_BYTES)
            return error_usage("the field '%s' of '%s' must be a number, a bool, a string or bytes",
                               field->name, name);
        fields[i] = (struct field){field->name, (uint8_t)field->kind};
    }
    *result = own_type(writer, &(struct event_type){name, (uint32_t)count, fields});
    return *result ? NULL : no_room(writer, name);
}

struct weft_error *weft_writer_define(struct weft_writer *writer, const char *name,
                                      const struct weft_field_definition *fields, size_t count,
                                      const struct weft_type **type)
{
    *type = NULL;
    return error_to_handle(define(writer, name, fields, count, type));
}

static struct error *take_values(struct weft_writer *writer, const struct event_type *type,
                                 const union weft_datum *data)
{
    if (!ARRAY_RESERVE(&writer->values, type->field_count))
        return error_no_memory();
    size_t room = EVENT_BYTES_MAX;
    for (uint32_t i = 0; i < type->field_count; i++) {
        struct value *value = &writer->values.items[i];
        uint8_t kind = type->fields[i].kind;
        if (kind != KIND_STRING && kind != KIND_BYTES) {
            *value =
                value_unsigned(kind == KIND_BOOL ? !!data[i].as_unsigned : data[i].as_unsigned);
        } else if (!data[i].as_bytes.data) {
            *value = value_missing(VALUE_NULL);
        } else if (data[i].as_bytes.length > room) {
            return error_usage("'%s' is too large: an event may hold %zu bytes", type->name,
                               EVENT_BYTES_MAX);
        } else {
            *value = value_bytes(data[i].as_bytes.data, data[i].as_bytes.length);
            room -= value->length;
        }
    }
    return NULL;
}

static struct error *add_new(struct weft_writer *writer, const struct weft_new_event *given)
{
    struct weft_new_event event = {0};
    TRY(TAKE_SIZED(&event, given, weft_new_event, cpu));
    const struct event_type *type = (const struct event_type *)event.type;
    if (!type || (type->field_count && !event.values))
        return error_usage("an event needs a type from weft_writer_define, and its values");
    TRY(take_values(writer, type, event.values));
    struct task task = {event.pid, event.tid};
    if (event.comm)
        memcpy(task.comm, event.comm, strnlen(event.comm, COMM_SIZE - 1));
    bool has_cpu = event.cpu >= 0 && event.cpu <= INT32_MAX;
    return add(writer,
               &(struct event){event.time, type, writer->values.items, event.comm ? &task : NULL,
                               .cpu = has_cpu ? (int32_t)event.cpu : CPU_UNKNOWN});
}

struct weft_error *weft_writer_add(struct weft_writer *writer, const struct weft_new_event *event)
{
    return error_to_handle(add_new(writer, event));
}

struct weft_error *weft_writer_flush(struct weft_writer *writer)
{
    if (!writer->writer)
        return NULL;
    writer_flush(writer->writer, writer->last);
    return error_to_handle(writer_check(writer->writer));
}

struct weft_error *weft_writer_close(struct weft_writer *writer)
{
    CLEANUP(destroy_scoped) struct weft_writer *owned = writer;
    if (!owned)
        return NULL;
    struct error *error = owned->writer ? NULL : begin_on_this_machine(owned, clock_now());
    return error_to_handle(error ? error : writer_finish(owned->writer, owned->last));
}
