/* Version 7: sections, which may be compressed, and which a chain of options points to. */
#include "base/map.h"
#include "input/trace_dat/block.h"

#define SECTION_COMPRESSED 1U
#define SECTIONS_MAX 65536U

struct trace_dat_section {
    uint64_t id;
    bool is_compressed;
    uint64_t size;
    struct ftrace_stream contents; /* to the end of the file */
};

struct section_walk {
    struct trace_dat_layout *layout;
    struct block_expander expander;
    struct map
        visited; /* the offsets of the sections of options and of pages that have been read */
    size_t buffers_met;
};

static void walk_deinit(struct section_walk *walk)
{
    expander_deinit(&walk->expander);
    map_deinit(&walk->visited);
}

static bool is_first_visit(struct section_walk *walk, uint64_t offset)
{
    return !map_get(&walk->visited, offset) && walk->visited.count < SECTIONS_MAX &&
           map_put(&walk->visited, offset, walk);
}

static struct trace_dat_section section_at(const struct trace_dat_layout *layout, uint64_t offset)
{
    struct ftrace_stream stream = layout_stream(layout, offset);
    uint64_t id = stream_number(&stream, 2);
    bool is_compressed = stream_number(&stream, 2) & SECTION_COMPRESSED && layout->compression;
    stream_number(&stream, 4); /* its description */
    uint64_t size = stream_number(&stream, 8);
    return (struct trace_dat_section){id, is_compressed, size, stream};
}

/* The stream may point into `expanded`. */
static struct ftrace_stream open_section(struct section_walk *walk, uint64_t offset, uint64_t id,
                                         struct buffer *expanded)
{
    const struct trace_dat_layout *layout = walk->layout;
    struct trace_dat_section section = section_at(layout, offset);
    section.contents.failed |= section.id != id;
    if (!section.is_compressed)
        return section.contents;
    bool is_whole =
        expander_read(&walk->expander, layout->compression, &section.contents, expanded);
    struct ftrace_stream stream = stream_over(layout->machine, expanded->data, expanded->size);
    stream.failed = !is_whole;
    return stream;
}

static void read_part(struct section_walk *walk, enum ftrace_part part, uint64_t offset)
{
    if (walk->layout->parts_read >> part & 1)
        return;
    AUTO_BUFFER struct buffer expanded = {0};
    struct ftrace_stream stream = open_section(walk, offset, OPTION_FIRST_PART + part, &expanded);
    layout_read_part(walk->layout, part, &stream);
}

static bool read_buffer(struct section_walk *walk, struct ftrace_stream *option)
{
    struct trace_dat_layout *layout = walk->layout;
    uint64_t offset = stream_number(option, 8);
    char name[STREAM_NAME_SIZE], clock[STREAM_NAME_SIZE];
    stream_name(option, name);
    stream_name(option, clock);
    struct trace_dat_section section = section_at(layout, offset);
    struct cpu_track track = {
        .page_size = (uint32_t)stream_number(option, 4),
        .is_compressed = section.contents.failed ? layout->compression : section.is_compressed,
    };
    if (option->failed || !is_first_visit(walk, offset))
        return false;
    track.instance = *name ? arena_copy_text(&layout->arena, name) : NULL;
    if (*clock && !layout->tracks.count)
        layout->clock = arena_copy_text(&layout->arena, clock);
    for (uint64_t count = stream_number(option, 4); count && !option->failed; count--) {
        uint64_t cpu = stream_number(option, 4);
        track.cpu = cpu < LAYOUT_TRACKS_MAX ? (int32_t)cpu : CPU_UNKNOWN;
        track.offset = stream_number(option, 8);
        track.size = stream_number(option, 8);
        option->failed |= !layout_add_track(layout, track);
    }
    return !option->failed;
}

/* False if the section is damaged. `next` is where the following one is, or 0. */
static bool read_options(struct section_walk *walk, uint64_t offset, uint64_t *next)
{
    AUTO_BUFFER struct buffer expanded = {0};
    struct ftrace_stream stream = open_section(walk, offset, OPTION_DONE, &expanded);
    if (stream.failed || !is_first_visit(walk, offset))
        return false;
    for (bool is_whole = true;;) {
        uint64_t id = stream_number(&stream, 2);
        struct ftrace_stream option = stream_part(&stream, stream_number(&stream, 4));
        if (stream.failed || id == OPTION_DONE) {
            *next = stream_number(&option, 8);
            return is_whole && !option.failed;
        }
        if (id == OPTION_BUFFER)
            is_whole &= read_buffer(walk, &option);
        else if (id >= OPTION_FIRST_PART && id < OPTION_FIRST_PART + FTRACE_PARTS)
            read_part(walk, id - OPTION_FIRST_PART, stream_number(&option, 8));
        else if (id == OPTION_LATENCY_TEXT)
            walk->layout->has_latency_text = true;
        else
            layout_take_option(walk->layout, id, option);
    }
}

/* Where a CPU's compressed pages end: after a count of blocks, and that many. */
static uint64_t end_of_blocks(struct ftrace_stream stream)
{
    uint64_t count = stream_number(&stream, 4);
    if (!count)
        return 0;
    for (; count && !stream.failed; count--) {
        uint64_t packed_size = stream_number(&stream, 4);
        stream.failed |= !packed_size;
        stream_part(&stream, 4 + packed_size);
    }
    return stream.failed ? stream.end : stream.position;
}

/* Plain pages have nothing between one CPU's and the next's, but that time goes back. */
static uint64_t end_of_pages(struct ftrace_stream stream, uint32_t page_size)
{
    for (uint64_t previous = 0, page = stream.position;; page += page_size) {
        stream.position = page;
        uint64_t stamp = stream_number(&stream, 8);
        if (stream.failed || stamp < previous)
            return MIN(page, stream.end);
        previous = stamp;
    }
}

/* Finds the tracks of a buffer whose option, which is written last, is missing. */
static void salvage_buffer(struct section_walk *walk, struct trace_dat_section section)
{
    struct trace_dat_layout *layout = walk->layout;
    uint32_t page_size = layout->preamble.page_size;
    struct ftrace_stream stream = section.contents;
    if (section.size && section.size < stream.end - stream.position)
        stream.end = stream.position + section.size;
    bool is_top = walk->buffers_met == 1;
    /* Only the statistics tell which CPUs they are, and only if no track can be overlooked. */
    size_t known = is_top && (section.is_compressed || layout->busy_cpus.count == 1)
                       ? layout->busy_cpus.count
                       : 0;
    for (size_t index = 0; page_size >= LAYOUT_PAGE_SIZE_MIN && index < LAYOUT_TRACKS_MAX;
         index++) {
        uint64_t start = stream.position = ALIGN_UP(stream.position, page_size);
        uint64_t end =
            section.is_compressed ? end_of_blocks(stream) : end_of_pages(stream, page_size);
        int32_t cpu = index < known ? layout->busy_cpus.items[index] : CPU_UNKNOWN;
        if (end <= start ||
            !layout_add_track(layout,
                              (struct cpu_track){start, end - start, page_size, cpu,
                                                 is_top ? NULL : "?", section.is_compressed}))
            return;
        stream.position = end;
    }
}

/* Where the chain is broken, the sections can still be found one after another. */
static void salvage(struct section_walk *walk, uint64_t offset)
{
    for (size_t count = 0; count < SECTIONS_MAX; count++) {
        struct trace_dat_section section = section_at(walk->layout, offset);
        uint64_t next;
        if (section.contents.failed)
            return;
        walk->buffers_met += section.id == OPTION_BUFFER;
        if (section.id == OPTION_DONE)
            read_options(walk, offset, &next);
        else if (section.id >= OPTION_FIRST_PART && section.id < OPTION_FIRST_PART + FTRACE_PARTS)
            read_part(walk, section.id - OPTION_FIRST_PART, offset);
        bool is_last = !section.size ||
                       !stream_has(&(struct ftrace_stream){.position = section.contents.position,
                                                           .end = section.contents.end},
                                   section.size);
        next = section.contents.position + section.size;
        /* A buffer's option comes after it. */
        if (section.id == OPTION_BUFFER && !is_last)
            read_options(walk, next, &(uint64_t){0});
        if (section.id == OPTION_BUFFER && is_first_visit(walk, offset))
            salvage_buffer(walk, section);
        if (is_last)
            return;
        offset = next;
    }
}

struct error *layout_read_version_7(struct trace_dat_layout *layout, struct ftrace_stream *stream)
{
    char compression[STREAM_NAME_SIZE], compression_version[STREAM_NAME_SIZE];
    stream_name(stream, compression);
    stream_name(stream, compression_version);
    uint64_t offset = stream_number(stream, 8);
    if (strcmp(compression, "zstd") == 0)
        layout->compression = COMPRESSION_ZSTD;
    else if (strcmp(compression, "zlib") == 0)
        layout->compression = COMPRESSION_ZLIB;
    else if (!stream->failed && strcmp(compression, "none") != 0)
        return error_failed(
            "%s is a trace.dat compressed with '%.32s', and weft reads zstd and zlib\n"
            "convert it with: trace-cmd convert --compression none",
            layout->file->name, compression);

    CLEANUP(walk_deinit) struct section_walk walk = {layout};
    for (uint64_t next; offset && read_options(&walk, offset, &next); offset = next)
        if (!next && (layout->tracks.count || layout->has_latency_text))
            return NULL;
    /* The chain may also end too soon, in a file that was never finished. */
    salvage(&walk, stream->position);
    if (offset || layout->tracks.count || !walk.visited.count || !walk.buffers_met)
        damage_note(layout->damage,
                    "its index is cut short or damaged, so its parts were found by search");
    return NULL;
}
