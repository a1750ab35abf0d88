/* Works out, for traces that are to be merged, what each is called and how its clock relates. */
#pragma once

#include "base/arena.h"
#include "input/file.h"
#include "input/input.h"

struct host_clock {
    uint64_t shift; /* added to a trace's times, gives the merged ones */
    int64_t offset; /* the wall clock less its times */
    bool has_offset;
};

/* Fills in `hosts` and `clocks`, one for each input, and the start and attributes of `summary`. */
struct error *hosts_describe(const struct input_file *whole, struct input *const *inputs,
                             size_t count, struct arena *arena, struct host *hosts,
                             struct host_clock *clocks, struct input_summary *summary);
