/*
 * The data is columns of variable-length numbers, deflated and in base64. So no traced byte is ever
 * in the page's markup.
 */
#include <zlib.h>

#include "output/view/encode.h"
#include "output/view/page.h"
#include "store/bytes.h"

enum {
    COMPRESSION_LEVEL = 2, /* higher ones take several times as long for a tenth less */
};

static void put_texts(struct buffer *out, const struct interner *texts)
{
    put_number(out, interner_count(texts));
    for (size_t number = 1; number <= interner_count(texts); number++) {
        size_t size;
        interner_key(texts, number, &size);
        put_number(out, size);
    }
    buffer_append(out, texts->keys.data, texts->keys.size);
}

/* Node 0 stands for no stack. */
static void put_stacks(struct buffer *out, const struct stack_tree *tree)
{
    put_texts(out, &tree->frames);
    put_number(out, tree->nodes.count + 1);
    for (size_t i = 0; i <= tree->nodes.count; i++)
        put_number(out, i ? tree->nodes.items[i - 1].caller : 0);
    for (size_t i = 0; i <= tree->nodes.count; i++)
        put_number(out, i ? tree->nodes.items[i - 1].frame : 0);
}

static void put_tracks(struct buffer *out, const struct chart *chart)
{
    put_number(out, chart->tracks.count);
    for (size_t i = 0; i < chart->tracks.count; i++) {
        const struct chart_track *track = chart->tracks.items[i];
        put_number(out, track->kind);
        put_signed(out, (uint64_t)track->pid);
        put_signed(out, (uint64_t)track->id);
        put_number(out, track->name);
        put_signed(out, (uint64_t)track->ended);
        for (int kind = 0; kind < LANE_KIND_COUNT; kind++)
            put_number(out, track->lanes[kind].items.count);
    }
}

enum item_column {
    COLUMN_KEY,
    COLUMN_DETAIL,
    COLUMN_STACK,
    COLUMN_TIMES,
    COLUMN_AMOUNTS,
    COLUMN_COUNT,
};

/* Weft's machines are all little-endian. */
static void put_amounts(struct buffer *out, const struct chart_item *item, enum lane_kind kind)
{
    put_number(out, item->count);
    if (kind == LANE_LEVELS) {
        double levels[] = {item->last, item->most, item->least};
        buffer_append(out, levels, item->count > 1 ? sizeof levels : sizeof *levels);
    } else if (item->count > 1) {
        put_number(out, item->busy);
        put_number(out, item->longest);
    }
    if (kind == LANE_REQUESTS)
        put_number(out, item->queued);
}

static void put_column(struct buffer *out, const struct chart_lane *lane, enum lane_kind kind,
                       enum item_column column)
{
    for (size_t i = 0; i < lane->items.count; i++) {
        const struct chart_item *item = &lane->items.items[i];
        if (column == COLUMN_TIMES) {
            put_signed(out, (uint64_t)(item->start - (i ? item[-1].start : 0)));
            put_number(out, item->duration);
        } else if (column == COLUMN_AMOUNTS) {
            put_amounts(out, item, kind);
        } else {
            uint32_t numbers[] = {item->key, item->detail, item->stack};
            put_number(out, numbers[column]);
        }
    }
}

static void put_base64(struct buffer *out, const uint8_t *data, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t i = 0; i < size; i += 3) {
        size_t count = MIN(size - i, 3);
        uint32_t bits = 0;
        char text[4];
        for (size_t j = 0; j < 3; j++)
            bits = bits << 8 | (j < count ? data[i + j] : 0);
        for (size_t j = 0; j < 4; j++)
            text[j] = (char)(j <= count ? digits[bits >> (18 - 6 * j) & 63] : '=');
        buffer_append(out, text, sizeof text);
    }
}

void encode_page(struct buffer *page, const struct chart *chart, const struct stack_tree *stacks,
                 const char *facts)
{
    AUTO_BUFFER struct buffer data = {0};
    put_text(&data, facts);
    put_texts(&data, &chart->names);
    put_texts(&data, &chart->details);
    put_stacks(&data, stacks);
    put_tracks(&data, chart);
    for (int column = 0; column < COLUMN_COUNT; column++)
        for (size_t i = 0; i < chart->tracks.count; i++)
            for (int kind = 0; kind < LANE_KIND_COUNT; kind++)
                put_column(&data, &chart->tracks.items[i]->lanes[kind], kind, column);

    uLongf size = compressBound(data.size);
    AUTO_FREE uint8_t *packed = malloc(size);
    if (data.failed || !packed ||
        compress2(packed, &size, data.data, data.size, COMPRESSION_LEVEL) != Z_OK) {
        page->failed = true;
        return;
    }
    buffer_append(page, page_before_data, sizeof page_before_data);
    put_base64(page, packed, size);
    buffer_append(page, page_after_data, sizeof page_after_data);
}
