#include "analysis/sql/stack_ids.h"

#include <xxhash.h>

#include "analysis/sql/tables.h"

/* Of all that the table `frames` shows. */
static int64_t hash_stack(const struct stack_ids *ids, const struct named_stack *stack,
                          uint32_t host_index)
{
    uint64_t hash = XXH3_64bits_withSeed(&host_index, sizeof host_index, ids->salt);
    for (uint32_t depth = 0; depth < stack->kept->count; depth++) {
        struct value row[FRAME_COLUMN_COUNT];
        frame_row(&ids->table, stack, depth, row);
        for (int column = FRAME_FUNCTION; column < FRAME_COLUMN_COUNT; column++) {
            const struct value *cell = &row[column];
            hash = cell->length ? XXH3_64bits_withSeed(cell->data, cell->length, hash)
                                : XXH3_64bits_withSeed(&cell->u, sizeof cell->u, hash);
        }
    }
    return (int64_t)(hash >> 1 ?: 1);
}

const struct named_stack *stack_ids_add(struct stack_ids *ids, uint64_t pass,
                                        const struct event *event, const char *host)
{
    struct stack_table *table = &ids->table;
    if (UNLIKELY(pass != ids->pass))
        stack_table_forget_input(table);
    ids->pass = pass;
    table->detail = FRAMES_BY_LINE;
    uint32_t number = stack_table_add(table, event->stack);
    uint32_t host_index = event->host ? event->host->index : 0;
    uint64_t key = (uint64_t)host_index << 32 | number;
    struct named_stack *stack = map_get(&ids->by_number, key);
    if (LIKELY(stack) || !number)
        return stack;
    struct named_stack added = {0, stack_table_get(table, number),
                                stack_table_keep_text(table, host, strlen(host))};
    if (!added.host)
        return NULL;
    added.id = hash_stack(ids, &added, host_index);
    if (!(stack = map_get(&ids->by_id, (uint64_t)added.id)) &&
        !((stack = arena_copy(&table->arena, &added, sizeof added)) &&
          map_put(&ids->by_id, (uint64_t)added.id, stack) && ARRAY_PUSH(&ids->all, stack)))
        return NULL;
    return map_put(&ids->by_number, key, stack) ? stack : NULL;
}

void stack_ids_deinit(struct stack_ids *ids)
{
    stack_table_deinit(&ids->table);
    free(ids->all.items);
    map_deinit(&ids->by_number);
    map_deinit(&ids->by_id);
    *ids = (struct stack_ids){ids->salt + 1};
}
