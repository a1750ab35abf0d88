/* The names of a connection's prepared statements, so that their executions can bear them. */
#pragma once

#include "base/buffer.h"
#include "record/protocols/open_requests.h"

/* Past this many, the statement that has gone unused for longest is forgotten. */
#define PREPARED_STATEMENT_LIMIT 1024

struct prepared_statement {
    uint64_t key;
    uint64_t last_used;
    char *name; /* REQUEST_NAME_SIZE bytes */
};

/* Zero is empty. */
struct prepared_statements {
    ARRAY(struct prepared_statement) known;
    uint64_t uses;
};

void statements_remember(struct prepared_statements *statements, struct request_listener *listener,
                         uint64_t key, const char *name);
/* Copies the statement's name, if it is known. */
bool statements_recall(struct prepared_statements *statements, uint64_t key,
                       char name[REQUEST_NAME_SIZE]);
void statements_forget(struct prepared_statements *statements, uint64_t key);
void statements_deinit(struct prepared_statements *statements, struct request_listener *listener);
