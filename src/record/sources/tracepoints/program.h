/* What the kernel runs for one tracepoint. */
#pragma once

#include "record/sources/common/routines.h"
#include "record/sources/tracepoints/records.h"
#include "record/sources/tracepoints/selection.h"

struct error *plan_make(const struct ftrace_format *format, struct tracepoint_plan *plan);

/*
 * For a tracepoint with a filter. The program lets through all that it cannot decide, so the filter
 * must be applied to its events again. The caller closes `*fd`.
 */
struct error *program_load(const struct routines *routines, const struct tracepoint *tracepoint,
                           uint32_t index, int *fd);

/* These have no witness: the kernel's own count of the times that it skipped them is used. */
bool is_of_system_calls(const struct ftrace_format *format);
