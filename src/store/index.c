#include "store/index.h"

enum {
    ENTRIES_MAX = 8192,
};

bool index_add(struct index *index, struct index_entry entry)
{
    if (index->offered++ & ((UINT64_C(1) << index->halvings) - 1))
        return true;
    if (index->entries.count == ENTRIES_MAX) {
        index->entries.count /= 2;
        index->halvings++;
        for (size_t i = 0; i < index->entries.count; i++)
            index->entries.items[i] = index->entries.items[2 * i];
    }
    return ARRAY_PUSH(&index->entries, entry);
}

void index_pack(const struct index *index, struct packer *packer)
{
    const struct index_entry *entries = index->entries.items;
    put_number(&packer->raw, index->entries.count);
    PACK_COLUMN(packer, index->entries.count, i, entries[i].first);
    PACK_COLUMN(packer, index->entries.count, i, entries[i].offset);
    PACK_COLUMN(packer, index->entries.count, i, entries[i].sequence);
}

void index_deinit(struct index *index)
{
    free(index->entries.items);
}

bool index_find(struct unpacker *unpacker, struct cursor section, uint64_t time,
                struct index_entry *entry)
{
    size_t count = take_number(&section);
    const uint64_t *firsts = unpack_bounded(unpacker, &section, count, UINT64_MAX);
    const uint64_t *offsets = unpack_bounded(unpacker, &section, count, INT64_MAX);
    const uint64_t *sequences = unpack_bounded(unpacker, &section, count, UINT64_MAX);
    if (section.failed)
        return false;
    /* Strictly earlier, since the chunk before may end with events at this one's first time. */
    size_t earlier = 0;
    while (earlier < count && firsts[earlier] < time)
        earlier++;
    if (!earlier--)
        return false;
    *entry = (struct index_entry){firsts[earlier], offsets[earlier], sequences[earlier]};
    return true;
}
