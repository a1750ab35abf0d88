#include "record/protocols/statements.h"

#include <stdlib.h>

#define STATEMENT_MEMORY (sizeof(struct prepared_statement) + REQUEST_NAME_SIZE)

/* A place that was never used, or whose statement was closed, has a `last_used` of 0. */
static struct prepared_statement *find(struct prepared_statements *statements, uint64_t key)
{
    for (size_t i = 0; i < statements->known.count; i++)
        if (statements->known.items[i].key == key && statements->known.items[i].last_used)
            return &statements->known.items[i];
    return NULL;
}

static struct prepared_statement *find_room(struct prepared_statements *statements,
                                            struct request_listener *listener)
{
    size_t count = statements->known.count, stalest = 0;
    for (size_t i = 1; i < count; i++)
        if (statements->known.items[i].last_used < statements->known.items[stalest].last_used)
            stalest = i;
    /* Statements leave half of the memory to open requests, which cannot do without. */
    bool grows = (!count || statements->known.items[stalest].last_used) &&
                 count < PREPARED_STATEMENT_LIMIT &&
                 listener->memory < LISTENER_MEMORY_LIMIT / 2 >> listener->thrift;
    char *name = grows ? malloc(REQUEST_NAME_SIZE) : NULL;
    if (!name || !ARRAY_PUSH(&statements->known, (struct prepared_statement){.name = name})) {
        free(name);
        return count ? &statements->known.items[stalest] : NULL;
    }
    listener->memory += STATEMENT_MEMORY;
    return &statements->known.items[count];
}

void statements_remember(struct prepared_statements *statements, struct request_listener *listener,
                         uint64_t key, const char *name)
{
    struct prepared_statement *statement = find(statements, key) ?: find_room(statements, listener);
    if (!statement)
        return;
    statement->key = key;
    statement->last_used = ++statements->uses;
    memcpy(statement->name, name, strlen(name) + 1);
}

bool statements_recall(struct prepared_statements *statements, uint64_t key,
                       char name[REQUEST_NAME_SIZE])
{
    struct prepared_statement *statement = find(statements, key);
    if (!statement)
        return false;
    statement->last_used = ++statements->uses;
    memcpy(name, statement->name, strlen(statement->name) + 1);
    return true;
}

void statements_forget(struct prepared_statements *statements, uint64_t key)
{
    struct prepared_statement *statement = find(statements, key);
    if (statement)
        statement->last_used = 0;
}

void statements_deinit(struct prepared_statements *statements, struct request_listener *listener)
{
    for (size_t i = 0; i < statements->known.count; i++)
        free(statements->known.items[i].name);
    listener->memory -= statements->known.count * STATEMENT_MEMORY;
    free(statements->known.items);
}
