/*
 * The files of trace-cmd, versions 6 and 7.
 *
 * A trace.dat is the kernel's text descriptions of its events, and then raw pages of the ring
 * buffer for each CPU and instance. layout.c finds those parts, records.c merges the pages by time,
 * and events.c decodes a record by its description. The file does not say if only some threads or
 * CPUs were recorded, so opening it also looks at the first records for signs of that.
 */
#pragma once

#include "input/format.h"

extern const struct input_format trace_dat_format;
