#include "runtimes/cpython/texts.h"

#include "base/text.h"

enum {
    GENERATION_SIZE = 16 << 20,
    STRING_SIZE_MAX = 4096,
    NO_LINE = INT32_MIN,
};

static void generation_deinit(struct python_text_generation *generation)
{
    map_deinit(&generation->by_hash);
    arena_deinit(&generation->arena);
}

void python_texts_deinit(struct python_texts *texts)
{
    generation_deinit(&texts->newer);
    generation_deinit(&texts->older);
    buffer_deinit(&texts->chunks);
    buffer_deinit(&texts->converted);
}

void python_texts_begin(struct python_texts *texts)
{
    texts->chunks.size = 0;
    if (texts->newer.arena.total < GENERATION_SIZE)
        return;
    generation_deinit(&texts->older);
    texts->older = texts->newer;
    texts->newer = (struct python_text_generation){0};
    if (texts->known)
        memset(texts->known, 0, sizeof *texts->known);
}

static void put_character(struct buffer *out, uint32_t code)
{
    /* Python keeps each byte of a file's name that is not UTF-8 as one of these surrogates. */
    if (code < 0x80 || (code >= 0xdc80 && code <= 0xdcff)) {
        buffer_append(out, &(uint8_t){(uint8_t)code}, 1);
        return;
    }
    if (code > 0x10ffff)
        code = 0xfffd;
    unsigned following = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    uint8_t bytes[4] = {(uint8_t)(0xff80 >> following | code >> 6 * following)};
    for (unsigned i = 1; i <= following; i++)
        bytes[i] = 0x80 | (code >> 6 * (following - i) & 0x3f);
    buffer_append(out, bytes, following + 1);
}

/* "<frozen os>", or under a folder such as lib/python3.11 but not among its installed packages. */
static bool is_in_standard_library(const char *file)
{
    const char *folder = strstr(file, "/lib/python3.") ?: strstr(file, "/lib64/python3.");
    return starts_with(file, "<frozen ") || (folder && !strstr(folder, "-packages/"));
}

static struct python_text *make_text(struct python_texts *texts, size_t width)
{
    struct buffer *bytes = &texts->chunks;
    if (width) {
        texts->converted.size = 0;
        for (size_t at = 0; at + width <= MIN(bytes->size, (size_t)STRING_SIZE_MAX); at += width) {
            uint32_t code = 0;
            memcpy(&code, bytes->data + at, width);
            put_character(&texts->converted, code);
        }
        bytes = &texts->converted;
    }
    struct python_text *text =
        bytes->failed ? NULL : arena_allocate(&texts->newer.arena, sizeof *text + bytes->size + 1);
    if (!text)
        return NULL;
    text->size = (uint32_t)bytes->size;
    if (bytes->size)
        memcpy(text->bytes, bytes->data, bytes->size);
    text->is_string = width;
    text->is_in_standard_library = width && is_in_standard_library(text->bytes);
    return text;
}

static void acknowledge(struct python_known_texts *known, uint64_t hash)
{
    volatile __u64 *set = known->sets[PYTHON_KNOWN_SET(hash)];
    for (size_t way = 0; way < PYTHON_KNOWN_WAYS; way++)
        if (set[way] == hash)
            return;
    for (size_t way = PYTHON_KNOWN_WAYS - 1; way; way--)
        set[way] = set[way - 1];
    set[0] = hash;
}

void python_texts_take(struct python_texts *texts, const struct python_item_head *item, size_t size)
{
    if (item->kind == PYTHON_ITEM_CHUNK) {
        if (texts->chunks.size < (size_t)PYTHON_CHUNKS_MAX * PYTHON_CHUNK_SIZE)
            buffer_append(&texts->chunks, item + 1, size - sizeof *item);
        return;
    }
    if (item->value & 1 && item->width <= sizeof(uint32_t) && !texts->chunks.failed) {
        struct python_text *text =
            map_get(&texts->newer.by_hash, item->value) ?: make_text(texts, item->width);
        if (text && map_put(&texts->newer.by_hash, item->value, text) && texts->known)
            acknowledge(texts->known, item->value);
    }
    texts->chunks.size = 0;
}

void python_texts_alias(struct python_texts *texts, uint64_t key, const struct python_text *text)
{
    struct python_text *copy = arena_copy(&texts->newer.arena, text, sizeof *text + text->size);
    if (copy)
        map_put(&texts->newer.by_hash, key, copy);
}

const struct python_text *python_texts_find(const struct python_texts *texts, uint64_t key)
{
    return map_get(&texts->newer.by_hash, key) ?: map_get(&texts->older.by_hash, key);
}

/* Six bits a byte from the low end, with 0x40 on all but the last; then the lowest is the sign. */
static int64_t read_signed(const uint8_t *at, const uint8_t *end)
{
    uint64_t value = 0;
    for (unsigned shift = 0; at < end && shift < 36; shift += 6) {
        value |= (uint64_t)(*at & 0x3f) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/*
 * How far the instruction's line is from the function's first. Only the first byte of each entry
 * has its top bit set. Four bits of form follow, and three that count its instructions, less 1.
 */
static int32_t line_distance(const struct python_text *table, int32_t instruction)
{
    enum {
        FORM_SAME_LINE = 10, /* with the two after it, which are 1 and 2 lines on */
        FORM_NO_COLUMNS = 13,
        FORM_NO_PLACE = 15,
    };
    const uint8_t *at = (const uint8_t *)table->bytes, *end = at + table->size;
    for (int64_t distance = 0, covered = 0; at < end; at++) {
        if (!(*at & 0x80))
            continue;
        int form = *at >> 3 & 15;
        if (form >= FORM_SAME_LINE && form != FORM_NO_PLACE)
            distance += form < FORM_NO_COLUMNS ? form - FORM_SAME_LINE : read_signed(at + 1, end);
        covered += (*at & 7) + 1;
        /* A table that was cut may have lost the end of its last entry. */
        bool is_cut = table->size >= PYTHON_CHUNKS_MAX * PYTHON_CHUNK_SIZE && end - at < 8;
        if (instruction < covered)
            return form == FORM_NO_PLACE || is_cut || distance != (int32_t)distance
                       ? NO_LINE
                       : (int32_t)distance;
    }
    return NO_LINE;
}

uint32_t python_texts_line(struct python_texts *texts, uint64_t key,
                           const struct python_text *table, const struct python_frame_item *frame)
{
    struct python_known_line *known =
        &texts->lines[((key >> 8) + (uint32_t)frame->instruction) % PYTHON_LINES_KEPT];
    if (known->table != key || known->instruction != frame->instruction)
        *known = (struct python_known_line){
            key, frame->instruction,
            frame->instruction < 0 ? 0 : line_distance(table, frame->instruction)};
    int64_t line = (int64_t)frame->first_line + known->distance;
    return known->distance == NO_LINE || line < 0 ? 0 : (uint32_t)line;
}
