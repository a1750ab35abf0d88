#include "input/trace_dat/layout.h"

#include <inttypes.h>

#define OPTION_TEXT_MAX 1024

struct ftrace_stream layout_stream(const struct trace_dat_layout *layout, uint64_t offset)
{
    const struct input_file *file = layout->file;
    return (struct ftrace_stream){.fd = file->fd,
                                  .origin = file->origin,
                                  .position = offset,
                                  .end = file->size,
                                  .machine = layout->machine};
}

bool layout_read_part(struct trace_dat_layout *layout, enum ftrace_part part,
                      struct ftrace_stream *stream)
{
    layout->parts_read |= 1U << part;
    AUTO_ERROR struct error *error = ftrace_catalog_read_part(layout->catalog, part, stream);
    if (error)
        damage_note(layout->damage, "%s", error->message);
    return !error;
}

bool layout_add_track(struct trace_dat_layout *layout, struct cpu_track track)
{
    if (!track.size)
        return true;
    if (track.page_size < LAYOUT_PAGE_SIZE_MIN || track.page_size > LAYOUT_PAGE_SIZE_MAX)
        damage_note(layout->damage, "its pages cannot be of %u bytes", track.page_size);
    else if (layout->tracks.count == LAYOUT_TRACKS_MAX || !ARRAY_PUSH(&layout->tracks, track))
        damage_note(layout->damage, "it has over %zu buffers", layout->tracks.count);
    else
        return true;
    return false;
}

/* "CPU: 0\nentries: 5580\n...". A text that names an instance comes before those of its CPUs. */
static uint64_t find_statistic(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static void take_statistics(struct trace_dat_layout *layout, const char *text)
{
    layout->is_past_top_statistics |= strstr(text, "Buffer:") != NULL;
    layout->dropped += find_statistic(text, "\ndropped events:");
    layout->dropped += find_statistic(text, "\ncommit overrun:");
    bool is_busy = find_statistic(text, "\nentries:") || find_statistic(text, "\nread events:");
    if (is_busy && !layout->is_past_top_statistics &&
        !ARRAY_PUSH(&layout->busy_cpus,
                    (int32_t)(find_statistic(text, "CPU:") % LAYOUT_TRACKS_MAX)))
        layout->is_past_top_statistics = true;
}

/* "local [global] counter" */
static const char *chosen_clock(struct trace_dat_layout *layout, const char *text)
{
    const char *start = strchr(text, '[');
    return start ? arena_copy(&layout->arena, start + 1, strcspn(start + 1, "]")) : NULL;
}

static void take_text_option(struct trace_dat_layout *layout, uint64_t id, const char *text)
{
    layout->has_date |= id == OPTION_DATE;
    if (id == OPTION_DATE || id == OPTION_OFFSET)
        layout->timescale.offset += strtoull(text, NULL, 0) * (id == OPTION_DATE ? 1000 : 1);
    else if (id == OPTION_STATISTICS)
        take_statistics(layout, text);
    else if (id == OPTION_CLOCK && !layout->clock)
        layout->clock = chosen_clock(layout, text);
    else if (id == OPTION_UNAME && !layout->uname)
        layout->uname = arena_copy_text(&layout->arena, text);
    else if (id == OPTION_VERSION && !layout->recorder)
        layout->recorder = arena_copy(&layout->arena, text, strcspn(text, " "));
}

void layout_take_option(struct trace_dat_layout *layout, uint64_t id, struct ftrace_stream option)
{
    if (id == OPTION_CPU_COUNT) {
        layout->cpu_count = (uint32_t)stream_number(&option, 4);
    } else if (id == OPTION_CYCLES) {
        layout->timescale.multiplier = (uint32_t)stream_number(&option, 4);
        layout->timescale.shift = (uint32_t)stream_number(&option, 4);
    } else if (id == OPTION_TIME_SHIFT && !layout->timescale.cpus) {
        timescale_read_samples(&layout->timescale, &option, &layout->arena);
    } else {
        char text[OPTION_TEXT_MAX + 1] = "";
        if (stream_read(&option, text, MIN(option.end - option.position, OPTION_TEXT_MAX)))
            take_text_option(layout, id, text);
    }
    if (option.failed)
        damage_note(layout->damage, "its option %" PRIu64 " is damaged", id);
}

struct error *layout_read(struct trace_dat_layout *layout, const struct input_file *file,
                          struct damage *damage)
{
    *layout = (struct trace_dat_layout){file, damage};
    struct ftrace_stream stream = layout_stream(layout, 0);
    AUTO_ERROR struct error *error = ftrace_read_preamble(&stream, &layout->preamble);
    if (error) {
        damage_note(damage, "%s", error->message);
        return NULL;
    }
    layout->machine = stream.machine;
    layout->catalog = ftrace_catalog_create(stream.machine, FTRACE_BARE_NAMES);
    if (!layout->catalog)
        return error_no_memory();
    const char *version = layout->preamble.version;
    if (strcmp(version, "6") == 0)
        layout_read_version_6(layout, &stream);
    else if (strcmp(version, "7") == 0)
        TRY(layout_read_version_7(layout, &stream));
    else
        return error_failed("%s is a trace.dat of version '%.16s', and weft reads 6 and 7\n"
                            "convert it with: trace-cmd convert --file-version 7",
                            file->name, version);
    layout->machine = ftrace_catalog_machine(layout->catalog);
    if (layout->has_latency_text && !layout->tracks.count)
        return error_failed(
            "%s is a trace.dat of a latency tracer, which holds text and no events\n"
            "read it with: trace-cmd report",
            file->name);
    return NULL;
}

void layout_deinit(struct trace_dat_layout *layout)
{
    ftrace_catalog_destroy(layout->catalog);
    free(layout->tracks.items);
    free(layout->busy_cpus.items);
    arena_deinit(&layout->arena);
}

bool layout_list_track_cpus(const struct trace_dat_layout *layout, struct map *set)
{
    for (size_t i = 0; i < layout->tracks.count; i++) {
        const struct cpu_track *track = &layout->tracks.items[i];
        if (track->size && !map_put(set, (uint32_t)track->cpu, set))
            return false;
    }
    return true;
}
