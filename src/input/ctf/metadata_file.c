/* A metadata file is plain text, or text in packets. */
#include "input/ctf/schema.h"

enum {
    METADATA_MAGIC = 0x75d11d57,
    CONTENT_SIZE_OFFSET = 24,
    PACKET_SIZE_OFFSET = 28,
    SCHEMES_OFFSET = 32, /* of compression, encryption and checksum, a byte each */
    MAJOR_OFFSET = 35,
    HEADER_SIZE = 37,
    HEADER_SIZE_OF_2 = 44,
};

static uint32_t word_at(const uint8_t *at, bool swapped)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return swapped ? __builtin_bswap32(word) : word;
}

struct error *ctf_schema_unpack_text(struct buffer *contents, const char *path,
                                     struct damage *damage)
{
    uint8_t *data = contents->data;
    size_t size = contents->size, at = 0;
    bool swapped = size >= sizeof(uint32_t) && word_at(data, true) == METADATA_MAGIC;
    if (size < sizeof(uint32_t) || word_at(data, swapped) != METADATA_MAGIC)
        return NULL;
    contents->size = 0;
    while (at + HEADER_SIZE <= size && word_at(data + at, swapped) == METADATA_MAGIC) {
        const uint8_t *header = data + at;
        size_t content = word_at(header + CONTENT_SIZE_OFFSET, swapped) / 8;
        size_t packet = word_at(header + PACKET_SIZE_OFFSET, swapped) / 8;
        size_t header_size = header[MAJOR_OFFSET] == 2 ? HEADER_SIZE_OF_2 : HEADER_SIZE;
        if (!at && header[MAJOR_OFFSET] != 2 &&
            (header[MAJOR_OFFSET] != 1 || header[MAJOR_OFFSET + 1] != 8))
            return error_failed(
                "%s is of neither CTF 1.8 nor CTF 2, the versions that are supported\nLTTng "
                "wrote earlier ones before its release 2.0",
                path);
        if (!at && (header[SCHEMES_OFFSET] || header[SCHEMES_OFFSET + 1]))
            return error_failed("%s is compressed or encrypted, which is not supported", path);
        if (content < header_size || header_size > size - at || content > packet)
            break;
        size_t length = MIN(content, size - at) - header_size;
        memmove(data + contents->size, header + header_size, length);
        contents->size += length;
        at += packet;
    }
    if (at != size)
        damage_note(damage, "%s is cut short or damaged from byte %zu on", path, MIN(at, size));
    return NULL;
}
