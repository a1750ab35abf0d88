#include "store/catalog.h"

#include "store/format.h"
#include "store/schema.h"

static void *parse_type(struct cursor *description, struct arena *arena)
{
    struct known_type *known = arena_allocate(arena, sizeof *known);
    return known && take_type(description, arena, &known->type) ? known : NULL;
}

static void *parse_module(struct cursor *description, struct arena *arena)
{
    struct module *module = arena_allocate(arena, sizeof *module);
    return module && take_module(description, arena, module) ? module : NULL;
}

static void *find_or_parse(struct catalog *catalog, struct catalog_shelf *shelf,
                           struct cursor description,
                           void *(*parse)(struct cursor *, struct arena *))
{
    if (description.failed || description.left > TYPE_SIZE_MAX ||
        catalog->arena.total + shelf->descriptions.keys.size > 2 * SCHEMA_MEMORY_MAX ||
        catalog->arena.total > SCHEMA_MEMORY_MAX ||
        !ARRAY_RESERVE(&shelf->items, shelf->items.count + 1))
        return NULL;
    uint32_t number = intern(&shelf->descriptions, description.next, description.left);
    if (number > shelf->items.count)
        shelf->items.items[shelf->items.count++] = parse(&description, &catalog->arena);
    return number ? shelf->items.items[number - 1] : NULL;
}

struct known_type *catalog_take_type(struct catalog *catalog, struct cursor *in)
{
    struct known_type *known = find_or_parse(catalog, &catalog->types, take_string(in), parse_type);
    if (!known)
        cursor_fail(in);
    return known;
}

const struct module *catalog_take_module(struct catalog *catalog, struct cursor *in)
{
    const struct module *module =
        find_or_parse(catalog, &catalog->modules, take_string(in), parse_module);
    if (!module)
        cursor_fail(in);
    return module;
}

static void shelf_deinit(struct catalog_shelf *shelf)
{
    interner_deinit(&shelf->descriptions);
    free(shelf->items.items);
}

void catalog_deinit(struct catalog *catalog)
{
    shelf_deinit(&catalog->types);
    shelf_deinit(&catalog->modules);
    arena_deinit(&catalog->arena);
}
