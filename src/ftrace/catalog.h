/*
 * What a trace.dat or a perf.data says about the kernel that wrote it: its tracepoints' formats,
 * symbols, constant strings and task names. Both files hold this as the same "tracing data".
 */
#pragma once

#include "ftrace/format.h"

struct ftrace_catalog;

enum ftrace_naming {
    FTRACE_QUALIFIED_NAMES, /* sched:sched_switch, as perf prints it */
    FTRACE_BARE_NAMES,      /* sched_switch, as trace-cmd does */
};

/*
 * Reads a whole block of tracing data, which starts with "\x17\x08Dtracing", and keeps a copy of
 * what it needs.
 */
struct error *ftrace_catalog_read(const void *data, size_t size, enum ftrace_naming naming,
                                  struct ftrace_catalog **result);
void ftrace_catalog_destroy(struct ftrace_catalog *catalog);
DEFINE_CLEANUP(struct ftrace_catalog, ftrace_catalog_destroy)

/* NULL if there is none, or its text is damaged. It lives as long as the catalog. */
const struct ftrace_format *ftrace_catalog_find(struct ftrace_catalog *catalog, uint64_t id);
