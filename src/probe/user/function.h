/* A function in a user's BPF object: where it is to be called, and how it takes its values. */
#pragma once

#include "base/error.h"
#include "probe/btf/btf_types.h"

enum {
    USER_PARAMETERS_MAX = 3, /* a BPF call has five registers, and two are taken */
    USER_VALUES_MAX = 32,    /* the bits of `missing` */
    USER_BYTES_MAX = 4096,   /* all that is copied for one call */
};

/* A parameter, or a member of the struct of values. */
struct user_parameter {
    const char *name;
    const struct ctype *type;
    uint32_t offset; /* in the struct */
};

struct user_function {
    const char *name;
    const char *routine; /* by which emitted code calls it; no two objects share one */
    const char *spec;
    bool is_perf_form;    /* its values are all numbers, and `missing` is 0 or 1 */
    bool needs_registers; /* its context must be a struct pt_regs */
    unsigned result_size;
    uint32_t struct_size; /* unless 0, the parameters are the members of a struct of this size */
    size_t parameter_count;
    struct user_parameter parameters[USER_VALUES_MAX];
};

/* Sets `spec` and `is_perf_form` from the name of its section. */
struct error *user_function_place(struct user_function *function, const char *section,
                                  struct arena *arena);

/* Then sets the rest from its prototype. `types->btf` is NULL for an object that has no types. */
struct error *user_function_read_signature(struct user_function *function, struct btf_types *types);

/* Whether it would take a string as its address in the target, and not as a copy. */
bool user_parameter_takes_address(const struct user_function *function,
                                  const struct user_parameter *parameter);
