/* Writes an input in another tool's format, or as a new trace. See docs/exporting.md. */
#pragma once

#include "base/buffer.h"
#include "input/input.h"

struct export_request {
    struct input *input;
    int fd;                /* of the file, or of the folder; it stays the caller's */
    const char *name;      /* of the same, for messages */
    uint64_t from, to;     /* on the input's clock: 0 and TIME_NEVER for all */
    struct filter *filter; /* or NULL */
    const char *filter_text;
    bool off_cpu;
    void (*warn)(const char *format, ...) PRINTF_LIKE(1);

    struct buffer chosen_entries; /* see cut_survey */

    /* Set by export_prepare. */
    bool is_verbatim; /* another tool's events keep their own shapes */
    bool is_profile;  /* so the filter sees a sample or a wait as a flame graph's does */
};

/* A new format adds a line to the table in export.c. */
struct export_format {
    const char *name;
    bool is_folder;
    /* The request outlives the state, which is to be destroyed even if this fails. */
    struct error *(*create)(const struct export_request *request, void **state);
    struct error *(*add)(void *state, const struct event *event);
    struct error *(*finish)(void *state);
    void (*destroy)(void *state);
};

extern const struct export_format ctf_export, perfetto_export, pprof_export, weft_export;

/* It holds tables and not events, so it has no functions here: see parquet/parquet.h. */
extern const struct export_format parquet_export;

/* ERROR_USAGE, with the list of formats, for NULL or an unknown name. */
struct error *export_find_format(const char *name, const struct export_format **format);

/* Chooses the shapes of the input's events, so it comes before its types are listed. */
struct error *export_prepare(const struct export_format *format, struct export_request *request);

/* Runs the input. After ERROR_DAMAGED the output is whole, and holds all that could be read. */
struct error *export_run(const struct export_format *format, const struct export_request *request);

/* The rest is for the formats. */

/* One of the trace's attributes, or NULL. */
const char *export_attribute(const struct export_request *request, const char *key);

/* The wall clock less the trace's clock; false if the trace does not say. */
bool export_realtime_offset(const struct export_request *request, int64_t *offset);

/* The ends of what is exported. The second is final once the input has run. */
uint64_t export_start(const struct export_request *request);
uint64_t export_end(const struct export_request *request);

/* Writes the buffer to the descriptor and empties it. */
struct error *export_write(const struct export_request *request, int fd, struct buffer *data);
