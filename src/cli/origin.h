/*
 * Where a command's events come from: traces named by operands or -i, or a live target.
 *
 *     struct origin origin = {.may_record = true};
 *     return origin_conclude(&origin, work(&origin, argc, argv));
 *
 * where work() passes on options, calls origin_take_operands and origin_open, and destroys the
 * input before it returns. A command that never records may instead use CLEANUP(origin_deinit).
 */
#pragma once

#include "base/buffer.h"
#include "cli/recording.h"
#include "input/live.h"

#define TRACES_USAGE "[FILE...|-]"

extern const struct cli_option input_options[]; /* -i */

struct origin_trace {
    const char *path;
    int kept_fd; /* with `reads_again`, what stands for a pipe or standard input; else -1 */
};

struct origin {
    /* The command sets these. */
    bool may_record;      /* takes recording_options, and a command after "--" */
    bool reads_again;     /* origin_open is called more than once, so pipes are spooled */
    bool shows_progress;  /* it answers only at the end, and so also bears a pipeline's Ctrl-C */
    bool bears_interrupt; /* that alone */
    struct settings settings;
    struct recorder_listener listener; /* for a live target; by default, warnings are printed */

    ARRAY(struct origin_trace) traces;
    const char *recording_option; /* the long name of the first one given */
    struct buffer name;
    struct live live;
    bool was_opened;
    bool owes_explanation; /* --explain: opening has ended the work, and concluding explains */
    uint64_t progress_due; /* when the progress line is next drawn */
};

/* Whether the option is -i or one of recording_options; and takes it, with `optarg`. */
bool origin_has_option(const struct origin *origin, int id);
struct error *origin_take_option(struct origin *origin, int id);

/* Takes what follows the options. With nothing to read or record, that is trace.weft. */
struct error *origin_take_operands(struct origin *origin, int argc, char **argv);

/* Adds a trace that is named in some other way. */
struct error *origin_add_trace(struct origin *origin, const char *path);

static inline bool origin_is_live(const struct origin *origin)
{
    return origin->settings.target != TARGET_NONE;
}

/*
 * Opens the traces as one input, or starts the recording. The caller owns the input, which must
 * not outlive the origin. Warnings are printed, during the first pass only.
 */
struct error *origin_open(struct origin *origin, struct input **input);

/* "app.weft", "a.weft, b.weft", "standard input" or "the recording". */
const char *origin_name(struct origin *origin);

/* For a title: the traces' names without their folders. */
void origin_put_short_names(const struct origin *origin, struct buffer *out);

/* Whether writing to the path would overwrite one of the traces. */
bool origin_holds(const struct origin *origin, const char *path);

/* Ends a recording, prints the error, deinitialises, and returns the exit status. */
int origin_conclude(struct origin *origin, struct error *error);

void origin_deinit(struct origin *origin);
