#include "store/unpacker.h"

#include <sys/mman.h>
#include <zstd.h>

#ifndef __has_feature
#define __has_feature(feature) 0 // NOLINT(bugprone-reserved-identifier): gcc 12 lacks it
#endif

/* Lets AddressSanitizer see the bounds of what is taken from the pool. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define GUARD_SIZE 16
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#define GUARD_SIZE 0
#endif

#define POOL_SIZE ((size_t)96 << 20)
#define NUMBERS_SIZE (COLUMN_LENGTH_MAX * sizeof(uint64_t))

bool unpacker_init(struct unpacker *unpacker)
{
    *unpacker = (struct unpacker){.decompressor = ZSTD_createDCtx()};
    uint8_t *memory = mmap(NULL, POOL_SIZE + NUMBERS_SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    unpacker->pool = memory;
    unpacker->numbers = (uint64_t *)(memory + POOL_SIZE);
    return unpacker->decompressor;
}

void unpacker_deinit(struct unpacker *unpacker)
{
    if (unpacker->pool) {
        ASAN_UNPOISON_MEMORY_REGION(unpacker->pool, MAX(unpacker->used, unpacker->most_used));
        munmap(unpacker->pool, POOL_SIZE + NUMBERS_SIZE);
    }
    ZSTD_freeDCtx(unpacker->decompressor);
    *unpacker = (struct unpacker){0};
}

void unpacker_reset(struct unpacker *unpacker)
{
    ASAN_POISON_MEMORY_REGION(unpacker->pool, unpacker->used);
    unpacker->most_used = MAX(unpacker->most_used, unpacker->used);
    unpacker->used = 0;
}

void *unpacker_allocate(struct unpacker *unpacker, struct cursor *in, uint64_t count, size_t size)
{
    size_t bytes = 0;
    if (in->failed || __builtin_mul_overflow(count, size, &bytes) || bytes > POOL_SIZE ||
        bytes + GUARD_SIZE > POOL_SIZE - unpacker->used) {
        cursor_fail(in);
        return NULL;
    }
    uint8_t *memory = unpacker->pool + unpacker->used;
    size_t taken = ALIGN_UP(bytes + GUARD_SIZE, sizeof(uint64_t));
    ASAN_POISON_MEMORY_REGION(memory, taken);
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    unpacker->used += taken;
    return memory;
}

bool section_find(struct cursor *payload, enum section_tag tag, struct section *section)
{
    while (payload->left) {
        section->tag = take_number(payload);
        section->size = take_at_most(payload, PAYLOAD_SIZE_MAX);
        section->stored = take_string(payload);
        if (section->tag == tag && !payload->failed)
            return true;
    }
    return false;
}

struct cursor unpack_section(struct unpacker *unpacker, const struct section *section)
{
    struct cursor stored = section->stored;
    if (stored.left == section->size)
        return stored;
    uint8_t *raw = unpacker_allocate(unpacker, &stored, section->size, 1);
    if (!raw || ZSTD_decompressDCtx(unpacker->decompressor, raw, section->size, stored.next,
                                    stored.left) != section->size)
        return (struct cursor){.failed = true};
    return (struct cursor){raw, section->size};
}

struct cursor unpack_first(struct unpacker *unpacker, struct cursor payload, enum section_tag tag)
{
    struct section section;
    if (!section_find(&payload, tag, &section))
        return (struct cursor){.failed = true};
    return unpack_section(unpacker, &section);
}

char *unpack_text(struct unpacker *unpacker, struct cursor *in)
{
    struct cursor string = take_string(in);
    char *text = unpacker_allocate(unpacker, in, string.left + 1, 1);
    if (text) {
        memcpy(text, string.next, string.left);
        text[string.left] = 0;
    }
    return text;
}
