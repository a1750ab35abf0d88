/*
 * Weighted stacks, merged by the names of their frames under their thread's name.
 *
 * They make a call tree, but no tree is built: with deep and varied stacks it would have a node for
 * nearly every frame. The stacks are sorted from their roots instead, so that those under any node
 * lie side by side, and a walk finds the nodes as it goes.
 */
#pragma once

#include "model/event.h"
#include "replay/stacks.h"

enum symbol_kind {
    SYMBOL_THREAD,
    SYMBOL_USER,
    SYMBOL_KERNEL,
    SYMBOL_MISSING, /* stands for the frames that an incomplete stack lacks */
};

struct profile_symbol {
    const char *name;   /* safe for a terminal */
    const char *module; /* the same; NULL unless the profile keeps modules apart */
    enum symbol_kind kind;
    uint32_t rank;       /* its place, from 0, among the finished profile's symbols */
    bool is_approximate; /* some of its frames are doubtful: see frame_is_doubtful */
};

/* A profile may hold a second set of weights, to compare with. */
enum profile_side {
    SIDE_MAIN,
    SIDE_BASELINE,
    SIDE_COUNT,
};

/* Zero is an empty profile. */
struct stack_profile {
    bool keeps_modules; /* functions of one name in different modules stay apart */
    uint64_t weights[SIDE_COUNT];
    uint64_t incomplete[SIDE_COUNT]; /* the weight of stacks that do not reach their root */

    struct stack_table stacks;
    ARRAY(struct profile_path *) paths;
    ARRAY(struct profile_symbol *) symbols;
    const struct profile_symbol **frame_symbols, *missing;
    struct map paths_by_key, symbols_by_key;
    enum profile_side latest_side;
    struct arena arena;
    struct buffer scratch;
};

/* All events of a side come from one input. False without memory. */
bool profile_add(struct stack_profile *profile, enum profile_side side, const struct event *event,
                 uint64_t weight);

/* Once, after the last stack. False without memory. */
bool profile_finish(struct stack_profile *profile);

void profile_deinit(struct stack_profile *profile);

struct profile_node {
    const struct profile_symbol *symbol; /* NULL at the root */
    uint64_t self[SIDE_COUNT], total[SIDE_COUNT];
    uint64_t before[SIDE_COUNT]; /* the weight of all that lies to its left */
    uint32_t depth;
    size_t next, end; /* the paths that its children have yet to take */
};

/* Starts as {profile}. */
struct profile_walk {
    const struct stack_profile *profile;
    ARRAY(struct profile_node) trail; /* from the root to the node in hand */
    bool has_begun, failed;
};

/*
 * The root, and then each node before its children, which come in the order of their names. With
 * `skips_children` it leaves out those of the node in hand. NULL after the last.
 */
const struct profile_node *profile_next(struct profile_walk *walk, bool skips_children);
void profile_walk_deinit(struct profile_walk *walk);

struct function_weight {
    const struct profile_symbol *symbol;
    uint64_t self, total; /* a recursive function counts once a stack */
    bool is_branch;       /* somewhere it has only a part of its caller's weight */
    size_t counted_until;
};

/* Of the main side, heaviest by `self` first. The caller frees it. NULL without memory. */
struct function_weight *profile_functions(const struct stack_profile *profile, size_t *count);
