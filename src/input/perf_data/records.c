#include "input/perf_data/records.h"

#include <inttypes.h>
#include <sys/ioctl.h>

enum {
    READ_SIZE = 256 << 10,
    CHAIN_LENGTH = 4, /* this many likely headers in a row end a damaged stretch */
};

struct record_header {
    uint32_t type;
    uint16_t misc, size;
};

static size_t window_left(const struct record_window *window)
{
    return window->bytes.size - window->at;
}

static struct perf_words window_words(const struct perf_records *records,
                                      const struct record_window *window, size_t skip, size_t size)
{
    return words_over(window->bytes.data + window->at + skip, size, records->swapped);
}

static uint8_t *window_room(struct record_window *window, size_t size)
{
    size_t left = window_left(window);
    if (window->at)
        memmove(window->bytes.data, window->bytes.data + window->at, left);
    window->bytes.size = left;
    window->at = 0;
    return buffer_room(&window->bytes, size);
}

static inline struct record_header header_at(const struct perf_records *records,
                                             const struct record_window *window, size_t skip)
{
    struct perf_words words = window_words(records, window, skip, RECORD_HEADER_SIZE);
    struct record_header header = {words_u32(&words)};
    header.misc = words_u16(&words);
    header.size = words_u16(&words);
    return header;
}

static bool is_likely(struct record_header header)
{
    if (header.type >= RECORD_ATTR)
        return header.type <= RECORD_TOOL_LAST && header.size >= RECORD_HEADER_SIZE;
    return header.type && header.type <= RECORD_KERNEL_LAST && header.size &&
           header.size % 4 == 0 && header.size >= RECORD_HEADER_SIZE;
}

static uint64_t position(const struct perf_records *records)
{
    return records->parts.items[records->part].file->offset - window_left(&records->outer);
}

static struct error *read_more(struct perf_records *records, size_t size)
{
    const struct record_part *part = &records->parts.items[records->part];
    while (window_left(&records->outer) < size) {
        size_t wanted = READ_SIZE, count;
        int ready = 0;
        if (part->file->is_pipe) { /* a live recording may have no more to give for a long time */
            ioctl(part->file->fd, FIONREAD, &ready);
            wanted = MIN(wanted, MAX(size - window_left(&records->outer), (size_t)ready));
        }
        wanted = MIN(wanted, part->end - MIN(part->end, part->file->offset));
        uint8_t *room = window_room(&records->outer, wanted);
        if (!room)
            return error_no_memory();
        TRY(input_file_read(part->file, records->consumer, room, wanted, &count));
        records->outer.bytes.size += count;
        records->bytes_read += count;
        if (!count)
            break;
    }
    return NULL;
}

/* Reads until `size` bytes are at hand, or the part ends. Memory grows only with what is there. */
static inline struct error *fill(struct perf_records *records, size_t size)
{
    return LIKELY(window_left(&records->outer) >= size) ? NULL : read_more(records, size);
}

static struct error *skip(struct perf_records *records, uint64_t size)
{
    while (size) {
        TRY(fill(records, 1));
        size_t step = MIN(size, window_left(&records->outer));
        if (!step) {
            records->cut_at = position(records);
            break;
        }
        records->outer.at += step;
        size -= step;
    }
    return NULL;
}

/* Whether likely records follow one another from `from` on, or fill the rest of the part. */
static struct error *is_chain(struct perf_records *records, size_t from, int length, bool *result)
{
    for (*result = true; length-- && *result;) {
        TRY(fill(records, from + RECORD_HEADER_SIZE));
        if (window_left(&records->outer) < from + RECORD_HEADER_SIZE) {
            *result = window_left(&records->outer) == from;
            break;
        }
        struct record_header header = header_at(records, &records->outer, from);
        *result = is_likely(header);
        from += header.size;
    }
    return NULL;
}

/* A record of an unknown type is believed if known ones come soon after it. */
static struct error *is_believable(struct perf_records *records, struct record_header header,
                                   bool *result)
{
    *result = header.type && header.size >= RECORD_HEADER_SIZE;
    if (*result && header.type > UINT16_MAX)
        TRY(is_chain(records, header.size, 1, result));
    return NULL;
}

static struct error *skip_damage(struct perf_records *records)
{
    uint64_t begin = position(records);
    for (bool is_sound = false; !is_sound;) {
        records->outer.at++;
        TRY(is_chain(records, 0, CHAIN_LENGTH, &is_sound));
    }
    damage_note(records->damage, "bytes %" PRIu64 " to %" PRIu64 " are not records", begin,
                position(records));
    return NULL;
}

static struct error *begin_unpacking(struct perf_records *records, struct perf_record *record)
{
    struct perf_words body = record->body;
    if (record->type == RECORD_COMPRESSED2) {
        uint64_t size = words_u64(&body);
        body = words_take(&body, size, 1);
    }
    if (!records->zstd && !(records->zstd = ZSTD_createDStream()))
        return error_no_memory();
    if (body.in.failed)
        damage_note(records->damage, "the compressed record at byte %" PRIu64 " has a wrong size",
                    record->offset - RECORD_HEADER_SIZE);
    records->is_zstd_broken |= body.in.failed;
    records->packed = (ZSTD_inBuffer){body.in.next, body.in.left};
    return NULL;
}

static void break_zstd(struct perf_records *records, const char *why)
{
    damage_note(records->damage,
                "the compressed records from about byte %" PRIu64 " on cannot be read: %s",
                position(records) - MIN(position(records), records->packed.size), why);
    records->is_zstd_broken = true;
}

/* All compressed records are one zstd frame, and a record inside may span several of them. */
static struct error *next_unpacked(struct perf_records *records, struct perf_record *record,
                                   bool *found)
{
    struct record_window *window = &records->unpacked;
    while (!records->is_zstd_broken) {
        struct record_header header = {.size = RECORD_HEADER_SIZE};
        if (window_left(window) >= RECORD_HEADER_SIZE)
            header = header_at(records, window, 0);
        if (window_left(window) >= MAX(header.size, RECORD_HEADER_SIZE)) {
            if (header.size < RECORD_HEADER_SIZE || !header.type || header.type > UINT16_MAX) {
                break_zstd(records, "they do not hold records");
                break;
            }
            *record = (struct perf_record){header.type, header.misc,
                                           window_words(records, window, RECORD_HEADER_SIZE,
                                                        header.size - RECORD_HEADER_SIZE)};
            window->at += header.size;
            *found = true;
            break;
        }
        if (records->packed.pos == records->packed.size && !records->may_hold_more)
            break;
        ZSTD_outBuffer out = {window_room(window, READ_SIZE), READ_SIZE};
        if (!out.dst)
            return error_no_memory();
        size_t result = ZSTD_decompressStream(records->zstd, &out, &records->packed);
        if (ZSTD_isError(result))
            break_zstd(records, ZSTD_getErrorName(result));
        window->bytes.size += out.pos;
        records->may_hold_more = out.pos == out.size;
    }
    return NULL;
}

/* Two kinds of record are followed by data that their size leaves out. */
static struct error *take_trailer(struct perf_records *records, struct perf_record *record)
{
    if (record->type == RECORD_AUXTRACE) {
        uint64_t size = words_u64(&record->body);
        record->body = words_take(&record->body, 0, 0);
        return skip(records, size);
    }
    size_t size = words_u32(&record->body);
    if (size > SECTION_SIZE_MAX) {
        damage_note(records->damage, "the tracing data claims %zu bytes", size);
        size = 0;
    }
    TRY(fill(records, size));
    record->body =
        window_words(records, &records->outer, 0, MIN(size, window_left(&records->outer)));
    return skip(records, size);
}

static void close_part(struct perf_records *records)
{
    const struct record_part *part = &records->parts.items[records->part];
    if (window_left(&records->outer) || (part->end != UINT64_MAX && part->file->offset < part->end))
        records->cut_at = position(records);
    else if (window_left(&records->unpacked) && !records->is_zstd_broken)
        break_zstd(records, "they end inside a record");
    records->part++;
    records->is_part_open = false;
}

static void open_part(struct perf_records *records)
{
    const struct record_part *part = &records->parts.items[records->part];
    part->file->offset = part->begin;
    records->outer.at = records->outer.bytes.size = 0;
    records->unpacked.at = records->unpacked.bytes.size = 0;
    records->packed = (ZSTD_inBuffer){0};
    records->may_hold_more = records->is_zstd_broken = false;
    if (records->zstd)
        ZSTD_DCtx_reset(records->zstd, ZSTD_reset_session_only);
    records->is_part_open = true;
}

static struct error *next_outer(struct perf_records *records, struct perf_record *record,
                                bool *found)
{
    struct record_window *window = &records->outer;
    TRY(fill(records, RECORD_HEADER_SIZE));
    if (window_left(window) < RECORD_HEADER_SIZE)
        return NULL;
    struct record_header header = header_at(records, window, 0);
    TRY(is_believable(records, header, found));
    if (UNLIKELY(!*found)) {
        *record = (struct perf_record){RECORD_GAP, .body = words_over("", 0, false)};
        *found = true;
        return skip_damage(records);
    }
    TRY(fill(records, header.size));
    *found = window_left(window) >= header.size;
    if (!*found)
        return NULL;
    *record = (struct perf_record){
        header.type, header.misc,
        window_words(records, window, RECORD_HEADER_SIZE, header.size - RECORD_HEADER_SIZE),
        (uint32_t)records->part, position(records) + RECORD_HEADER_SIZE};
    window->at += header.size;
    if (records->parts.items[records->part].file->is_pipe)
        record->offset = 0;
    bool has_trailer = header.type == RECORD_TRACING_DATA || header.type == RECORD_AUXTRACE;
    return has_trailer ? take_trailer(records, record) : NULL;
}

struct error *perf_records_next(struct perf_records *records, struct perf_record *record,
                                bool *found)
{
    for (*found = false; !*found && records->part < records->parts.count;) {
        if (UNLIKELY(!records->is_part_open))
            open_part(records);
        if (records->zstd)
            TRY(next_unpacked(records, record, found));
        if (*found)
            break;
        TRY(next_outer(records, record, found));
        if (!*found) {
            close_part(records);
        } else if (record->type == RECORD_COMPRESSED || record->type == RECORD_COMPRESSED2) {
            *found = false;
            TRY(begin_unpacking(records, record));
        }
    }
    return NULL;
}

void perf_records_rewind(struct perf_records *records)
{
    records->part = 0;
    records->is_part_open = false;
    records->bytes_read = 0;
}

void perf_records_deinit(struct perf_records *records)
{
    free(records->parts.items);
    buffer_deinit(&records->outer.bytes);
    buffer_deinit(&records->unpacked.bytes);
    ZSTD_freeDStream(records->zstd);
}
