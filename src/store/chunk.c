#include "store/chunk.h"

#include <stddef.h>
#include <string.h>
#include <xxhash.h>

static uint64_t checksum_header(const struct chunk_header *header)
{
    return XXH3_64bits(header, offsetof(struct chunk_header, header_checksum));
}

/*
 * A traced program may handle bytes that are a chunk, even one of this very trace. The mask, which
 * it cannot foresee, keeps a reader that searches for the next chunk from finding those.
 */
static void toggle_mask(const struct chunk_header *header, uint8_t *payload)
{
    uint64_t mask = header->header_checksum;
    size_t size = header->size;
    size_t done = 0;
    for (uint64_t word; size - done >= sizeof word; done += sizeof word) {
        memcpy(&word, payload + done, sizeof word);
        word ^= mask;
        memcpy(payload + done, &word, sizeof word);
    }
    for (; done < size; done++, mask >>= 8)
        payload[done] ^= (uint8_t)mask;
}

void chunk_seal(struct chunk_header *header, uint8_t *payload)
{
    memcpy(header->magic, CHUNK_MAGIC, sizeof header->magic);
    header->header_checksum = checksum_header(header);
    toggle_mask(header, payload);
    header->payload_checksum = XXH3_64bits_withSeed(payload, header->size, header->header_checksum);
}

bool chunk_header_is_intact(const struct chunk_header *header)
{
    return memcmp(header->magic, CHUNK_MAGIC, sizeof header->magic) == 0 &&
           header->header_checksum == checksum_header(header);
}

bool chunk_unseal(const struct chunk_header *header, uint8_t *payload)
{
    if (header->payload_checksum !=
        XXH3_64bits_withSeed(payload, header->size, header->header_checksum))
        return false;
    toggle_mask(header, payload);
    return true;
}
