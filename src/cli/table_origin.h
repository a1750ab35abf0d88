/* Joins the traces of a command line to their tables, for `weft sql` and the Parquet export. */
#pragma once

#include "analysis/sql/scan.h"
#include "cli/origin.h"
#include "cli/reading.h"

/* Set the first two members, and zero the rest. It must not move. */
struct table_origin {
    struct origin *origin;
    const struct reading_options *options;
    struct table_source source;

    struct debug_names *names;
    struct json_lines *json;
    uint64_t json_pass;
};

/* Opens the traces a first time, and describes the source. The input must not outlive this. */
struct error *table_origin_open(struct table_origin *tables, struct input **input);
void table_origin_deinit(struct table_origin *tables);

/* After a survey or a whole scan: tells the user of rows that the tables lack. */
void table_origin_tell_of_gaps(const struct table_origin *tables, const char *name,
                               bool has_read_requests);
