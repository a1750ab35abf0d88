/* The record of a sample. Its stack follows. */
#pragma once

#include "kernel/ring_wire.h"

enum {
    RECORD_SAMPLE = RECORD_BASE_SAMPLES
};

struct sample_record {
    struct record_header header;
    __u64 period;
    __u64 count; /* a timer's ticks in one long call share a record */
};
