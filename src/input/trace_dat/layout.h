/* All of a trace.dat but its events: what it says of the machine, and where the events lie. */
#pragma once

#include "base/map.h"
#include "input/file.h"
#include "input/trace_dat/timescale.h"
#include "kernel/ftrace/catalog.h"
#include "store/damage.h"

#define LAYOUT_TRACKS_MAX 65536U
#define LAYOUT_PAGE_SIZE_MIN 64U
#define LAYOUT_PAGE_SIZE_MAX (16U << 20)

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_ZSTD,
    COMPRESSION_ZLIB,
};

/* The pages of one CPU in one instance. */
struct cpu_track {
    uint64_t offset;
    uint64_t size;
    uint32_t page_size;
    int32_t cpu;          /* or CPU_UNKNOWN */
    const char *instance; /* NULL for the top one. Its tracks have the same pointer */
    bool is_compressed;
};

/* It must not move once it is read. Any text may be NULL. */
struct trace_dat_layout {
    const struct input_file *file;
    struct damage *damage;
    struct arena arena;
    struct ftrace_preamble preamble;
    struct ftrace_machine machine;
    enum compression compression;
    struct ftrace_catalog *catalog; /* NULL only if there are no tracks */
    unsigned parts_read;            /* a set of enum ftrace_part */
    ARRAY(struct cpu_track) tracks;
    struct trace_dat_timescale timescale;

    uint32_t cpu_count;
    const char *clock;
    const char *uname;
    const char *recorder;
    bool has_date; /* so its times are the wall clock's */
    bool has_latency_text;
    /* From the statistics: the top instance's CPUs that had events, and what no page tells of. */
    ARRAY(int32_t) busy_cpus;
    bool is_past_top_statistics;
    uint64_t dropped;
};

/* Damage is noted and read past. It fails for a variant that is not known, and says which. */
struct error *layout_read(struct trace_dat_layout *layout, const struct input_file *file,
                          struct damage *damage);
void layout_deinit(struct trace_dat_layout *layout);

/* The file from `offset` on. */
struct ftrace_stream layout_stream(const struct trace_dat_layout *layout, uint64_t offset);

/* The rest is for the readers of each version. */

enum option_id {
    OPTION_DONE = 0,
    OPTION_DATE = 1,
    OPTION_STATISTICS = 2,
    OPTION_BUFFER = 3,
    OPTION_CLOCK = 4,
    OPTION_UNAME = 5,
    OPTION_OFFSET = 7,
    OPTION_CPU_COUNT = 8,
    OPTION_VERSION = 9,
    OPTION_TIME_SHIFT = 12,
    OPTION_CYCLES = 14,
    OPTION_FIRST_PART = 16, /* then one for each enum ftrace_part */
    OPTION_LATENCY_TEXT = 22,
};

void layout_read_version_6(struct trace_dat_layout *layout, struct ftrace_stream *stream);
struct error *layout_read_version_7(struct trace_dat_layout *layout, struct ftrace_stream *stream);

/* Takes an option that is the same in both versions, and passes over any other. */
void layout_take_option(struct trace_dat_layout *layout, uint64_t id, struct ftrace_stream option);

/* These are false where they have noted damage. */
bool layout_read_part(struct trace_dat_layout *layout, enum ftrace_part part,
                      struct ftrace_stream *stream);
bool layout_add_track(struct trace_dat_layout *layout, struct cpu_track track);

/* Adds each CPU that has events to the set. False without memory. */
bool layout_list_track_cpus(const struct trace_dat_layout *layout, struct map *set);
