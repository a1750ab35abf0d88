#include "store/packer.h"

#include <zstd.h>

enum {
    WORTH_COMPRESSING = 48,
    WORTH_A_BLOCK = 192,
    BLOCK_OVERHEAD_MAX = 16,
};

void packer_deinit(struct packer *packer)
{
    buffer_deinit(&packer->raw);
    buffer_deinit(&packer->compressed);
    free(packer->breaks.items);
    free(packer->numbers.items);
    ZSTD_freeCCtx(packer->compressor);
    *packer = (struct packer){0};
}

void packer_break(struct packer *packer)
{
    size_t previous = packer->breaks.count ? packer->breaks.items[packer->breaks.count - 1] : 0;
    if (packer->raw.size - previous >= WORTH_A_BLOCK &&
        !ARRAY_PUSH(&packer->breaks, packer->raw.size))
        packer->raw.failed = true;
}

uint64_t *packer_numbers(struct packer *packer, size_t count)
{
    if (ARRAY_RESERVE(&packer->numbers, count))
        return packer->numbers.items;
    packer->raw.failed = true;
    return NULL;
}

void pack_strings(struct packer *packer, const struct interner *strings)
{
    put_number(&packer->raw, interner_count(strings));
    for (size_t number = 1; number <= interner_count(strings); number++) {
        size_t size;
        const void *key = interner_key(strings, number, &size);
        put_string(&packer->raw, key, size);
    }
    packer->raw.failed |= strings->failed;
}

/* Tables of names are small and repeated in every chunk; the rest is most of the work. */
static int compression_level(enum section_tag tag)
{
    return tag == SECTION_ORDER || tag == SECTION_VALUES ? 1 : 3;
}

/* One frame, with a block for each stretch between breaks. Returns its size, or 0. */
static size_t compress(struct packer *packer, int level)
{
    const struct buffer *raw = &packer->raw;
    size_t room = ZSTD_compressBound(raw->size) + packer->breaks.count * BLOCK_OVERHEAD_MAX;
    ZSTD_outBuffer out = {buffer_room(&packer->compressed, room), room, 0};
    if (!packer->compressor)
        packer->compressor = ZSTD_createCCtx();
    ZSTD_CCtx *compressor = packer->compressor;
    if (!out.dst || !compressor)
        return 0;
    ZSTD_CCtx_reset(compressor, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setPledgedSrcSize(compressor, raw->size);
    ZSTD_inBuffer in = {raw->data, 0, 0};
    for (size_t i = 0; in.size < raw->size; i++) {
        in.size = i < packer->breaks.count ? packer->breaks.items[i] : raw->size;
        ZSTD_EndDirective directive = in.size < raw->size ? ZSTD_e_flush : ZSTD_e_end;
        if (ZSTD_compressStream2(compressor, &out, &in, directive) != 0)
            return 0;
    }
    return out.pos;
}

void packer_finish(struct packer *packer, enum section_tag tag, struct buffer *payload)
{
    struct buffer *raw = &packer->raw;
    size_t size = raw->size >= WORTH_COMPRESSING ? compress(packer, compression_level(tag)) : 0;
    put_number(payload, tag);
    put_number(payload, raw->size);
    if (size && size < raw->size)
        put_string(payload, packer->compressed.data, size);
    else
        put_string(payload, raw->data, raw->size);
    payload->failed |= raw->failed;
    raw->size = 0;
    packer->breaks.count = 0;
}
