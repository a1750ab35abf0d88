#include "analysis/why/tally.h"

bool tally_add(struct weight_tally *tally, uint64_t key, const void *thing, uint64_t amount)
{
    struct weight *weight = map_get_or_allocate(&tally->weights, key, sizeof *weight);
    if (weight && !weight->order)
        *weight = (struct weight){thing, 0, tally->weights.count};
    if (weight)
        weight->amount += amount;
    return weight;
}

struct weight tally_take(struct weight_tally *tally)
{
    struct weight *best = NULL;
    MAP_FOR_EACH (entry, &tally->weights) {
        struct weight *weight = entry->value;
        if (!best || weight->amount > best->amount ||
            (weight->amount == best->amount && weight->order < best->order))
            best = weight;
    }
    struct weight taken = best ? *best : (struct weight){0};
    if (best)
        best->amount = 0;
    return taken;
}

void tally_deinit(struct weight_tally *tally)
{
    map_deinit_and_free(&tally->weights);
}
