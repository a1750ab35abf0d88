/*
 * A process may have tens of thousands of executable mappings, change them in any order, and fork.
 * None of that may cost in proportion to their number. So the sorted list is cut into small blocks,
 * of which a change moves only one; a table counts each object's ranges, which tells at once when
 * it comes and goes; and a child shares its parent's contents until either changes them.
 */
#include "record/sources/mappings/space.h"

#include "base/map.h"
#include "binary/hash.h"

enum {
    BLOCK_RANGES = 64,
    /* An object's entry is the number of its ranges times this, plus 1 while it is being noted. */
    ONE_RANGE = 2,
};

/* It is never empty. */
struct range_block {
    size_t count;
    struct code_range ranges[BLOCK_RANGES];
};

struct space_contents {
    size_t sharers;
    size_t range_count;
    ARRAY(struct range_block *) blocks;
    struct map objects;
};

/* `block` is the number of blocks if it lies past the last range. */
struct range_position {
    size_t block, index;
};

void space_deinit(struct space *space)
{
    struct space_contents *contents = TAKE(space->contents);
    if (!contents || --contents->sharers)
        return;
    for (size_t i = 0; i < contents->blocks.count; i++)
        free(contents->blocks.items[i]);
    free(contents->blocks.items);
    map_deinit(&contents->objects);
    free(contents);
}

void space_share(struct space *space, const struct space *original)
{
    struct space_contents *contents = original->contents;
    if (contents)
        contents->sharers++;
    space_deinit(space);
    space->contents = contents;
}

size_t space_range_count(const struct space *space)
{
    return space->contents ? space->contents->range_count : 0;
}

/* Of the first range that ends after the address. */
static struct range_position seek(const struct space_contents *contents, uint64_t address)
{
    struct range_block *const *blocks = contents->blocks.items;
    size_t block = COUNT_WHILE(contents->blocks.count, i,
                               blocks[i]->ranges[blocks[i]->count - 1].end <= address);
    if (block == contents->blocks.count)
        return (struct range_position){block};
    return (struct range_position){
        block, COUNT_WHILE(blocks[block]->count, i, blocks[block]->ranges[i].end <= address)};
}

static struct code_range *range_at(const struct space_contents *contents, struct range_position at)
{
    return at.block < contents->blocks.count ? &contents->blocks.items[at.block]->ranges[at.index]
                                             : NULL;
}

static struct code_range *first_overlap(const struct space_contents *contents, uint64_t start,
                                        uint64_t end)
{
    struct code_range *range = contents ? range_at(contents, seek(contents, start)) : NULL;
    return range && range->start < end ? range : NULL;
}

const struct code_range *space_find(const struct space *space, uint64_t address)
{
    return first_overlap(space->contents, address, address + 1);
}

const struct code_range *space_find_below(const struct space *space, uint64_t address)
{
    const struct space_contents *contents = space->contents;
    if (!contents)
        return NULL;
    struct range_position at = seek(contents, address);
    const struct code_range *range = range_at(contents, at);
    if (range && range->start < address)
        return range;
    if (!at.index && !at.block)
        return NULL;
    if (!at.index)
        at.index = contents->blocks.items[--at.block]->count;
    at.index--;
    return range_at(contents, at);
}

static uint64_t object_key(const struct code_range *range)
{
    return hash_bytes(&range->bias, sizeof range->bias, (uintptr_t)range->binary);
}

static uintptr_t get_entry(const struct space_contents *contents, const struct code_range *range)
{
    return range->binary ? (uintptr_t)map_get(&contents->objects, object_key(range)) : 0;
}

static bool set_entry(struct space_contents *contents, const struct code_range *range,
                      uintptr_t entry)
{
    if (!range->binary)
        return true;
    if (!entry)
        return map_remove(&contents->objects, object_key(range)), true;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds numbers
    return map_put(&contents->objects, object_key(range), (void *)entry);
}

void space_visit_objects(const struct space *space,
                         void (*visit)(void *context, const struct code_range *range),
                         void *context)
{
    const struct space_contents *contents = space->contents;
    CLEANUP(map_deinit) struct map seen = {0};
    for (size_t i = 0; contents && i < contents->blocks.count; i++) {
        struct range_block *block = contents->blocks.items[i];
        for (struct code_range *next = block->ranges; next < block->ranges + block->count; next++) {
            if (!next->binary || (seen.count && map_get(&seen, object_key(next))))
                continue;
            if (get_entry(contents, next) > ONE_RANGE)
                map_put(&seen, object_key(next), next);
            visit(context, next);
        }
    }
}

static struct range_block *add_block(struct space_contents *contents, size_t index)
{
    struct range_block *block =
        ARRAY_RESERVE(&contents->blocks, contents->blocks.count + 1) ? malloc(sizeof *block) : NULL;
    if (!block)
        return NULL;
    struct range_block **slot = contents->blocks.items + index;
    memmove(slot + 1, slot, (contents->blocks.count++ - index) * sizeof(void *));
    block->count = 0;
    return *slot = block;
}

/* It overlaps no other. */
static bool insert(struct space_contents *contents, struct code_range range)
{
    struct range_position at = seek(contents, range.start);
    if (!contents->blocks.count && !add_block(contents, 0))
        return false;
    if (at.block == contents->blocks.count)
        at.index = contents->blocks.items[--at.block]->count;
    struct range_block *block = contents->blocks.items[at.block];
    if (block->count == BLOCK_RANGES) {
        struct range_block *upper = add_block(contents, at.block + 1);
        if (!upper)
            return false;
        block->count = upper->count = BLOCK_RANGES / 2;
        memcpy(upper->ranges, block->ranges + block->count, upper->count * sizeof range);
        if (at.index > block->count) {
            at.index -= block->count;
            block = upper;
        }
    }
    struct code_range *slot = block->ranges + at.index;
    memmove(slot + 1, slot, (block->count++ - at.index) * sizeof range);
    *slot = range;
    contents->range_count++;
    return true;
}

static void erase(struct space_contents *contents, struct range_position at)
{
    struct range_block **slot = contents->blocks.items + at.block, *block = *slot;
    struct code_range *range = block->ranges + at.index;
    memmove(range, range + 1, (--block->count - at.index) * sizeof *range);
    contents->range_count--;
    if (block->count)
        return;
    free(block);
    memmove(slot, slot + 1, (--contents->blocks.count - at.block) * sizeof(void *));
}

static bool cut_out(struct space_contents *contents, uint64_t start, uint64_t end,
                    const struct space_observer *observer)
{
    for (struct code_range *range; (range = first_overlap(contents, start, end));) {
        struct code_range old = *range;
        if (old.start < start) {
            range->end = start;
            old.start = end;
            if (old.end > end)
                return insert(contents, old) &&
                       set_entry(contents, &old, get_entry(contents, &old) + ONE_RANGE);
        } else if (old.end > end) {
            range->start = end;
        } else {
            erase(contents, seek(contents, start));
            uintptr_t entry = get_entry(contents, &old) - ONE_RANGE;
            if (!set_entry(contents, &old, entry))
                return false;
            if (!entry && observer)
                observer->unloaded(observer->context, &old);
        }
    }
    return true;
}

/* Gives the space contents that no other shares. */
static bool make_private(struct space *space)
{
    if (space->contents && space->contents->sharers == 1)
        return true;
    CLEANUP(space_deinit) struct space other = {calloc(1, sizeof *other.contents)};
    struct space_contents *copy = other.contents, *original = space->contents;
    if (!copy)
        return false;
    copy->sharers = 1;
    for (size_t i = 0; original && i < original->blocks.count; i++) {
        const struct range_block *from = original->blocks.items[i];
        struct range_block *block = add_block(copy, i);
        if (!block)
            return false;
        *block = *from;
        copy->range_count += from->count;
    }
    if (original && original->objects.count) {
        size_t size = original->objects.capacity * sizeof(struct map_entry);
        void *entries = malloc(size);
        if (!entries)
            return false;
        copy->objects = original->objects;
        copy->objects.entries = memcpy(entries, original->objects.entries, size);
    }
    space->contents = copy;
    other.contents = original;
    return true;
}

bool space_replace(struct space *space, uint64_t start, uint64_t end, const code_range_list *news,
                   const struct space_observer *observer)
{
    if (news->count) {
        start = MIN(start, news->items[0].start);
        end = MAX(end, news->items[news->count - 1].end);
    } else if (start >= end || !first_overlap(space->contents, start, end)) {
        return true;
    }
    if (!make_private(space))
        return false;
    struct space_contents *contents = space->contents;
    /* The news are counted first, so that an object that stays is never without a range. */
    for (size_t i = 0; i < news->count; i++)
        if (!set_entry(contents, &news->items[i],
                       (get_entry(contents, &news->items[i]) ?: 1) + ONE_RANGE))
            return false;
    if (start < end && !cut_out(contents, start, end, observer))
        return false;
    for (size_t i = 0; i < news->count; i++) {
        const struct code_range *range = &news->items[i];
        uintptr_t entry = get_entry(contents, range);
        if (!insert(contents, *range) || (entry & 1 && !set_entry(contents, range, entry - 1)))
            return false;
        if (entry & 1 && observer)
            observer->loaded(observer->context, range);
    }
    return true;
}
