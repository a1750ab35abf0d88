#include "record/ptrace/draft.h"

#include <string.h>

#include "base/macros.h"

void *draft_begin(struct draft *draft, unsigned kind, size_t size, int32_t pid, int32_t tid,
                  uint64_t ts)
{
    struct record_header *header = memset(draft->bytes, 0, size);
    *header = (struct record_header){.pid = (uint32_t)pid, .tid = (uint32_t)tid, .ts = ts};
    draft->size = 0;
    draft->has_overflowed = false;
    draft_keep(draft, PART_HEAD, kind, 0, size);
    return header;
}

void draft_keep(struct draft *draft, enum record_part part, unsigned kind, uint32_t detail,
                size_t size)
{
    struct piece_header *piece = draft_room(draft);
    *piece = (struct piece_header){(uint16_t)size, (uint8_t)kind, (uint8_t)part, detail};
    if (draft->size + size > DRAFT_SIZE)
        draft->has_overflowed = true;
    else
        draft->size += ALIGN_UP(size, 8U);
}
