/* The numbers of the .weft format. docs/format.md is its specification; no number may change. */
#pragma once

#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers are copied as they are");

#define FORMAT_VERSION 2
#define CHUNK_MAGIC "\x89WEFT\r\n\x1a"
#define CHUNK_MAGIC_SIZE 8

/* The same in every version, so that any reader can tell a newer format from damage. */
struct chunk_header {
    char magic[CHUNK_MAGIC_SIZE];
    uint16_t version;
    uint16_t kind;
    uint32_t size; /* of the payload */
    uint64_t trace_id;
    uint64_t sequence;
    uint64_t header_checksum;
    uint64_t payload_checksum;
};

enum chunk_kind {
    CHUNK_HEADER = 1,
    CHUNK_EVENTS = 2,
    CHUNK_INDEX = 3,
    CHUNK_END = 4,
};

enum section_tag {
    SECTION_START = 1,
    SECTION_ATTRIBUTES = 2,
    SECTION_SPAN = 3,
    SECTION_TYPES = 4,
    SECTION_ORDER = 5,
    SECTION_VALUES = 6,
    SECTION_FILES = 7,
    SECTION_STACKS = 8,
    SECTION_INDEX = 9,
    SECTION_END = 10,
    SECTION_SHORTCUT = 11,
};

enum column_encoding {
    COLUMN_ZERO = 0,
    COLUMN_PLANES = 1,
    COLUMN_DICTIONARY = 2,
    COLUMN_DELTA = 3,
};

/* What a reader must be ready for, and what bounds its memory. */
enum {
    PAYLOAD_SIZE_MAX = 32 << 20, /* as stored, and also once its sections are decompressed */
    END_CHUNK_SIZE_MAX = 4096,
    CHUNK_EVENTS_MAX = 1 << 16, /* also of its series, tasks and contexts */
    COLUMN_LENGTH_MAX = 1 << 21,
    TYPE_SIZE_MAX = 1 << 20,
    STACK_FRAMES_MAX = 1 << 16,
};

/* The times that a chunk of events covers. */
struct span {
    uint64_t count; /* of events */
    uint64_t first;
    uint64_t last;
    uint64_t watermark;
};
