/* A finished report, for people and for programs. */
#pragma once

#include "analysis/report/report.h"

/* `name` is the trace's. */
void report_write_text(const struct report *report, const char *name, bool colour,
                       struct buffer *out);
void report_write_json(const struct report *report, struct buffer *out);
