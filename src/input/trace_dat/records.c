#include "input/trace_dat/records.h"

#include <inttypes.h>

#include "base/clock.h"

#define READ_SIZE (64U << 10)

/* A page begins with a stamp and a long, which holds the size of its records and these. */
#define PAGE_LENGTH_MASK ((1U << 27) - 1)
#define PAGE_FOLLOWS_LOSS (1U << 31)
#define PAGE_COUNTS_LOSS (1U << 30)

/* An entry begins with 5 bits of type, and 27 of the time since the one before. */
#define DELTA_BITS 27
#define TYPE_BITS 5
#define STAMP_TOP_BITS (UINT64_MAX << (32 + DELTA_BITS))

enum entry_type {
    ENTRY_LONG = 0, /* its length is in the next word; up to 28, the type is a count of words */
    ENTRY_PADDING = 29,
    ENTRY_TIME_EXTENSION = 30,
    ENTRY_TIME_STAMP = 31,
};

static void note(const struct track_records *records, const struct track_cursor *cursor,
                 const char *fault)
{
    const struct cpu_track *track = cursor->track;
    char cpu[32] = "a CPU";
    if (track->cpu != CPU_UNKNOWN)
        snprintf(cpu, sizeof cpu, "CPU %d", track->cpu);
    damage_note(records->damage, "the events of %s%s%.32s %s", cpu, track->instance ? " in " : "",
                track->instance ?: "", fault);
}

static void note_damage(const struct track_records *records, const struct track_cursor *cursor)
{
    char fault[64];
    snprintf(fault, sizeof fault, "are damaged shortly before byte %" PRIu64,
             cursor->stream.position);
    note(records, cursor, fault);
}

static bool read_block(struct track_records *records, struct track_cursor *cursor)
{
    for (; cursor->blocks_left; cursor->blocks_left--) {
        if (expander_read(&records->expander, records->layout->compression, &cursor->stream,
                          &cursor->pages) &&
            cursor->pages.size) {
            cursor->blocks_left--;
            return true;
        }
        if (cursor->stream.failed)
            return false;
        note_damage(records, cursor);
    }
    return false;
}

/* A page that the file's end cuts is read as far as it goes. */
static bool read_plain(struct track_records *records, struct track_cursor *cursor)
{
    struct ftrace_stream *stream = &cursor->stream;
    const struct cpu_track *track = cursor->track;
    uint64_t left = track->size - (stream->position - track->offset);
    if (!left || !stream_has(stream, 1))
        return false;
    uint64_t size =
        MIN(MIN(left, stream->end - stream->position), ALIGN_UP(READ_SIZE, track->page_size));
    stream->failed |= !expander_make_room(&records->expander, &cursor->pages, size);
    cursor->pages.size = stream_read(stream, cursor->pages.data, size) ? size : 0;
    return cursor->pages.size;
}

static bool read_pages(struct track_records *records, struct track_cursor *cursor)
{
    uint64_t before = cursor->stream.position;
    cursor->next_page = 0;
    if (cursor->track->is_compressed ? read_block(records, cursor) : read_plain(records, cursor)) {
        records->bytes_read += cursor->stream.position - before;
        return true;
    }
    if (cursor->stream.failed)
        note(records, cursor, "are cut short");
    return false;
}

/* The following page, where it is at hand and in order, says how late this one's events can be. */
static uint64_t find_stamp_limit(struct ftrace_machine machine, const struct track_cursor *cursor)
{
    if (cursor->next_page + 8 > cursor->pages.size)
        return UINT64_MAX;
    uint64_t following = ftrace_read(machine, cursor->pages.data + cursor->next_page, 8);
    return following && following >= cursor->stamp && following < UINT64_MAX - SECOND
               ? following + SECOND
               : UINT64_MAX;
}

/* Sets `lost` from the page's header. A damaged page is left with no entries. */
static void open_page(const struct track_records *records, struct track_cursor *cursor)
{
    struct ftrace_machine machine = records->layout->machine;
    const uint8_t *page = cursor->pages.data + cursor->next_page;
    size_t size = MIN(cursor->track->page_size, cursor->pages.size - cursor->next_page);
    size_t header = 8U + machine.long_size;
    cursor->next_page += size;
    cursor->next = cursor->end = page;
    if (size < header)
        return;
    uint64_t stamp = ftrace_read(machine, page, 8);
    uint64_t commit = ftrace_read(machine, page + 8, machine.long_size);
    size_t length = commit & PAGE_LENGTH_MASK;
    cursor->stamp_limit = find_stamp_limit(machine, cursor);
    if (header + length > cursor->track->page_size || stamp > cursor->stamp_limit ||
        (!stamp && !commit && cursor->stamp && cursor->next_page < cursor->pages.size)) {
        note_damage(records, cursor);
        return;
    }
    if (!length && !(commit & PAGE_FOLLOWS_LOSS))
        return;
    cursor->stamp = stamp;
    cursor->next = page + header;
    cursor->end = page + MIN(header + length, size);
    if (commit & PAGE_FOLLOWS_LOSS)
        cursor->lost = commit & PAGE_COUNTS_LOSS && header + length + machine.long_size <= size
                           ? ftrace_read(machine, cursor->end, machine.long_size)
                           : LOST_UNCOUNTED;
}

/* Steps over one entry, and sets `data` if it is a record. False if it is damaged. */
static bool take_entry(struct ftrace_machine machine, struct track_cursor *cursor)
{
    size_t left = (size_t)(cursor->end - cursor->next);
    if (left < 4)
        return false;
    uint64_t head = ftrace_read(machine, cursor->next, 4);
    uint64_t type = machine.big_endian ? head >> DELTA_BITS : head & ((1U << TYPE_BITS) - 1);
    uint64_t delta = machine.big_endian ? head & ((1U << DELTA_BITS) - 1) : head >> TYPE_BITS;
    if (type == ENTRY_PADDING && !delta) {
        cursor->next = cursor->end;
        return true;
    }
    if (left < 8)
        return false;
    uint64_t word = ftrace_read(machine, cursor->next + 4, 4);
    bool is_time = type >= ENTRY_TIME_EXTENSION;
    size_t start = type == ENTRY_LONG ? 8 : 4;
    size_t size = 4 + (is_time                                       ? 4
                       : type == ENTRY_LONG || type == ENTRY_PADDING ? ALIGN_UP(word, 4)
                                                                     : type * 4);
    uint64_t stamp = (type == ENTRY_TIME_STAMP ? cursor->stamp & STAMP_TOP_BITS : cursor->stamp) +
                     delta + (is_time ? word << DELTA_BITS : 0);
    if (size > left || size < start + 4 || stamp > cursor->stamp_limit)
        return false;
    if (type < ENTRY_PADDING) {
        cursor->data = cursor->next + start;
        cursor->size = (uint32_t)(size - start);
    }
    cursor->stamp = stamp;
    cursor->next += size;
    return true;
}

static bool advance(struct track_records *records, struct track_cursor *cursor)
{
    cursor->data = NULL;
    cursor->lost = 0;
    while (!cursor->data && !cursor->lost) {
        if (cursor->next == cursor->end) {
            if (cursor->next_page == cursor->pages.size && !read_pages(records, cursor))
                return false;
            open_page(records, cursor);
        } else if (!take_entry(records->layout->machine, cursor)) {
            if (cursor->stream.position < cursor->stream.end ||
                cursor->pages.size % cursor->track->page_size == 0)
                note_damage(records, cursor);
            cursor->next = cursor->end;
        }
    }
    uint64_t ts = timescale_apply(&records->layout->timescale, cursor->track->cpu, cursor->stamp);
    /* A loss begins at the record before it, where there is one. */
    if (!cursor->lost || !cursor->ts)
        cursor->ts = ts;
    cursor->lost_until = MAX(ts, cursor->ts);
    return true;
}

static bool is_earlier(const struct track_cursor *a, const struct track_cursor *b)
{
    return a->ts != b->ts ? a->ts < b->ts : a < b;
}

static void sift_down(struct track_records *records, size_t place)
{
    struct track_cursor **heap = records->heap, *moving = heap[place];
    for (size_t child; (child = 2 * place + 1) < records->count; place = child) {
        child += child + 1 < records->count && is_earlier(heap[child + 1], heap[child]);
        if (!is_earlier(heap[child], moving))
            break;
        heap[place] = heap[child];
    }
    heap[place] = moving;
}

struct error *records_init(struct track_records *records, const struct trace_dat_layout *layout,
                           struct damage *damage)
{
    size_t count = layout->tracks.count;
    *records = (struct track_records){layout, damage};
    records->cursors = calloc(count + 1, sizeof(struct track_cursor));
    records->heap = calloc(count + 1, sizeof(struct track_cursor *));
    if (!records->cursors || !records->heap)
        return error_no_memory();
    uint64_t start = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        struct track_cursor *cursor = &records->cursors[i];
        cursor->track = &layout->tracks.items[i];
        cursor->stream = layout_stream(layout, cursor->track->offset);
        if (cursor->track->is_compressed)
            cursor->blocks_left = stream_number(&cursor->stream, 4);
        if (!advance(records, cursor))
            continue;
        records->heap[records->count++] = cursor;
        start = MIN(start, cursor->ts);
    }
    /* A ring that was overwritten has nothing of the time that the others still have. */
    for (size_t i = 0; i < count; i++)
        if (records->cursors[i].lost)
            records->cursors[i].ts = start;
    for (size_t place = records->count / 2; place--;)
        sift_down(records, place);
    return NULL;
}

void records_deinit(struct track_records *records)
{
    for (size_t i = 0; records->cursors && i < records->layout->tracks.count; i++)
        buffer_deinit(&records->cursors[i].pages);
    expander_deinit(&records->expander);
    free(records->cursors);
    free(records->heap);
}

void records_advance(struct track_records *records)
{
    if (!advance(records, records->heap[0]))
        records->heap[0] = records->heap[--records->count];
    sift_down(records, 0);
}
