/* A call tree: weighted stacks, merged by the names of their frames under their thread's name. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/map.h"
#include "model/own_types.h"

enum symbol_kind {
    SYMBOL_THREAD,
    SYMBOL_USER,
    SYMBOL_KERNEL,
    SYMBOL_MISSING, /* stands for the frames that an incomplete stack lacks */
};

struct symbol {
    const char *name;   /* safe for a terminal */
    const char *module; /* the same; NULL unless the profile keeps modules apart */
    enum symbol_kind kind;
    uint32_t index; /* counts from 0 */
};

/* A profile may hold a second set of weights, to compare with. */
enum profile_side {
    SIDE_MAIN,
    SIDE_BASELINE,
    SIDE_COUNT,
};

struct profile_node {
    const struct symbol *symbol; /* NULL at the root */
    struct profile_node *parent, *first_child, *next_sibling;
    uint64_t self[SIDE_COUNT], total[SIDE_COUNT];
    uint32_t index, depth;
};

/* Zero is an empty profile. It must not move once it has a stack. */
struct profile {
    bool keeps_modules; /* functions of one name in different modules stay apart */
    struct profile_node root;
    uint64_t weights[SIDE_COUNT];
    uint64_t incomplete[SIDE_COUNT];    /* the weight of stacks that do not reach their root */
    ARRAY(struct profile_node *) nodes; /* all but the root; parents before their children */
    struct map symbols, children, known_stacks;
    enum profile_side latest_side;
    struct arena arena;
    struct buffer scratch;
};

/* All events of a side come from one input. False without memory. */
bool profile_add(struct profile *profile, enum profile_side side, const struct event *event,
                 uint64_t weight);

/* Once, after the last stack: works out the totals, and links children in the order of names. */
void profile_finish(struct profile *profile);

void profile_deinit(struct profile *profile);

/* Each node comes before its children. Starts at the root, and returns NULL after the last. */
const struct profile_node *profile_next(const struct profile_node *node);

struct function_weight {
    const struct symbol *symbol;
    uint64_t self, total; /* a recursive function counts once a stack */
    bool is_branch;       /* somewhere it has only a part of its caller's weight */
};

/* Of the main side, heaviest by `self` first. The caller frees it. NULL without memory. */
struct function_weight *profile_functions(const struct profile *profile, size_t *count);
