/* A trace's description in TSDL, the language of CTF 1.8. */
#pragma once

#include "output/export/ctf/lttng.h"
#include "output/export/export.h"

enum {
    UUID_SIZE = 16,
};

/* CPUs have a stream each. Events of no known CPU have one of another class, without `cpu_id`. */
enum stream_class {
    STREAM_OF_NO_CPU, /* first, as babeltrace2 then reads a state dump before its equals in time */
    STREAM_OF_CPU,
    STREAM_CLASS_COUNT,
};

/* All but the event classes. Readers merge only traces whose clocks have the same UUID. */
void ctf_metadata_put_preamble(struct buffer *out, const struct export_request *request,
                               enum ctf_domain domain, const uint8_t *trace_uuid,
                               const uint8_t *clock_uuid);

void ctf_metadata_put_class(struct buffer *out, const struct event_type *type,
                            const struct encoding_plan *plan, const uint8_t *shape, uint32_t id);
