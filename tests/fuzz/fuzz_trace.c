/*
 * The .weft reader. Checksums would stop nearly every mutation, so the input is a series of
 * {kind, 16-bit size, payload}, which is sealed here. Kind 0 stands for bytes between chunks.
 * With the top bit of its kind set, a chunk is of format 1.
 */
#include "base/buffer.h"
#include "fuzz.h"
#include "store/chunk.h"

enum {
    PREFIX_SIZE = 3,
};

static void append_chunk(struct buffer *file, struct chunk_header header, const uint8_t *payload)
{
    size_t start = file->size;
    buffer_append(file, &header, sizeof header);
    buffer_append(file, payload, header.size);
    chunk_seal(&header, file->data + start + sizeof header);
    memcpy(file->data + start, &header, sizeof header);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUFFER struct buffer file = {0};
    uint64_t sequence = 0;
    for (size_t at = 0; size - at >= PREFIX_SIZE;) {
        uint8_t kind = data[at] & 0x7f;
        uint16_t version = data[at] >> 7 ? 1 : FORMAT_VERSION;
        size_t claimed = data[at + 1] | (size_t)data[at + 2] << 8;
        at += PREFIX_SIZE;
        uint32_t length = (uint32_t)MIN(claimed, size - at);
        struct chunk_header header = {
            .version = version, .kind = kind, .size = length, .sequence = sequence};
        if (kind)
            append_chunk(&file, header, data + at);
        else
            buffer_append(&file, data + at, length);
        sequence += kind != 0;
        at += length;
    }
    fuzz_read(fuzz_file(file.data, file.size));
    return 0;
}
