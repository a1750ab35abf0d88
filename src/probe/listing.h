/* The tables that `weft list functions` and `weft list variables` print. */
#pragma once

#include "probe/plan.h"

struct error *list_functions(const char *binary, const char *pattern,
                             const struct binary_search *search, struct buffer *text);

struct error *list_variables(const struct probe_spec *spec, const struct binary_search *search,
                             struct buffer *text);
