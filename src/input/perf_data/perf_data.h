/* perf.data, as `perf record` writes it to a file, a pipe or a folder. See docs/importing.md. */
#pragma once

#include "input/format.h"

extern const struct input_format perf_data_format;
