/*
 * What a front end (DWARF, BTF, a USDT note) knows at one site: its variables, their types, and
 * where they are. Lowering makes the rest of a plan from that.
 */
#pragma once

#include "probe/ctype.h"
#include "probe/plan.h"

enum piece_kind {
    PIECE_MISSING, /* for `reason` */
    PIECE_MEMORY,  /* `operations` push its address */
    PIECE_VALUE,   /* they push it, 64 bits at most; bits above its size may hold anything */
    PIECE_POINTER, /* a pointer that exists only as its target: `target_offset` into `target` */
};

/* The one reason that makes it a mistake to ask for a variable. It is compared by address. */
extern const char reason_optimised_out[];

struct piece {
    enum piece_kind kind;
    uint64_t bit_size; /* 0 in an only piece: all of the variable */
    struct operations operations;
    const char *reason;
    const struct variable *target;
    int64_t target_offset;
};

/* Its pieces follow one another from its first byte. What they do not cover is optimised out. */
struct variable {
    const char *name;
    struct ctype *type;
    const struct piece *pieces;
    size_t piece_count;
    bool at_entry;    /* in a return probe: the pieces hold at the entry, as an argument's do */
    const char *hint; /* the next step if it turns out to be missing, or NULL */
    bool is_global;   /* so that a member of *this hides it */
};

enum variable_class {
    VARIABLES_ARGUMENTS,
    VARIABLES_LOCALS,
    VARIABLES_GLOBALS, /* asked for only to suggest a name */
};

typedef ARRAY(const char *) name_list;

/*
 * A front end embeds this. Whatever it hands out need last only until probe_plan_add_site returns.
 * Lowering itself serves registers and $duration.
 */
struct scope {
    /*
     * Leaves *found NULL if there is none. Is also asked for "$retval" and "$arg1".., for which see
     * abi_raw_argument and abi_raw_result.
     */
    struct error *(*find)(struct scope *scope, const char *name, const struct variable **found);
    /* Appends names that `find` knows, in their order. */
    struct error *(*list)(struct scope *scope, enum variable_class class, name_list *names);
    /* "struct cart" or "pid_t", for a cast; NULL if unknown. May itself be NULL. */
    struct ctype *(*find_type)(struct scope *scope, const char *name);
    const char *hint;   /* the next step after an unknown variable or type, or NULL */
    bool has_registers; /* false for fentry, whose context holds none */
    bool is_untyped;    /* nothing is known of its variables, so $args and $locals are mistakes */
};

/*
 * Lowers the spec's expressions in the scope, and adds a copy of the site, with its fetches, to the
 * event of this name ("probe:checkout") and these fields. `plan->machine` must be set.
 */
struct error *probe_plan_add_site(struct probe_plan *plan, const char *event_name,
                                  const struct site *site, struct scope *scope);

/* After the last site. Fails if an expression is known at none of them; else writes the notes. */
struct error *probe_plan_finish(struct probe_plan *plan);

/* A variable that cannot be read. NULL when there is no memory. */
struct variable *variable_missing(struct arena *arena, const char *name, struct ctype *type,
                                  const char *reason);

/* A variable of one piece, with a copy of the operations. NULL when there is no memory. */
struct variable *variable_create(struct arena *arena, const char *name, struct ctype *type,
                                 enum piece_kind kind, struct operations operations);
