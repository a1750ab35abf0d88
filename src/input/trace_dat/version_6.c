/* Version 6: the tracing data, options, and a table of each CPU's pages, one after the other. */
#include "input/trace_dat/layout.h"

#define TAG_SIZE 10

struct trace_instance {
    uint64_t offset;
    const char *name;
};

typedef ARRAY(struct trace_instance) instance_list;

static bool take_tag(struct ftrace_stream *stream, const char tag[TAG_SIZE])
{
    struct ftrace_stream ahead = *stream;
    char found[TAG_SIZE];
    if (!stream_read(&ahead, found, TAG_SIZE) || memcmp(found, tag, TAG_SIZE) != 0)
        return false;
    *stream = ahead;
    return true;
}

static void read_options(struct trace_dat_layout *layout, struct ftrace_stream *stream,
                         instance_list *instances)
{
    for (uint64_t id; (id = stream_number(stream, 2)) != OPTION_DONE;) {
        struct ftrace_stream option = stream_part(stream, stream_number(stream, 4));
        if (stream->failed)
            return;
        if (id != OPTION_BUFFER) {
            layout_take_option(layout, id, option);
            continue;
        }
        char name[STREAM_NAME_SIZE];
        uint64_t offset = stream_number(&option, 8);
        stream_name(&option, name);
        struct trace_instance instance = {offset, arena_copy_text(&layout->arena, name)};
        stream->failed |= option.failed || !instance.name ||
                          instances->count == LAYOUT_TRACKS_MAX || !ARRAY_PUSH(instances, instance);
    }
}

static bool read_table(struct trace_dat_layout *layout, struct ftrace_stream *stream,
                       const char *instance)
{
    if (take_tag(stream, "latency  ")) {
        layout->has_latency_text = true;
        return true;
    }
    bool is_whole = take_tag(stream, "flyrecord") && layout->cpu_count <= LAYOUT_TRACKS_MAX;
    for (uint32_t cpu = 0; is_whole && cpu < layout->cpu_count; cpu++) {
        uint64_t offset = stream_number(stream, 8);
        uint64_t size = stream_number(stream, 8);
        if (!layout_add_track(layout, (struct cpu_track){offset, size, layout->preamble.page_size,
                                                         (int32_t)cpu, instance}))
            return false;
        is_whole = !stream->failed;
    }
    if (!is_whole)
        damage_note(layout->damage, "its table of %s%s buffers is cut short or damaged",
                    instance ?: "the CPUs", instance ? "'s" : "'");
    return is_whole;
}

/* The list of clocks follows the table, where the recorder knew of clocks. */
static void read_clock(struct trace_dat_layout *layout, struct ftrace_stream *stream)
{
    struct ftrace_stream text = stream_part(stream, stream_number(stream, 8));
    if (!text.failed)
        layout_take_option(layout, OPTION_CLOCK, text);
}

void layout_read_version_6(struct trace_dat_layout *layout, struct ftrace_stream *stream)
{
    for (enum ftrace_part part = 0; part < FTRACE_PARTS; part++)
        if (!layout_read_part(layout, part, stream))
            return;
    layout->cpu_count = (uint32_t)stream_number(stream, 4);
    instance_list instances = {0};
    if (take_tag(stream, "options  "))
        read_options(layout, stream, &instances);
    bool is_whole = read_table(layout, stream, NULL);
    if (is_whole && !layout->has_latency_text)
        read_clock(layout, stream);
    for (size_t i = 0; is_whole && i < instances.count; i++) {
        struct ftrace_stream table = layout_stream(layout, instances.items[i].offset);
        is_whole = read_table(layout, &table, instances.items[i].name);
    }
    free(instances.items);
}
