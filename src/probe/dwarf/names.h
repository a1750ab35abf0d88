/* The names of functions, variables and types, and the patterns that select them. */
#pragma once

#include "binary/demangle.h"
#include "probe/dwarf/program.h"

/* With its namespaces and classes, and without parameters. "" if it has none. */
const char *qualified_name(struct probed_program *program, Dwarf_Die *die);

struct name_pattern {
    const char *text;
    const char *name;       /* without parameters */
    const char *parameters; /* "(int,char*)" with no spaces, or NULL */
    bool is_glob;
};

void pattern_init(struct name_pattern *pattern, struct probed_program *program, const char *text);

/* Leading namespaces and template arguments may be left out. `symbol` may be NULL. */
bool pattern_matches(const struct name_pattern *pattern, const char *name, const char *symbol);

/* A quick test of an entry's DW_AT_name, which spares working out most qualified names. */
bool pattern_may_match(const struct name_pattern *pattern, const char *bare_name);
