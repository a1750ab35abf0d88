#include "probe/dwarf/names.h"

#include <fnmatch.h>

#include "binary/demangle.h"
#include "probe/dwarf/die.h"

enum {
    SCOPES_MAX = 32
};

static const char *name_by_parents(struct probed_program *program, Dwarf_Die die, const char *name)
{
    Dwarf_Die parent;
    for (int depth = 0; depth < SCOPES_MAX && die_parent(&die, &parent); depth++) {
        int tag = dwarf_tag(&parent);
        const char *scope = dwarf_diename(&parent);
        if (scope && (tag == DW_TAG_namespace || tag == DW_TAG_subprogram || tag_has_members(tag)))
            name = program_format(program, "%s::%s", scope, name);
        die = die_declaration(&parent);
    }
    return name;
}

const char *qualified_name(struct probed_program *program, Dwarf_Die *die)
{
    const char *name = dwarf_diename(die), *linkage = die_linkage_name(die);
    if (name && die_is_c(die))
        return name;
    Dwarf_Die declaration = die_declaration(die);
    const char *known = map_get(&program->names, (uintptr_t)declaration.addr);
    if (known)
        return known;
    if (linkage && (!name || !strncmp(linkage, "_Z", 2) || !strncmp(linkage, "_R", 2)))
        name = demangle(linkage, &program->arena);
    else
        name = name ? name_by_parents(program, declaration, name) : "";
    return program_remember(program, &program->names, &declaration, (void *)name) ? name : "";
}

static void remove_spaces(char *text)
{
    char *to = text;
    for (; *text; text++)
        if (*text != ' ')
            *to++ = *text;
    *to = 0;
}

/* The bracket that opens a final list of parameters, or NULL. */
static const char *find_parameters(const char *text)
{
    const char *next = strrchr(text, ')');
    if (!next || (next[1] && strcmp(next + 1, "const") != 0))
        return NULL;
    for (int depth = 0; next > text; next--) {
        depth += (*next == ')') - (*next == '(');
        if (!depth)
            break;
    }
    size_t length = strlen("operator");
    bool names_operator =
        (size_t)(next - text) >= length && !strncmp(next - length, "operator", length);
    return next > text && !names_operator ? next : NULL;
}

void pattern_init(struct name_pattern *pattern, struct probed_program *program, const char *text)
{
    *pattern = (struct name_pattern){text, text};
    const char *bracket = find_parameters(text);
    char *parameters = bracket ? program_allocate(program, strlen(bracket) + 1) : NULL;
    if (parameters) {
        memcpy(parameters, bracket, strlen(bracket) + 1);
        remove_spaces(parameters);
        pattern->parameters = parameters;
        pattern->name = program_format(program, "%.*s", (int)(bracket - text), text);
    }
    const char *special = strpbrk(pattern->name, "*?["), *word = strstr(pattern->name, "operator");
    pattern->is_glob = special && (!word || special < word);
}

/*
 * Drops template arguments and ABI tags. An operator's own brackets end the work. Rust's
 * <Cart<u8> as Priced>::total::<u32> becomes Cart::total, or with `by_trait` Priced::total.
 */
static void simplify(const char *name, bool by_trait, char *plain, size_t size)
{
    size_t depth = 0, length = 0;
    bool in_impl = *name == '<';
    name += in_impl;
    for (bool is_operator = false; *name && length + 1 < size; name++) {
        if (in_impl && !depth && (*name == '>' || !strncmp(name, " as ", strlen(" as ")))) {
            in_impl = *name == ' ' && by_trait;
            depth = *name == ' ' && !by_trait;
            length = in_impl ? 0 : length;
            name += *name == ' ' ? strlen(" as") : 0;
            continue;
        }
        if (!strncmp(name, "::<", strlen("::<")) &&
            strncmp(name, "::<impl ", strlen("::<impl ")) != 0)
            name += strlen("::");
        if (depth && !strncmp(name, "->", strlen("->"))) {
            name++;
            continue;
        }
        is_operator |= !depth && !strncmp(name, "operator", strlen("operator"));
        if (!is_operator && (*name == '<' || !strncmp(name, "[abi:", strlen("[abi:"))))
            depth++;
        else if (depth && (*name == '>' || (*name == ']' && depth == 1)))
            depth--;
        else if (!depth)
            plain[length++] = *name;
    }
    plain[length] = 0;
}

static bool matches_some_end(const struct name_pattern *pattern, const char *name)
{
    size_t depth = 0;
    for (const char *next = name; *next; next++) {
        bool starts_part =
            next == name || (!depth && next - name >= 2 && !strncmp(next - 2, "::", 2));
        if (starts_part && (!strcmp(pattern->name, next) ||
                            (pattern->is_glob && !fnmatch(pattern->name, next, 0))))
            return true;
        if (*next == '<' || *next == '(')
            depth++;
        else if (depth && (*next == '>' || *next == ')'))
            depth--;
    }
    return false;
}

static bool has_parameters(const char *symbol, const char *parameters)
{
    char full[SYMBOL_LENGTH_MAX + 1];
    if (!symbol || !demangle_with_parameters(symbol, full))
        return false;
    remove_spaces(full);
    const char *bracket = find_parameters(full);
    return bracket && !strncmp(bracket, parameters, strlen(parameters));
}

bool pattern_matches(const struct name_pattern *pattern, const char *name, const char *symbol)
{
    if (symbol && !strcmp(pattern->text, symbol))
        return true;
    bool matches = matches_some_end(pattern, name);
    for (int by_trait = 0; !matches && by_trait <= (*name == '<') && strpbrk(name, "<[");
         by_trait++) {
        char plain[SYMBOL_LENGTH_MAX];
        simplify(name, by_trait, plain, sizeof plain);
        matches = matches_some_end(pattern, plain);
    }
    return matches && (!pattern->parameters || has_parameters(symbol, pattern->parameters));
}

bool pattern_may_match(const struct name_pattern *pattern, const char *bare_name)
{
    return pattern->is_glob || !bare_name || *pattern->name == '_' ||
           memmem(pattern->name, strlen(pattern->name), bare_name, strcspn(bare_name, "<"));
}
