/* --explain: what the probes come to, with no privileges needed and nothing recorded. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "record/sources/settings.h"

/* Appends each location, how each of its values is fetched, and the BPF. */
struct error *probes_explain(const struct settings *settings, struct buffer *text);
