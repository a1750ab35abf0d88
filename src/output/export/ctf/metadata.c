#include "output/export/ctf/metadata.h"

#include <inttypes.h>

#include "base/clock.h"
#include "input/import.h"
#include "replay/coverage.h"

/* Readers drop a field's first underscore. With one on every field, none can be a keyword. */
static const char types[] =
    "typealias integer { size = 1; align = 1; signed = false; } := bit_t;\n"
    "typealias integer { size = 4; align = 1; signed = false; } := nibble_t;\n"
    "typealias integer { size = 8; align = 8; signed = false; } := uint8_t;\n"
    "typealias integer { size = 8; align = 8; signed = false; base = 16; } := byte_t;\n"
    "typealias integer { size = 32; align = 8; signed = false; } := uint32_t;\n"
    "typealias integer { size = 32; align = 8; signed = true; } := int32_t;\n"
    "typealias integer { size = 64; align = 8; signed = false; } := uint64_t;\n"
    "typealias integer { size = 64; align = 8; signed = true; } := int64_t;\n"
    "typealias integer { size = 64; align = 8; signed = false; base = 8; } := octal_t;\n"
    "typealias integer { size = 64; align = 8; signed = false; base = 16; } := hex_t;\n"
    "typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := real_t;\n"
    "typealias enum : uint8_t {\n"
    "\t\"present\", \"truncated\", \"absent\", \"null\", \"unreadable\", \"unknown\"\n"
    "} := note_t;\n\n";

static const char packet_context[] = "\t\ttimestamp_t timestamp_begin;\n"
                                     "\t\ttimestamp_t timestamp_end;\n"
                                     "\t\tuint64_t content_size;\n"
                                     "\t\tuint64_t packet_size;\n"
                                     "\t\tuint64_t packet_seq_num;\n"
                                     "\t\tuint64_t events_discarded;\n";

static const char *const event_contexts[DOMAIN_COUNT] = {
    [DOMAIN_KERNEL] = "int32_t _pid; int32_t _tid; string _procname;",
    [DOMAIN_USER] = "int32_t _vpid; int32_t _vtid; string _procname; hex_t _ip;",
};

static const char epoll_bits[] = "struct { bit_t _EPOLLIN; bit_t _EPOLLPRI; bit_t _EPOLLOUT; "
                                 "bit_t _EPOLLERR; nibble_t _padding; } align(8)";

static void put_literal(struct buffer *out, const char *text)
{
    buffer_append_text(out, "\"");
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (byte < ' ' || byte == 0x7f)
            buffer_printf(out, "\\%03o", byte);
        else
            buffer_printf(out, "%s%c", byte == '"' || byte == '\\' ? "\\" : "", byte);
    }
    buffer_append_text(out, "\"");
}

static void put_setting(struct buffer *out, const char *key, const char *text)
{
    if (!text)
        return;
    buffer_printf(out, "\t%s = ", key);
    put_literal(out, text);
    buffer_append_text(out, ";\n");
}

static void put_uuid(struct buffer *out, const uint8_t *uuid)
{
    buffer_append_text(out, "\tuuid = \"");
    for (int i = 0; i < UUID_SIZE; i++)
        buffer_printf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
    buffer_append_text(out, "\";\n");
}

/* Trace Compass chooses its analyses, and the names that they look for, by these. */
static void put_environment(struct buffer *out, const struct export_request *request,
                            enum ctf_domain domain)
{
    bool is_kernel = domain == DOMAIN_KERNEL;
    buffer_append_text(out, "env {\n");
    put_setting(out, "hostname", export_attribute(request, "host"));
    put_setting(out, "domain", is_kernel ? "kernel" : "ust");
    put_setting(out, "sysname", "Linux");
    put_setting(out, "kernel_release", export_attribute(request, "kernel"));
    put_setting(out, "tracer_name", is_kernel ? "lttng-modules" : "lttng-ust");
    buffer_append_text(out,
                       "\ttracer_major = 2;\n\ttracer_minor = 12;\n\ttracer_patchlevel = 0;\n");
    put_setting(out, "exporter", "weft " WEFT_VERSION);
    if (coverage_of(input_summary(request->input)).switches == SWITCHES_OF_ALL)
        put_setting(out, "weft_scope", "system");
    if (export_attribute(request, ATTRIBUTE_MISSING_CPUS))
        put_setting(out, "weft_missing_cpus", export_attribute(request, ATTRIBUTE_MISSING_CPUS));
    buffer_append_text(out, "};\n\n");
}

static void put_clock(struct buffer *out, const struct export_request *request, const uint8_t *uuid)
{
    int64_t offset;
    export_realtime_offset(request, &offset);
    int64_t rest = offset % (int64_t)SECOND;
    buffer_append_text(out, "clock {\n\tname = \"monotonic\";\n");
    put_uuid(out, uuid);
    buffer_printf(out,
                  "\tfreq = 1000000000;\n\toffset_s = %" PRId64 ";\n\toffset = %" PRId64 ";\n"
                  "\tabsolute = TRUE;\n};\n\n"
                  "typealias integer {\n"
                  "\tsize = 64; align = 8; signed = false; map = clock.monotonic.value;\n"
                  "} := timestamp_t;\n\n",
                  offset / (int64_t)SECOND - (rest < 0), rest < 0 ? rest + (int64_t)SECOND : rest);
}

void ctf_metadata_put_preamble(struct buffer *out, const struct export_request *request,
                               enum ctf_domain domain, const uint8_t *trace_uuid,
                               const uint8_t *clock_uuid)
{
    buffer_printf(out, "/* CTF 1.8 */\n\n%strace {\n\tmajor = 1;\n\tminor = 8;\n", types);
    put_uuid(out, trace_uuid);
    buffer_append_text(out, "\tbyte_order = le;\n\tpacket.header := struct {\n"
                            "\t\tuint32_t magic;\n\t\tuint8_t uuid[16];\n"
                            "\t\tuint32_t stream_id;\n\t\tuint64_t stream_instance_id;\n"
                            "\t};\n};\n\n");
    put_environment(out, request, domain);
    put_clock(out, request, clock_uuid);
    for (int id = 0; id < STREAM_CLASS_COUNT; id++)
        buffer_printf(out,
                      "stream {\n\tid = %d;\n\tpacket.context := struct {\n%s%s\t};\n"
                      "\tevent.header := struct { uint32_t id; timestamp_t timestamp; };\n"
                      "\tevent.context := struct { %s };\n};\n\n",
                      id, packet_context, id == STREAM_OF_CPU ? "\t\tuint32_t cpu_id;\n" : "",
                      event_contexts[domain]);
}

static void put_enum(struct buffer *out, const struct field *field)
{
    size_t start = out->size;
    const char *separator = "enum : int64_t { ";
    for (uint32_t i = 0; i < field->count; i++) {
        if ((int64_t)field->labels[i].value == INT64_MIN) /* TSDL cannot write it */
            continue;
        buffer_append_text(out, separator);
        put_literal(out, field->labels[i].name);
        buffer_printf(out, " = %" PRId64, (int64_t)field->labels[i].value);
        separator = ", ";
    }
    buffer_append_text(out, out->size > start ? " }" : "int64_t");
}

static const char *scalar_name(const struct plan_node *node)
{
    uint8_t display = node->field->display;
    if (node->form == FORM_EPOLL_BITS)
        return epoll_bits;
    switch (node->kind) {
    case KIND_SIGNED:
    case KIND_ENUM:
        return "int64_t";
    case KIND_BOOL:
        return "uint8_t";
    case KIND_FLOAT:
        return "real_t";
    case KIND_STRING:
        return "string";
    default:
        if (display == DISPLAY_OCTAL)
            return "octal_t";
        return node->kind == KIND_FLAGS || display == DISPLAY_HEX || display == DISPLAY_POINTER
                   ? "hex_t"
                   : "uint64_t";
    }
}

static void put_members(struct buffer *out, const struct plan_node *parent, const uint8_t *shape,
                        int depth);

static void put_struct(struct buffer *out, const struct plan_node *parent, const uint8_t *shape,
                       int depth)
{
    buffer_append_text(out, "struct {\n");
    put_members(out, parent, shape, depth + 1);
    for (int i = 0; i < depth; i++)
        buffer_append_text(out, "\t");
    buffer_append_text(out, "}");
}

/* For a node without a length. */
static void put_type(struct buffer *out, const struct plan_node *node, const uint8_t *shape,
                     int depth)
{
    if (node->kind == KIND_STRUCT)
        put_struct(out, node, shape, depth);
    else if (node->kind == KIND_ENUM && node->form == FORM_OWN)
        put_enum(out, node->field);
    else
        buffer_append_text(out, scalar_name(node));
}

/* An element that takes more than one field, or none, is put in a struct. */
static void put_element_type(struct buffer *out, const struct plan_node *node, const uint8_t *shape,
                             int depth)
{
    const struct plan_node *element = node->children;
    if (node->kind != KIND_SEQUENCE)
        buffer_append_text(out, "byte_t");
    else if (node_has_length(element, shape[element->place]) ||
             (shape[element->place] & (SEEN_VALUE | SEEN_NO_VALUE)) > SEEN_PRESENT)
        put_struct(out, node, shape, depth);
    else
        put_type(out, element, shape, depth);
}

static void put_value(struct buffer *out, const struct plan_node *node, const uint8_t *shape,
                      int depth)
{
    uint8_t seen = shape[node->place];
    if (!node_has_length(node, seen)) {
        put_type(out, node, shape, depth);
        buffer_printf(out, " _%s;", node->name);
        return;
    }
    bool is_shared = node_shares_length(node, seen);
    if (!is_shared)
        buffer_printf(out, "uint32_t _%s; ", node->length_name);
    put_element_type(out, node, shape, depth);
    if (node->room_name)
        buffer_printf(out, " _%s[event.fields._%s];", node->name, node->room_name);
    else
        buffer_printf(out, " _%s[_%s];", node->name,
                      is_shared ? node->length->name : node->length_name);
}

static void put_members(struct buffer *out, const struct plan_node *parent, const uint8_t *shape,
                        int depth)
{
    for (const struct plan_node *node = parent->children;
         node < parent->children + parent->child_count; node++) {
        uint8_t seen = shape[node->place];
        if (node_is_left_out(node, seen) && !seen_needs_note(seen))
            continue;
        for (int i = 0; i < depth; i++)
            buffer_append_text(out, "\t");
        if (seen_needs_note(seen))
            buffer_printf(out, "note_t _%s; ", node->note_name);
        if (!node_is_left_out(node, seen))
            put_value(out, node, shape, depth);
        buffer_append_text(out, "\n");
    }
}

void ctf_metadata_put_class(struct buffer *out, const struct event_type *type,
                            const struct encoding_plan *plan, const uint8_t *shape, uint32_t id)
{
    AUTO_BUFFER struct buffer name = {0};
    if (shape[0] & SHAPE_KEEPS_NAME)
        buffer_append_text(&name, type->name);
    else
        lttng_put_name(&name, type);
    buffer_append_text(out, "event {\n");
    put_setting(out, "name", buffer_text(&name));
    out->failed |= name.failed;
    buffer_printf(out, "\tid = %" PRIu32 ";\n\tstream_id = %d;\n", id,
                  shape[0] & SHAPE_HAS_CPU ? STREAM_OF_CPU : STREAM_OF_NO_CPU);
    if (lttng_log_level(type) >= 0)
        buffer_printf(out, "\tloglevel = %d;\n", lttng_log_level(type));
    if (shape[0] & (SHAPE_HAS_FILES | SHAPE_HAS_STACK))
        buffer_printf(out, "\tcontext := struct { %s%s};\n",
                      shape[0] & SHAPE_HAS_FILES ? "string _files; " : "",
                      shape[0] & SHAPE_HAS_STACK ? "string _stack; " : "");
    buffer_append_text(out, "\tfields := struct {\n");
    for (const struct plan_node *node = plan->first_padded; node; node = node->next_padded)
        if (node_is_padded(node, shape[node->place]))
            buffer_printf(out, "\t\tuint32_t _%s;\n", node->room_name);
    put_members(out, &plan->root, shape, 2);
    buffer_append_text(out, "\t};\n};\n\n");
}
