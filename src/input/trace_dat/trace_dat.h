/* The files of trace-cmd, versions 6 and 7. */
#pragma once

#include "input/format.h"

extern const struct input_format trace_dat_format;
