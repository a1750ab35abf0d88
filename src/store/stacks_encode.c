#include "store/stacks_encode.h"

#include "base/map.h"
#include "store/schema.h"

enum {
    /* So that a stack fits the format however many of its frames turn out to be inlined. */
    STACK_LOCATIONS_MAX = STACK_FRAMES_MAX / INLINE_DEPTH_MAX,
    /* Past these, frames are left unnamed, so that the chunk keeps within the format's limits. */
    NAMES_SIZE_MAX = 6 << 20,
    NAMED_FRAMES_MAX = 1 << 17,
};

/* `function` and `file` are numbers of names, or 0. */
struct stored_frame {
    uint32_t function;
    uint32_t file;
    uint32_t line;
    uint32_t flags;
};

struct location_key {
    const struct module *module;
    uint64_t address;
    struct stored_frame frame;
};

struct node_key {
    uint32_t caller; /* or 0 */
    uint32_t location;
};

struct path_step {
    struct location_key location;
    uint32_t node;
};

struct stack_key {
    uint32_t leaf; /* or 0 */
    uint32_t end;
};

static uint32_t add_name(struct chunk_stacks *table, const char *name)
{
    if (!name)
        return 0;
    size_t size = strlen(name);
    return table->names.keys.size + size <= NAMES_SIZE_MAX ? intern(&table->names, name, size) : 0;
}

static struct stored_frame store_frame(struct chunk_stacks *table, const struct frame *frame)
{
    uint32_t function = add_name(table, frame->function);
    return (struct stored_frame){function, add_name(table, frame->file), frame->line, frame->flags};
}

uint32_t chunk_stacks_add(struct chunk_stacks *table, const struct stack *stack)
{
    size_t count = MIN(stack->count, (uint32_t)STACK_LOCATIONS_MAX);
    struct stack_key key = {.end = count < stack->count ? STACK_TOO_DEEP : stack->end};
    if (!ARRAY_RESERVE(&table->previous, count))
        return 0;
    for (size_t depth = 0; depth < count; depth++) {
        const struct frame *frame = &stack->frames[count - 1 - depth];
        struct location_key location = {frame->module, frame->address, store_frame(table, frame)};
        struct path_step *step = &table->previous.items[depth];
        if (depth >= table->previous.count ||
            memcmp(&step->location, &location, sizeof location) != 0) {
            struct node_key node = {key.leaf,
                                    intern(&table->locations, &location, sizeof location)};
            *step = (struct path_step){location, intern(&table->nodes, &node, sizeof node)};
            table->previous.count = depth + 1;
        }
        key.leaf = step->node;
    }
    if (table->locations.failed || table->nodes.failed)
        return 0;
    return intern(&table->stacks, &key, sizeof key);
}

size_t chunk_stacks_footprint(const struct chunk_stacks *table)
{
    return interner_footprint(&table->names) + interner_footprint(&table->locations) +
           interner_footprint(&table->nodes) + interner_footprint(&table->stacks) +
           table->previous.capacity * sizeof *table->previous.items;
}

void chunk_stacks_deinit(struct chunk_stacks *table)
{
    interner_deinit(&table->names);
    interner_deinit(&table->locations);
    interner_deinit(&table->nodes);
    interner_deinit(&table->stacks);
    free(table->previous.items);
    *table = (struct chunk_stacks){0};
}

/* What naming the locations yields. */
struct naming {
    ARRAY(struct stored_frame) frames;
    ARRAY(uint64_t) depths; /* how many frames each location has */
    struct map shared;      /* the numbers of the locations that have FRAME_SHARED */
};

static void naming_deinit(struct naming *naming)
{
    free(naming->frames.items);
    free(naming->depths.items);
    map_deinit(&naming->shared);
}

static bool name_location(struct chunk_stacks *table, const struct location_key *location,
                          struct frame_namer namer, struct naming *naming)
{
    if (!namer.name || location->frame.function || naming->frames.count >= NAMED_FRAMES_MAX)
        return ARRAY_PUSH(&naming->frames, location->frame) && ARRAY_PUSH(&naming->depths, 1);
    struct frame bare = {location->module, location->address, .flags = location->frame.flags};
    struct frame named[INLINE_DEPTH_MAX];
    size_t depth = namer.name(namer.context, &bare, named);
    if (named->flags & FRAME_SHARED && !map_put(&naming->shared, naming->depths.count + 1, naming))
        return false;
    for (size_t i = 0; i < depth; i++)
        if (!ARRAY_PUSH(&naming->frames, store_frame(table, &named[i])))
            return false;
    return ARRAY_PUSH(&naming->depths, depth);
}

static struct frame bare_frame(const struct chunk_stacks *table, uint32_t number)
{
    const struct location_key *location =
        (const struct location_key *)table->locations.keys.data + number - 1;
    return (struct frame){location->module, location->address, .flags = location->frame.flags};
}

/* Moves each node in folded code whose caller tells the function to a location with that name. */
static bool choose_by_callers(struct chunk_stacks *table, struct frame_namer namer,
                              const struct naming *naming)
{
    struct node_key *nodes = (void *)table->nodes.keys.data;
    for (size_t i = 0; naming->shared.count && namer.choose && i < interner_count(&table->nodes);
         i++) {
        if (!nodes[i].caller || !map_get(&naming->shared, nodes[i].location))
            continue;
        struct frame frame = bare_frame(table, nodes[i].location);
        struct frame caller = bare_frame(table, nodes[nodes[i].caller - 1].location);
        frame.function = namer.choose(namer.context, &frame, &caller);
        struct location_key location = {frame.module, frame.address, store_frame(table, &frame)};
        if (location.frame.function)
            nodes[i].location = intern(&table->locations, &location, sizeof location);
    }
    return !table->locations.failed;
}

static bool name_new_locations(struct chunk_stacks *table, struct frame_namer namer,
                               struct naming *naming)
{
    const struct location_key *locations = (const void *)table->locations.keys.data;
    while (naming->depths.count < interner_count(&table->locations))
        if (!name_location(table, &locations[naming->depths.count], namer, naming))
            return false;
    return true;
}

/* The table of modules, the count of locations, and the column of their modules. */
static void pack_modules(struct packer *packer, const struct location_key *locations, size_t count)
{
    uint64_t *column = packer_numbers(packer, count);
    CLEANUP(interner_deinit) struct interner modules = {0};
    AUTO_BUFFER struct buffer description = {0};
    for (size_t i = 0; column && i < count; i++) {
        if (i && locations[i].module == locations[i - 1].module) {
            column[i] = column[i - 1];
            continue;
        }
        description.size = 0;
        put_module(&description, locations[i].module);
        column[i] = intern(&modules, description.data, description.size) - 1;
    }
    packer->raw.failed |= description.failed;
    pack_strings(packer, &modules);
    packer_break(packer);
    put_number(&packer->raw, count);
    pack_column(packer, column, count);
}

static void pack_locations(struct chunk_stacks *table, struct frame_namer namer,
                           struct packer *packer)
{
    CLEANUP(naming_deinit) struct naming naming = {0};
    if (!name_new_locations(table, namer, &naming) || !choose_by_callers(table, namer, &naming) ||
        !name_new_locations(table, namer, &naming)) {
        packer->raw.failed = true;
        return;
    }
    const struct location_key *locations = (const void *)table->locations.keys.data;
    size_t count = interner_count(&table->locations);
    pack_strings(packer, &table->names);
    pack_modules(packer, locations, count);
    PACK_COLUMN(packer, count, i, locations[i].address);
    pack_column(packer, naming.depths.items, count);
    const struct stored_frame *frames = naming.frames.items;
    PACK_COLUMN(packer, naming.frames.count, i, frames[i].function);
    PACK_COLUMN(packer, naming.frames.count, i, frames[i].file);
    PACK_COLUMN(packer, naming.frames.count, i, frames[i].line);
    PACK_COLUMN(packer, naming.frames.count, i, frames[i].flags);
}

void chunk_stacks_pack(struct chunk_stacks *table, struct frame_namer namer, struct packer *packer,
                       struct buffer *payload)
{
    if (!interner_count(&table->stacks))
        return;
    pack_locations(table, namer, packer);

    const struct node_key *nodes = (const void *)table->nodes.keys.data;
    size_t node_count = interner_count(&table->nodes);
    put_number(&packer->raw, node_count);
    PACK_COLUMN(packer, node_count, i, nodes[i].caller ? i + 1 - nodes[i].caller : 0);
    PACK_COLUMN(packer, node_count, i, nodes[i].location - 1);

    const struct stack_key *stacks = (const void *)table->stacks.keys.data;
    size_t stack_count = interner_count(&table->stacks);
    put_number(&packer->raw, stack_count);
    PACK_COLUMN(packer, stack_count, i, stacks[i].leaf);
    PACK_COLUMN(packer, stack_count, i, stacks[i].end);
    packer_finish(packer, SECTION_STACKS, payload);
}
