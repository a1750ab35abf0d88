/* Numbers the things that a format lists once and then refers to. */
#pragma once

#include <string.h>
#include <xxhash.h>

#include "base/map.h"

/* Zero is empty. Things are told apart by a hash of 64 bits. */
struct id_table {
    struct map known;
    uint64_t last;
};

/* Forgetting costs only a second listing under a new number, and it bounds the memory. */
enum {
    IDS_KNOWN_MAX = 1 << 17,
};

static inline uint64_t ids_known(const struct id_table *ids, uint64_t key)
{
    return (uintptr_t)map_get(&ids->known, key);
}

static inline void ids_remember(struct id_table *ids, uint64_t key, uint64_t id)
{
    if (ids->known.count >= IDS_KNOWN_MAX)
        map_clear(&ids->known);
    map_put(&ids->known, key, (void *)(uintptr_t)id);
}

/* Gives the thing's number, which is never 0. True if that is new, so that it must be listed. */
static inline bool ids_add(struct id_table *ids, uint64_t key, uint64_t *id)
{
    if ((*id = ids_known(ids, key)))
        return false;
    ids_remember(ids, key, *id = ++ids->last);
    return true;
}

static inline void ids_deinit(struct id_table *ids)
{
    map_deinit(&ids->known);
}

/* Takes NULL too. */
static inline uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

static inline uint64_t hash_number(uint64_t number, uint64_t seed)
{
    uint64_t both[] = {number, seed};
    return XXH3_64bits(both, sizeof both);
}
