#include "store/stacks_decode.h"

/* The frames at one address: those inlined there, and then the function itself. */
struct location {
    struct frame *frames;
    size_t depth;
};

struct tables {
    size_t name_count;
    const char **names; /* NULL, and then the names */
    size_t module_count;
    const struct module **modules;
};

static bool unpack_tables(struct unpacker *unpacker, struct cursor *in, struct catalog *catalog,
                          struct tables *tables)
{
    tables->name_count = take_at_most(in, in->left);
    tables->names = unpacker_allocate(unpacker, in, tables->name_count + 1, sizeof(char *));
    for (size_t i = 0; i <= tables->name_count && !in->failed; i++)
        tables->names[i] = i ? unpack_text(unpacker, in) : NULL;
    tables->module_count = take_at_most(in, in->left);
    tables->modules = unpacker_allocate(unpacker, in, tables->module_count, sizeof(void *));
    for (size_t i = 0; i < tables->module_count && !in->failed; i++)
        tables->modules[i] = catalog_take_module(catalog, in);
    return !in->failed;
}

static struct frame *unpack_frames(struct unpacker *unpacker, struct cursor *in,
                                   const struct tables *tables, size_t count)
{
    const uint64_t *functions = unpack_bounded(unpacker, in, count, tables->name_count);
    const uint64_t *files = unpack_bounded(unpacker, in, count, tables->name_count);
    const uint64_t *lines = unpack_bounded(unpacker, in, count, UINT32_MAX);
    const uint64_t *flags = unpack_bounded(unpacker, in, count, UINT32_MAX);
    struct frame *frames = unpacker_allocate(unpacker, in, count, sizeof *frames);
    for (size_t i = 0; frames && i < count; i++)
        frames[i] = (struct frame){
            .function = tables->names[functions[i]],
            .file = tables->names[files[i]],
            .line = (uint32_t)lines[i],
            .flags = (uint32_t)flags[i],
        };
    return frames;
}

static struct location *unpack_locations(struct unpacker *unpacker, struct cursor *in,
                                         const struct tables *tables, size_t count)
{
    const uint64_t *modules = unpack_bounded(unpacker, in, count, UINT64_MAX);
    const uint64_t *addresses = unpack_bounded(unpacker, in, count, UINT64_MAX);
    const uint64_t *depths = unpack_bounded(unpacker, in, count, INLINE_DEPTH_MAX);
    struct location *locations = unpacker_allocate(unpacker, in, count, sizeof *locations);
    if (!locations)
        return NULL;
    size_t frame_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!depths[i] || modules[i] >= tables->module_count)
            return NULL;
        frame_count += depths[i];
    }
    struct frame *frames = unpack_frames(unpacker, in, tables, frame_count);
    if (!frames)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        locations[i] = (struct location){frames, depths[i]};
        for (size_t inlined = 0; inlined < depths[i]; inlined++, frames++) {
            frames->module = tables->modules[modules[i]];
            frames->address = addresses[i];
        }
    }
    return locations;
}

static const char *keep_text(struct unpacker *unpacker, struct cursor *status, const char *text)
{
    size_t size = text ? strlen(text) + 1 : 0;
    char *copy = text ? unpacker_allocate(unpacker, status, size, 1) : NULL;
    return copy ? memcpy(copy, text, size) : NULL;
}

/* What was stored stays unless the namer knows more. */
static void improve_names(struct unpacker *unpacker, struct location *location,
                          struct frame_namer namer)
{
    const struct frame *stored = location->frames;
    if (location->depth > 1 || (stored->flags & FRAME_INLINED) ||
        (stored->function && (stored->line || frame_language(stored))))
        return;
    struct frame bare = {stored->module, stored->address, .flags = stored->flags};
    struct frame named[INLINE_DEPTH_MAX];
    size_t depth = namer.name(namer.context, &bare, named);
    if (!named[depth - 1].function || (stored->function && !named[0].line))
        return;
    struct cursor status = {0};
    struct frame *frames = unpacker_allocate(unpacker, &status, depth, sizeof *frames);
    for (size_t i = 0; frames && i < depth; i++) {
        frames[i] = named[i];
        frames[i].function = keep_text(unpacker, &status, named[i].function);
        frames[i].file = keep_text(unpacker, &status, named[i].file);
    }
    if (!status.failed)
        *location = (struct location){frames, depth};
}

/* Checks that every node leads to a root, and makes room for the longest way there. */
static bool unpack_nodes(struct stack_tree *tree, struct unpacker *unpacker, struct cursor *in,
                         size_t count, size_t location_count)
{
    tree->distances = unpack_bounded(unpacker, in, count, UINT64_MAX);
    tree->node_locations = unpack_bounded(unpacker, in, count, UINT64_MAX);
    if (in->failed)
        return false;
    uint64_t *depths = unpacker->numbers;
    size_t deepest = 0;
    for (size_t i = 0; i < count; i++) {
        if (tree->distances[i] > i || tree->node_locations[i] >= location_count)
            return false;
        depths[i] = tree->locations[tree->node_locations[i]].depth +
                    (tree->distances[i] ? depths[i - tree->distances[i]] : 0);
        deepest = MAX(deepest, depths[i]);
    }
    if (deepest > STACK_FRAMES_MAX)
        return false;
    tree->room = unpacker_allocate(unpacker, in, deepest, sizeof *tree->room);
    return tree->room;
}

bool stack_tree_unpack(struct stack_tree *tree, struct unpacker *unpacker, struct cursor section,
                       struct catalog *catalog, struct frame_namer namer)
{
    struct cursor *in = &section;
    struct tables tables;
    if (!unpack_tables(unpacker, in, catalog, &tables))
        return false;
    size_t location_count = take_number(in);
    tree->locations = unpack_locations(unpacker, in, &tables, location_count);
    if (!tree->locations)
        return false;
    for (size_t i = 0; namer.name && i < location_count; i++)
        improve_names(unpacker, &tree->locations[i], namer);
    size_t node_count = take_number(in);
    if (!unpack_nodes(tree, unpacker, in, node_count, location_count))
        return false;
    size_t count = take_number(in);
    tree->leaves = unpack_bounded(unpacker, in, count, node_count);
    tree->ends = unpack_bounded(unpacker, in, count, UINT32_MAX);
    tree->stack_count = in->failed ? 0 : count;
    return !in->failed;
}

const struct stack *stack_tree_get(struct stack_tree *tree, size_t number)
{
    uint64_t serial = tree->serial_base + number;
    if (tree->current.serial == serial)
        return &tree->current;
    uint32_t count = 0;
    for (size_t node = tree->leaves[number - 1]; node;) {
        const struct location *location = &tree->locations[tree->node_locations[node - 1]];
        for (size_t i = 0; i < location->depth; i++)
            tree->room[count++] = location->frames[i];
        node = tree->distances[node - 1] ? node - tree->distances[node - 1] : 0;
    }
    if (tree->folding != FOLD_NONE)
        count = frames_fold(tree->room, count, tree->folding);
    tree->current = (struct stack){tree->room, count, (uint32_t)tree->ends[number - 1], serial};
    return &tree->current;
}
