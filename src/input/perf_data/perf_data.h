/*
 * perf.data, as `perf record` writes it to a file, a pipe or a folder. See docs/importing.md.
 *
 * The records are not in time order, and a sample means little without the mappings and thread
 * names that earlier records set up. They therefore go through stages: records.c reads them as they
 * lie, ordering.c sorts them, machine.c follows threads and mappings, and events.c makes events. A
 * file is read twice, first to learn how far out of order it is; a pipe can be read only once.
 */
#pragma once

#include "input/format.h"

extern const struct input_format perf_data_format;
