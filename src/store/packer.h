/* Builds sections, one at a time, and compresses them. */
#pragma once

#include "store/bytes.h"
#include "store/format.h"
#include "store/interner.h"

/* Zero is ready for use. It belongs to one thread. */
struct packer {
    struct buffer raw; /* the section so far; a lack of memory is noted here */
    ARRAY(size_t) breaks;
    ARRAY(uint64_t) numbers;
    struct buffer compressed;
    struct ZSTD_CCtx_s *compressor;
};

void packer_deinit(struct packer *packer);

/* Says that what follows is unlike what came before, and so is best given its own entropy code. */
void packer_break(struct packer *packer);

/* Room to gather a column in, valid until the next call. NULL without memory. */
uint64_t *packer_numbers(struct packer *packer, size_t count);

/* Adds a column in whichever encoding suits it, and overwrites `numbers`. Accepts NULL. */
void pack_column(struct packer *packer, uint64_t *numbers, size_t count);

/* Adds a column, of one row or more, that holds only this number. */
void pack_constant(struct packer *packer, uint64_t number);

/* Adds a column of the expression's values for `index` from 0 to `count`. */
#define PACK_COLUMN(packer, count, index, expression)                                              \
    do {                                                                                           \
        uint64_t *gathered_ = packer_numbers(packer, count);                                       \
        for (size_t index = 0; gathered_ && (index) < (count); (index)++)                          \
            gathered_[index] = (uint64_t)(expression);                                             \
        pack_column(packer, gathered_, count);                                                     \
    } while (0)

/* Adds the count of the interner's keys, and each as a string. */
void pack_strings(struct packer *packer, const struct interner *strings);

/* Appends the section to `payload` and starts a new one. Any failure is noted in `payload`. */
void packer_finish(struct packer *packer, enum section_tag tag, struct buffer *payload);
