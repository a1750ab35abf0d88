/* What the commands that read a trace share: --where, --from, --to and --debug-dir. */
#pragma once

#include "base/clock.h"
#include "cli/cli.h"
#include "input/input.h"
#include "replay/replay.h"

enum {
    OPTION_WHERE = OPTION_LONG_ONLY + 128, /* clear of recording_options */
    OPTION_FROM,
    OPTION_TO,
    OPTION_DEBUG_DIR,
    OPTION_ALL_FRAMES,
    OPTION_AFTER_READING, /* the first id that is free for a command's own options */
};

extern const struct cli_option filter_options[];  /* --where */
extern const struct cli_option range_options[];   /* --from and --to */
extern const struct cli_option naming_options[];  /* --debug-dir */
extern const struct cli_option summary_options[]; /* that, and --all-frames */

struct reading_options {
    const char *where;
    const char *debug_dir;
    bool all_frames;
    uint64_t from, to; /* from the trace's start */
};

#define READING_OPTIONS_DEFAULT ((struct reading_options){.to = TIME_NEVER})

/* Takes one option of those tables, with its argument in `optarg`. */
struct error *reading_take_option(struct reading_options *options, int id);

/* The time on the input's clock that lies `offset` after its start, or TIME_NEVER. */
uint64_t reading_time(const struct input *input, uint64_t offset);

/* One pass over an input, which the caller owns. Zero is safe to deinit. */
struct reading {
    struct input *input;
    struct filter *filter; /* NULL without --where */
    struct debug_names *names;
    bool is_checked; /* the filter, against the types */
};

/* Fails on a filter that cannot match, if the input knows its types before the run. */
struct error *reading_init(struct reading *reading, struct input *input, const char *where,
                           const char *debug_dir);
void reading_deinit(struct reading *reading);

/* Runs the input, and then checks the filter if that could not be done before. */
struct error *reading_run(struct reading *reading);
