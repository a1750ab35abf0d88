/*
 * What a trace.dat or a perf.data says about the kernel that wrote it: its tracepoints' formats,
 * symbols, constant strings and task names. Both files hold this as the same "tracing data".
 */
#pragma once

#include "kernel/ftrace/listing.h"
#include "kernel/ftrace/stream.h"

#define FTRACE_MAGIC "\x17\x08\x44tracing"
/* For all the texts of one catalog. */
#define FTRACE_CATALOG_SIZE_MAX (512U << 20)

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

/* The same, but wake-ups have the field "common_flags" too, which tells of an interrupt. */
const struct ftrace_format *ftrace_catalog_find_with_flags(struct ftrace_catalog *catalog,
                                                           uint64_t id);

/* Whether the data has a format with this id, damaged or not. */
bool ftrace_catalog_has(const struct ftrace_catalog *catalog, uint64_t id);

struct listing *ftrace_catalog_listing(struct ftrace_catalog *catalog, enum listing_kind kind);

/* The rest is for reading tracing data part by part, as a trace.dat needs. */

struct ftrace_preamble {
    char version[STREAM_NAME_SIZE];
    uint32_t page_size;
};

/* In the order that they have in a whole block. */
enum ftrace_part {
    FTRACE_PART_HEADERS,
    FTRACE_PART_OWN_FORMATS,
    FTRACE_PART_FORMATS,
    FTRACE_PART_SYMBOLS,
    FTRACE_PART_CONSTANTS,
    FTRACE_PART_TASKS,
    FTRACE_PARTS,
};

/* Reads what comes before the parts, and sets the stream's machine. */
struct error *ftrace_read_preamble(struct ftrace_stream *stream, struct ftrace_preamble *preamble);

/* NULL if there is no memory. */
struct ftrace_catalog *ftrace_catalog_create(struct ftrace_machine machine,
                                             enum ftrace_naming naming);

/* What it could read before a failure stays in the catalog. */
struct error *ftrace_catalog_read_part(struct ftrace_catalog *catalog, enum ftrace_part part,
                                       struct ftrace_stream *stream);

/* The kernel's, once the headers are read; the preamble tells only of the recording program. */
struct ftrace_machine ftrace_catalog_machine(const struct ftrace_catalog *catalog);
