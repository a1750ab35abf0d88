/* An account of what was wrong with a trace, in bounded memory. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Zero is no damage. */
struct damage {
    uint64_t count;
    struct buffer lines; /* the first few findings */
};

void damage_note(struct damage *damage, const char *format, ...) PRINTF_LIKE(2);

/* ERROR_DAMAGED, or NULL for a trace that has its end mark and no findings. */
struct error *damage_report(struct damage *damage, const char *name, bool has_end, uint64_t size);

void damage_deinit(struct damage *damage);
