/* Finds the traces in a folder and all below it. */
#pragma once

#include "input/ctf/stream.h"

struct ctf_folder {
    struct stream_common *common;
    ARRAY(struct ctf_schema *) schemas;
    ARRAY(struct stream_file) files; /* those of a stream are together, in order of time */
    uint64_t bytes;
};

struct error *ctf_folder_scan(struct ctf_folder *folder);
void ctf_folder_deinit(struct ctf_folder *folder);
