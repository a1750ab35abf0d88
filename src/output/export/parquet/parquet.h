/*
 * Adds traces to a folder of Parquet files, FOLDER/TABLE/host=NAME/TIME-HASH.parquet, which other
 * exports may be adding to as well. Files are written in a hidden folder, and moved into place only
 * when all are whole. The hash is of their contents, so a trace that is exported twice counts once.
 */
#pragma once

#include "analysis/sql/scan.h"
#include "output/export/folder.h"

struct parquet_folder {
    struct output_folder staging;
    struct place place;
    int fd;
    const char *path;
    bool is_new;
    struct buffer staging_path;
    ARRAY(struct staged_trace) traces;
};

#define PARQUET_FOLDER_NONE ((struct parquet_folder){OUTPUT_FOLDER_NONE, PLACE_NONE, -1})

/* The path must outlive the folder. */
struct error *parquet_folder_open(struct parquet_folder *folder, const char *path);

/* Runs the scan, of which the caller has set the source, the input, the range and the filter. */
struct error *parquet_folder_add(struct parquet_folder *folder, struct table_scan *scan);

struct error *parquet_folder_publish(struct parquet_folder *folder);

/* Removes what was not published. */
void parquet_folder_deinit(struct parquet_folder *folder);
