/* What `record` and `trace` share: the options for targets and sources, and the exit status. */
#pragma once

#include "cli/cli.h"
#include "record/recorder.h"

#define TARGET_USAGE "{-- COMMAND... | -p PID[,PID...] | --cgroup PATH | -a}"

enum {
    /* A command's own long options are numbered from here. */
    OPTION_OF_COMMAND = OPTION_LONG_ONLY + 64,
};

extern const struct cli_option recording_options[];

/* Tells a terminal that the recording of processes that already ran has begun. */
void recording_announce(const struct recorder *recorder, const struct settings *settings);

/* Applies one of recording_options. */
struct error *recording_apply_option(struct settings *settings, int id, const char *argument);

/* Takes the command from the operands, and checks that there is one target. */
struct error *recording_finish_options(struct settings *settings, int argc, char **argv);

/* In place of recording, for --explain. Returns the exit status. */
int recording_explain(const struct settings *settings);

void recording_free_settings(struct settings *settings);

/* Prints the error, waits for a launched command where that is due, and returns the exit status. */
int recording_conclude(struct recorder *recorder, const struct settings *settings,
                       struct error *error);
