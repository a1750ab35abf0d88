#include "binary/compression.h"

#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include "base/buffer.h"
#include "base/stop.h"

enum {
    COMPRESSION_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which older C libraries lack */
    BLOCK = 64 << 10,
    MINI_DEBUG_INFO_MAX = 32 << 20,
    XZ_MEMORY_MAX = 80 << 20, /* enough for xz -9, whose dictionary is touched only as it fills */
};

/* The rest of a section, a block at a time. */
struct section_blocks {
    const struct file *file;
    uint64_t offset;
    uint64_t left;
    uint8_t data[BLOCK];
};

/* Returns the size of the next block; 0 at the end or on failure. */
static size_t next_block(struct section_blocks *blocks)
{
    size_t size = MIN(blocks->left, sizeof blocks->data);
    if (stop_is_overdue() || !file_read(blocks->file, blocks->offset, blocks->data, size))
        return 0;
    blocks->offset += size;
    blocks->left -= size;
    return size;
}

/* Returns the size of the header, or 0. */
static size_t read_header(const struct elf_file *elf, const struct section *section,
                          Elf64_Chdr *header)
{
    Elf32_Chdr narrow;
    size_t size = elf->layout.is_64_bit ? sizeof *header : sizeof narrow;
    if (section->size < size || !file_read(elf->file, section->offset, header, size))
        return 0;
    if (!memcmp(header, "ZLIB", 4)) { /* and then the size, as in a .zdebug section */
        uint64_t expanded;
        memcpy(&expanded, (const char *)header + 4, sizeof expanded);
        *header = (Elf64_Chdr){ELFCOMPRESS_ZLIB, .ch_size = __builtin_bswap64(expanded)};
        return 4 + sizeof expanded;
    }
    if (!elf->layout.is_64_bit) {
        memcpy(&narrow, header, size);
        header->ch_size = narrow.ch_size;
    }
    return size;
}

uint64_t section_expanded_size(const struct elf_file *elf, enum section_name name)
{
    const struct section *section = &elf->layout.sections[name];
    if (!section->compressed)
        return section->size;
    Elf64_Chdr header;
    return read_header(elf, section, &header) ? header.ch_size : 0;
}

static bool expand_zlib(struct section_blocks *blocks, void *data, size_t size)
{
    z_stream stream = {.next_out = data, .avail_out = (uInt)size};
    if (size > UINT_MAX || inflateInit(&stream) != Z_OK)
        return false;
    int status = Z_OK;
    while (status == Z_OK) {
        if (!stream.avail_in) {
            stream.avail_in = (uInt)next_block(blocks);
            stream.next_in = blocks->data;
        }
        status = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END && !stream.avail_out;
}

static bool expand_zstd(struct section_blocks *blocks, void *data, size_t size)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_outBuffer output = {data, size, 0};
    ZSTD_inBuffer input = {blocks->data, 0, 0};
    while (stream && output.pos < size) {
        if (input.pos == input.size)
            input = (ZSTD_inBuffer){blocks->data, next_block(blocks), 0};
        size_t before = output.pos;
        if (ZSTD_isError(ZSTD_decompressStream(stream, &output, &input)) ||
            (!input.size && output.pos == before))
            break;
    }
    ZSTD_freeDStream(stream);
    return output.pos == size;
}

bool section_read(const struct elf_file *elf, enum section_name name, void *data, size_t size)
{
    const struct section *section = &elf->layout.sections[name];
    if (!section->compressed)
        return file_read(elf->file, section->offset, data, size);
    Elf64_Chdr header;
    size_t skip = read_header(elf, section, &header);
    if (!skip)
        return false;
    struct section_blocks blocks = {elf->file, section->offset + skip, section->size - skip};
    if (header.ch_type == ELFCOMPRESS_ZLIB)
        return expand_zlib(&blocks, data, size);
    return header.ch_type == COMPRESSION_ZSTD && expand_zstd(&blocks, data, size);
}

void *section_load(const struct elf_file *elf, enum section_name name, size_t size_max,
                   size_t *size)
{
    uint64_t expanded = elf_has(elf, name) ? section_expanded_size(elf, name) : 0;
    AUTO_FREE void *data = expanded && expanded <= size_max ? calloc(1, expanded + 1) : NULL;
    *size = data && section_read(elf, name, data, expanded) ? expanded : 0;
    return *size ? TAKE(data) : NULL;
}

struct file *mini_debug_info_open(const struct elf_file *elf)
{
    const struct section *section = &elf->layout.sections[SECTION_MINI_DEBUG_INFO];
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!elf_has(elf, SECTION_MINI_DEBUG_INFO) || section->size > MINI_DEBUG_INFO_MAX ||
        lzma_stream_decoder(&stream, XZ_MEMORY_MAX, 0) != LZMA_OK)
        return NULL;
    struct section_blocks blocks = {elf->file, section->offset, section->size};
    AUTO_BUFFER struct buffer image = {0};
    lzma_ret status = LZMA_OK;
    while (status == LZMA_OK && image.size < MINI_DEBUG_INFO_MAX &&
           (stream.next_out = buffer_room(&image, BLOCK))) {
        if (!stream.avail_in) {
            stream.avail_in = next_block(&blocks);
            stream.next_in = blocks.data;
        }
        stream.avail_out = BLOCK;
        status = lzma_code(&stream, LZMA_RUN);
        image.size = stream.total_out;
    }
    lzma_end(&stream);
    return status == LZMA_STREAM_END ? file_from_memory(TAKE(image.data), image.size) : NULL;
}
