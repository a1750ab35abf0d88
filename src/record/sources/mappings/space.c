#include "record/sources/mappings/space.h"

void space_deinit(struct space *space)
{
    free(space->ranges.items);
    *space = (struct space){0};
}

bool space_append(struct space *space, struct code_range range)
{
    return ARRAY_PUSH(&space->ranges, range);
}

bool space_copy(struct space *space, const struct space *original)
{
    space->ranges.count = 0;
    return space_replace(space, 0, UINT64_MAX, original, NULL);
}

/* The index of the first range that ends after the address. */
static size_t first_after(const struct space *space, uint64_t address)
{
    return COUNT_WHILE(space->ranges.count, i, space->ranges.items[i].end <= address);
}

const struct code_range *space_find(const struct space *space, uint64_t address)
{
    size_t index = first_after(space, address);
    if (index == space->ranges.count || space->ranges.items[index].start > address)
        return NULL;
    return &space->ranges.items[index];
}

static bool holds_object(const struct space *space, size_t from, size_t to,
                         const struct code_range *object)
{
    for (size_t index = from; index < to; index++) {
        const struct code_range *range = &space->ranges.items[index];
        if (range->binary == object->binary && range->bias == object->bias)
            return true;
    }
    return false;
}

bool space_begins_object(const struct space *space, size_t index)
{
    const struct code_range *range = &space->ranges.items[index];
    return range->binary && !holds_object(space, 0, index, range);
}

/* The ranges from `first` up to `last` overlap the addresses from `start` up to `end`. */
struct cut {
    uint64_t start, end;
    size_t first, last;
    bool leaves_head, leaves_tail;
};

static struct cut plan_cut(const struct space *space, uint64_t start, uint64_t end)
{
    const struct code_range *ranges = space->ranges.items;
    struct cut cut = {.start = start, .end = end, .first = first_after(space, start)};
    cut.last = cut.first;
    while (cut.last < space->ranges.count && ranges[cut.last].start < end)
        cut.last++;
    cut.leaves_head = cut.first < cut.last && ranges[cut.first].start < start;
    cut.leaves_tail = cut.first < cut.last && ranges[cut.last - 1].end > end;
    return cut;
}

static void announce(const struct space *space, const struct cut *cut, const struct space *news,
                     const struct space_observer *observer)
{
    size_t count = space->ranges.count;
    for (size_t index = cut->first + cut->leaves_head; index < cut->last; index++) {
        const struct code_range *range = &space->ranges.items[index];
        if (space_begins_object(space, index) &&
            !holds_object(space, cut->last - cut->leaves_tail, count, range) &&
            !holds_object(news, 0, news->ranges.count, range))
            observer->unloaded(observer->context, range);
    }
    for (size_t index = 0; index < news->ranges.count; index++) {
        const struct code_range *range = &news->ranges.items[index];
        if (space_begins_object(news, index) && !holds_object(space, 0, count, range))
            observer->loaded(observer->context, range);
    }
}

bool space_replace(struct space *space, uint64_t start, uint64_t end, const struct space *news,
                   const struct space_observer *observer)
{
    size_t added = news->ranges.count;
    if (added) {
        start = MIN(start, news->ranges.items[0].start);
        end = MAX(end, news->ranges.items[added - 1].end);
    }
    struct cut cut = plan_cut(space, start, end);
    if (!added && cut.first == cut.last)
        return true;
    if (!ARRAY_RESERVE(&space->ranges, space->ranges.count + added + 1))
        return false;
    if (observer)
        announce(space, &cut, news, observer);

    struct code_range *ranges = space->ranges.items;
    size_t to = cut.first + cut.leaves_head;
    size_t kept_from = cut.last - cut.leaves_tail;
    size_t kept = space->ranges.count - kept_from;
    memmove(ranges + to + added, ranges + kept_from, kept * sizeof *ranges);
    if (cut.leaves_head)
        ranges[cut.first].end = start;
    if (cut.leaves_tail)
        ranges[to + added].start = end;
    if (added)
        memcpy(ranges + to, news->ranges.items, added * sizeof *ranges);
    space->ranges.count = to + added + kept;
    return true;
}
