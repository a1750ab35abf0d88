/* The types and modules of a trace that is being read. Equal ones get one lasting address. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "model/event.h"
#include "store/bytes.h"
#include "store/interner.h"

struct known_type {
    struct event_type type;
    bool has_receiver; /* it has been chosen */
    struct receiver receiver;
};

struct catalog_shelf {
    struct interner descriptions;
    ARRAY(void *) items; /* NULL for one that was malformed */
};

/* Zero is an empty catalog. Its size is bounded. */
struct catalog {
    struct arena arena;
    struct catalog_shelf types;
    struct catalog_shelf modules;
};

/* Each takes one description from the cursor, and fails that and returns NULL if it cannot. */
struct known_type *catalog_take_type(struct catalog *catalog, struct cursor *in);
const struct module *catalog_take_module(struct catalog *catalog, struct cursor *in);

void catalog_deinit(struct catalog *catalog);
