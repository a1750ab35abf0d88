/* Kernel functions, with the arguments and the result that BTF gives them. */
#include <fnmatch.h>

#include "kernel/bpf/features.h"
#include "probe/abi.h"
#include "probe/btf/btf_types.h"
#include "probe/program/set.h"
#include "probe/suggest.h"

enum {
    ARGUMENTS_MAX = 16,
    /* Each is attached and detached on its own, in some tens of milliseconds. */
    FUNCTIONS_MAX = 256,
};

struct function_scope {
    struct scope scope;
    struct btf_types *types;
    bool is_return;
    size_t count;
    struct variable arguments[ARGUMENTS_MAX];
    struct variable result;
};

static struct error *find(struct scope *scope, const char *name, const struct variable **found)
{
    struct function_scope *function = CONTAINER_OF(scope, struct function_scope, scope);
    if (function->is_return && function->result.type->kind != CTYPE_VOID &&
        !strcmp(name, "$retval"))
        *found = &function->result;
    for (size_t i = 0; i < function->count; i++) {
        char numbered[16];
        snprintf(numbered, sizeof numbered, "$arg%d", (int)i + 1);
        if (!strcmp(name, function->arguments[i].name) || !strcmp(name, numbered))
            *found = &function->arguments[i];
    }
    return NULL;
}

static struct error *list(struct scope *scope, enum variable_class class, name_list *names)
{
    struct function_scope *function = CONTAINER_OF(scope, struct function_scope, scope);
    for (size_t i = 0; class == VARIABLES_ARGUMENTS && i < function->count; i++)
        if (!ARRAY_PUSH(names, function->arguments[i].name))
            return error_no_memory();
    return NULL;
}

static struct ctype *find_type(struct scope *scope, const char *name)
{
    return btf_types_find(CONTAINER_OF(scope, struct function_scope, scope)->types, name);
}

/* The context of fentry and fexit has a word for each 8 bytes of each argument, then the result. */
static bool place_in_context(struct arena *arena, struct variable *variable, struct ctype *type,
                             unsigned *word)
{
    size_t count = MAX((type->size + 7) / 8, 1);
    struct piece *pieces = arena_allocate(arena, count * sizeof *pieces);
    struct operation *operations = arena_allocate(arena, count * sizeof *operations);
    for (size_t i = 0; pieces && operations && i < count; i++) {
        operations[i] = (struct operation){OP_CONTEXT, .value = (*word)++};
        pieces[i] = (struct piece){PIECE_VALUE, count > 1 ? 64 : 0, {&operations[i], 1}};
    }
    *variable = (struct variable){.type = type, .pieces = pieces, .piece_count = count};
    return pieces && operations;
}

static struct error *place_arguments(struct function_scope *function, enum probe_hook hook,
                                     const struct signature *signature)
{
    struct arena *arena = &function->types->arena;
    if (hook == HOOK_KPROBE)
        return abi_place(arena, HOST, signature, function->arguments, &function->result);
    unsigned word = 0;
    for (size_t i = 0; i < signature->argument_count; i++)
        if (!place_in_context(arena, &function->arguments[i], signature->arguments[i], &word))
            return error_no_memory();
    return place_in_context(arena, &function->result, signature->result, &word) ? NULL
                                                                                : error_no_memory();
}

static struct error *add_function(struct probe *probe, struct btf_types *types, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(types->btf, id);
    const struct btf_type *prototype = btf__type_by_id(types->btf, type->type);
    const struct btf_param *parameters = btf_params(prototype);
    struct function_scope function = {
        {find, list, find_type, .has_registers = probe->hook == HOOK_KPROBE},
        types,
        probe->spec.is_return,
    };
    function.scope.hint = "BTF knows only a function's arguments and result; for locals and "
                          "globals, give a kernel with DWARF: --vmlinux FILE";
    struct ctype *argument_types[ARGUMENTS_MAX] = {0};
    /* A last parameter without a type stands for "...". */
    for (; function.count < MIN(btf_vlen(prototype), ARGUMENTS_MAX) &&
           parameters[function.count].type;
         function.count++)
        argument_types[function.count] = btf_types_get(types, parameters[function.count].type);
    struct signature signature = {btf_types_get(types, prototype->type), argument_types,
                                  function.count};
    TRY(place_arguments(&function, probe->hook, &signature));
    for (size_t i = 0; i < function.count; i++) {
        function.arguments[i].name = btf__name_by_offset(types->btf, parameters[i].name_off);
        function.arguments[i].at_entry = probe->spec.is_return;
    }
    function.result.name = "$retval";

    struct site site = {
        .symbol =
            arena_copy_text(&probe->plan.arena, btf__name_by_offset(types->btf, type->name_off)),
        .offset = id,
    };
    if (!site.symbol)
        return error_no_memory();
    char name[256];
    snprintf(name, sizeof name, "probe:%s%s", site.symbol, probe->spec.is_return ? ":return" : "");
    return probe_plan_add_site(&probe->plan, name, &site, &function.scope);
}

struct function_matches {
    size_t count;
    uint32_t ids[FUNCTIONS_MAX];
};

static struct error *find_functions(const struct btf *btf, const char *pattern,
                                    struct function_matches *matches)
{
    struct suggestion suggestion = {pattern};
    for (int pass = 0; pass < 2 && !matches->count; pass++) {
        for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
            const struct btf_type *type = btf__type_by_id(btf, id);
            const char *name = btf_is_func(type) ? btf__name_by_offset(btf, type->name_off) : NULL;
            if (name && pass)
                suggestion_consider(&suggestion, name);
            if (!name || pass || fnmatch(pattern, name, 0) != 0)
                continue;
            if (matches->count == FUNCTIONS_MAX)
                return error_usage("'%s' matches over %d kernel functions\ngive a narrower pattern",
                                   pattern, FUNCTIONS_MAX);
            matches->ids[matches->count++] = id;
        }
    }
    if (matches->count)
        return NULL;
    struct error *error = error_usage("the kernel's BTF has no function '%s'", pattern);
    if (suggestion.best)
        return error_hint(error, "did you mean '%s'?", suggestion.best);
    return error_hint(error, "it may be inlined everywhere, or in a module; for an inlined one, "
                             "give a kernel with DWARF: --vmlinux FILE");
}

static bool names_registers(const struct probe_spec *spec)
{
    bool found = spec->filter && strchr(spec->filter, '%');
    for (size_t i = 0; i < spec->expression_count; i++)
        found |= strchr(spec->expressions[i]->text, '%') != NULL;
    return found;
}

struct error *kernel_function_resolve(struct probe *probe, const struct btf *btf)
{
    const struct probe_spec *spec = &probe->spec;
    if (spec->kind != SPEC_FUNCTION)
        return error_usage(
            "cannot find '%s': the kernel's own types tell of no lines or addresses\n"
            "give the same kernel with DWARF (Debian: linux-image-*-dbg): "
            "--vmlinux FILE",
            spec->place);
    if (!btf)
        return error_failed("cannot read the kernel's types in /sys/kernel/btf/vmlinux");
    struct function_matches matches = {0};
    TRY(find_functions(btf, spec->function, &matches));
    /* fentry costs less and misses no return, but has no registers and refuses some functions. */
    bool needs_registers =
        names_registers(spec) || (probe->function && probe->function->needs_registers);
    probe->hook = needs_registers || !fentry_is_allowed(matches.ids, matches.count) ? HOOK_KPROBE
                                                                                    : HOOK_FENTRY;
    probe->plan.machine = HOST;
    probe->plan.path = "the kernel";
    CLEANUP(btf_types_deinit) struct btf_types types = {btf};
    for (size_t i = 0; i < matches.count; i++)
        TRY(add_function(probe, &types, matches.ids[i]));
    return probe_plan_finish(&probe->plan);
}
