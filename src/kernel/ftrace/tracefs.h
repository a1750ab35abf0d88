/* The running kernel's tracepoints. tracefs is only ever read. */
#pragma once

#include "binary/kallsyms.h"
#include "kernel/ftrace/format.h"
#include "kernel/ftrace/listing.h"

struct tracefs_event {
    const char *system;
    const char *name;
};

/* It must not move once it is open. */
struct tracefs {
    int root;
    struct arena arena;
    ARRAY(struct tracefs_event) events; /* sorted */
    struct ftrace_names names;
    struct listing constants;
    struct kallsyms symbols;
};

/* Where tracefs is not mounted, uses a mount that is attached nowhere. Deinit even on failure. */
struct error *tracefs_init(struct tracefs *tracefs);
void tracefs_deinit(struct tracefs *tracefs);

/* A pattern is SYSTEM:NAME, or a system or a name alone; each may be a glob. */
bool tracefs_event_matches(struct tracefs_event event, const char *pattern);

/* ERROR_USAGE, with the like-named ones, unless some tracepoint matches. */
struct error *tracefs_check_pattern(const struct tracefs *tracefs, const char *pattern);

/* Of the records that a BPF program is given. The format lives as long as `tracefs`. */
struct error *tracefs_read_format(struct tracefs *tracefs, struct tracefs_event event,
                                  struct ftrace_format **format);

/* Reads now what decoding the format's records would otherwise stop to read. */
void tracefs_prepare_names(struct tracefs *tracefs, const struct ftrace_format *format);
