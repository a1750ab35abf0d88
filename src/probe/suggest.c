#include "probe/suggest.h"

#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

enum {
    COMPARED_MAX = 128
};

/* Insertions, deletions, replacements and swaps of neighbours, without regard to case. */
static size_t edit_distance(const char *left, size_t left_size, const char *right,
                            size_t right_size)
{
    uint8_t cost[COMPARED_MAX + 1][COMPARED_MAX + 1];
    for (size_t i = 0; i <= left_size; i++) {
        for (size_t j = 0; j <= right_size; j++) {
            size_t best = i + j;
            if (i && j) {
                int differ = tolower((uint8_t)left[i - 1]) != tolower((uint8_t)right[j - 1]);
                best = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
            }
            if (i > 1 && j > 1 && left[i - 1] == right[j - 2] && left[i - 2] == right[j - 1])
                best = MIN(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[left_size][right_size];
}

void suggestion_consider(struct suggestion *suggestion, const char *candidate)
{
    size_t wanted = strlen(suggestion->wanted), size = strlen(candidate);
    if (wanted > COMPARED_MAX || size > COMPARED_MAX)
        return;
    size_t allowed = (wanted + 1) / 3, gap = MAX(wanted, size) - MIN(wanted, size);
    size_t distance =
        gap <= allowed ? edit_distance(suggestion->wanted, wanted, candidate, size) : SIZE_MAX;
    if (distance > allowed) {
        /* A part of a longer name comes after every near spelling. */
        if (wanted < 3 || !strstr(candidate, suggestion->wanted))
            return;
        distance = allowed + gap;
    }
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

struct error *suggestion_add_to(const struct suggestion *suggestion, struct error *error)
{
    return suggestion->best ? error_hint(error, "did you mean '%s'?", suggestion->best) : error;
}
