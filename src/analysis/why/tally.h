/* Finds what has the most of some weight. */
#pragma once

#include "base/map.h"

/* Zero is empty. */
struct weight_tally {
    struct map weights; /* of struct weight */
};

struct weight {
    const void *thing; /* the first that was added under its key */
    uint64_t amount;
    size_t order; /* settles ties, which the map's order would settle by chance */
};

/* False without memory. */
bool tally_add(struct weight_tally *tally, uint64_t key, const void *thing, uint64_t amount);

/* Takes out the heaviest; its amount is 0 if there is none. */
struct weight tally_take(struct weight_tally *tally);

void tally_deinit(struct weight_tally *tally);
