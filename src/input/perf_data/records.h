/* The records of a perf.data, in the order of the file, with its compression undone. */
#pragma once

#include <zstd.h>

#include "input/file.h"
#include "input/perf_data/words.h"
#include "store/damage.h"

/* The numbers are the file's. Those from 64 on are the tool's, and the rest the kernel's. */
enum record_type {
    RECORD_GAP = 0, /* stands for a damaged stretch */
    RECORD_MMAP = 1,
    RECORD_LOST = 2,
    RECORD_COMM = 3,
    RECORD_EXIT = 4,
    RECORD_FORK = 7,
    RECORD_SAMPLE = 9,
    RECORD_MMAP2 = 10,
    RECORD_LOST_SAMPLES = 13,
    RECORD_SWITCH = 14,
    RECORD_SWITCH_CPU_WIDE = 15,
    RECORD_KSYMBOL = 17,
    RECORD_KERNEL_LAST = 22,
    RECORD_ATTR = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE = 71,
    RECORD_THREAD_MAP = 73,
    RECORD_STAT = 76,
    RECORD_EVENT_UPDATE = 78,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
    RECORD_TOOL_LAST = 86,
};

enum {
    RECORD_HEADER_SIZE = 8,
    SECTION_SIZE_MAX = 256 << 20, /* of tracing data, or of any other part that is read whole */
};

struct perf_record {
    uint32_t type;
    uint16_t misc;
    struct perf_words body; /* for RECORD_TRACING_DATA, the data that follows it */
    uint32_t part;
    uint64_t offset; /* of the body in its part; 0 if it cannot be read from there again */
};

/* A stretch of records. `perf record --threads` leaves several, each in a file of its own. */
struct record_part {
    struct input_file *file;
    uint64_t begin;
    uint64_t end; /* UINT64_MAX for that of the file */
};

/* Bytes that have been read, and from `at` on not yet used. */
struct record_window {
    struct buffer bytes;
    size_t at;
};

struct perf_records {
    ARRAY(struct record_part) parts;
    bool swapped;
    struct damage *damage;
    const struct consumer *consumer; /* is told before a pipe is waited for; or NULL */
    uint64_t cut_at;                 /* where a part ended before its time; or 0 */
    uint64_t bytes_read;

    size_t part;
    bool is_part_open;
    struct record_window outer;
    ZSTD_DStream *zstd;
    ZSTD_inBuffer packed;
    bool may_hold_more; /* zstd filled all the room that it was given */
    bool is_zstd_broken;
    struct record_window unpacked;
};

/* Sets `found`, except at the end. The record lasts until the next call. */
struct error *perf_records_next(struct perf_records *records, struct perf_record *record,
                                bool *found);
void perf_records_rewind(struct perf_records *records);
void perf_records_deinit(struct perf_records *records);
