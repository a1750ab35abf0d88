/* What is known of a thread in one of its frames. */
#pragma once

#include "base/cursor.h"
#include "binary/rule.h"

#define COLUMN_BIT(column) (UINT64_C(1) << (column))

struct thread_state {
    uint64_t values[COLUMN_COUNT];
    uint64_t valid;      /* a bit for each column */
    uint64_t unreadable; /* invalid columns that were saved in memory that was not copied */
    const struct stack_piece *pieces;
    size_t piece_count;
};

static inline bool state_has(const struct thread_state *state, unsigned column)
{
    return state->valid & COLUMN_BIT(column);
}

/* Why a stack ends at a frame that needs this invalid column. */
static inline enum stack_end state_lack(const struct thread_state *state, unsigned column)
{
    return state->unreadable & COLUMN_BIT(column) ? STACK_NO_MEMORY : STACK_NO_RULE;
}

static inline bool state_read(const struct thread_state *state, uint64_t address, uint64_t *word)
{
    for (size_t i = 0; i < state->piece_count; i++) {
        const struct stack_piece *piece = &state->pieces[i];
        uint64_t offset = address - piece->address;
        if (offset < piece->size && piece->size - offset >= sizeof *word) {
            memcpy(word, (const uint8_t *)piece->data + offset, sizeof *word);
            return true;
        }
    }
    return false;
}

/* Moves to a caller of which only these three registers are known. */
static inline void state_return_to(struct thread_state *state, uint64_t ip, uint64_t sp,
                                   uint64_t fp)
{
    state->values[COLUMN_IP] = ip;
    state->values[UNWIND_SP] = sp;
    state->values[UNWIND_FP] = fp;
    state->valid = COLUMN_BIT(COLUMN_IP) | COLUMN_BIT(UNWIND_SP) | COLUMN_BIT(UNWIND_FP);
    state->unreadable = 0;
}

/* Evaluates a DWARF expression, with *first on its stack unless that is NULL. */
bool expression_evaluate(const struct thread_state *state, struct cursor code,
                         const uint64_t *first, uint64_t *result, enum stack_end *failure);
