/* Where in a file the events of a given time are. */
#pragma once

#include "store/packer.h"
#include "store/unpacker.h"

struct index_entry {
    uint64_t first; /* the time of the chunk's first event */
    uint64_t offset;
    uint64_t sequence;
};

/* Zero is an empty index. It keeps to a fixed size by listing ever fewer of the chunks. */
struct index {
    ARRAY(struct index_entry) entries;
    uint64_t offered;
    unsigned halvings;
};

/* False without memory. */
bool index_add(struct index *index, struct index_entry entry);
void index_pack(const struct index *index, struct packer *packer);
void index_deinit(struct index *index);

/* Finds the last listed chunk before which every event is earlier than `time`. */
bool index_find(struct unpacker *unpacker, struct cursor section, uint64_t time,
                struct index_entry *entry);
