/* The records in the pages of the kernel's ring buffer, from all tracks in time order. */
#pragma once

#include "input/trace_dat/block.h"

#define LOST_UNCOUNTED UINT64_MAX

/* One track, and the record that it has come to. */
struct track_cursor {
    const struct cpu_track *track;
    uint64_t ts;
    const uint8_t *data; /* NULL for a mark of lost events */
    uint32_t size;
    uint64_t lost; /* for such a mark: how many, or LOST_UNCOUNTED */
    uint64_t lost_until;

    struct ftrace_stream stream;
    uint64_t blocks_left;
    struct buffer pages;
    size_t next_page;
    const uint8_t *next; /* in the current page */
    const uint8_t *end;
    uint64_t stamp;
    uint64_t stamp_limit; /* one beyond this can only be damage */
};

struct track_records {
    const struct trace_dat_layout *layout;
    struct damage *damage;
    struct block_expander expander;
    struct track_cursor *cursors;
    struct track_cursor **heap;
    size_t count;
    uint64_t bytes_read;
};

/* Starts at the first record. Deinit even on failure. */
struct error *records_init(struct track_records *records, const struct trace_dat_layout *layout,
                           struct damage *damage);
void records_deinit(struct track_records *records);

/* The earliest record, or NULL after the last. */
static inline const struct track_cursor *records_current(const struct track_records *records)
{
    return records->count ? records->heap[0] : NULL;
}

void records_advance(struct track_records *records);
