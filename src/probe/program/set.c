/* Takes each spec through the stages. */
#include <errno.h>
#include <stdarg.h>

#include "probe/program/set.h"

struct error *probe_set_note(struct probe_set *set, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < set->notes.count; i++)
        if (strcmp(set->notes.items[i], text) == 0)
            return NULL;
    const char *copy = arena_copy_text(&set->arena, text);
    return copy && ARRAY_PUSH(&set->notes, copy) ? NULL : error_no_memory();
}

/* Tells the plan which expressions the filter needs. */
static struct error *name_filter_fields(struct probe_set *set, struct probe *probe)
{
    static const char prefix[] = "fields.";
    size_t count = 0;
    for (size_t position = 0; filter_next_name(probe->filter, &position);)
        count++;
    const char **names = arena_allocate(&set->arena, (count + 1) * sizeof *names);
    if (!names)
        return error_no_memory();
    probe->plan.filter_names = names;
    size_t position = 0;
    for (const char *name; (name = filter_next_name(probe->filter, &position));) {
        name += strncmp(name, prefix, strlen(prefix)) ? 0 : strlen(prefix);
        if (probe->spec.is_return && strcmp(name, "dur") == 0)
            continue;
        const char *any = strstr(name, "[*]");
        name = arena_copy(&set->arena, name, any ? (size_t)(any - name) : strlen(name));
        if (!name)
            return error_no_memory();
        names[probe->plan.filter_name_count++] = name;
    }
    return NULL;
}

static struct error *show_all_arguments(struct probe_set *set, struct probe_spec *spec)
{
    const struct expression **all = arena_allocate(&set->arena, sizeof(void *));
    if (!all)
        return error_no_memory();
    spec->expressions = all;
    spec->expression_count = 1;
    return expression_parse("$args", &set->arena, all);
}

static struct error *resolve(struct probe_set *set, struct probe *probe,
                             const struct binary_search *search)
{
    const struct probe_spec *spec = &probe->spec;
    struct probe_plan *plan = &probe->plan;
    plan->spec = spec;
    plan->can_read_vectors = set->can_sleep && !set->lacks_vectors && !spec->is_kernel;
    /* On arm64 the kernel's copy is only as new as the thread's last switch. */
    plan->can_read_thread_pointer = !spec->is_kernel && HOST_IS_X86;
    plan->can_read_entry_registers = !spec->is_kernel && !set->lacks_entry_registers;
    for (size_t i = 0; probe->function && i < probe->function->parameter_count; i++)
        plan->keeps_string_addresses |=
            user_parameter_takes_address(probe->function, &probe->function->parameters[i]);
    if (spec->filter) {
        set->has_filters = true;
        TRY(filter_create(spec->filter, &probe->filter));
        TRY(name_filter_fields(set, probe));
    }
    if (spec->kind == SPEC_USDT && !spec->expression_count)
        TRY(show_all_arguments(set, &probe->spec));
    probe->hook = spec->is_kernel ? HOOK_KPROBE : HOOK_UPROBE;
    if (spec->is_kernel && !search->vmlinux)
        return kernel_function_resolve(probe, set->kernel_types);
    TRY(spec->kind == SPEC_USDT ? usdt_resolve(plan, search) : probe_plan_resolve(plan, search));
    if (plan->machine != HOST)
        return error_usage("%s is for another kind of processor than this one", plan->path);
    return NULL;
}

static struct error *add_sites(struct probe_set *set, const struct probe *probe)
{
    size_t count = probe->plan.events.count;
    const struct event_type **types = arena_allocate(&set->arena, count * sizeof(void *));
    if (!types)
        return error_no_memory();
    for (size_t i = 0; i < count; i++) {
        const struct probe_event *event = probe->plan.events.items[i];
        struct payload_layout *layout;
        TRY(payload_layout_create(set, probe, event, &layout));
        if (probe->function)
            TRY(user_call_create(set, layout));
        types[i] = &layout->filter_type;
        for (size_t j = 0; j < event->sites.count; j++) {
            struct probe_site site = {layout, &event->sites.items[j]};
            set->uses_vectors |= site_uses(&site, OP_VECTOR);
            if (!ARRAY_PUSH(&set->sites, site))
                return error_no_memory();
        }
    }
    return probe->filter ? filter_check(probe->filter, types, count) : NULL;
}

static struct error *add_probe(struct probe_set *set, const char *text,
                               const struct user_function *function,
                               const struct binary_search *search)
{
    struct probe *probe = arena_allocate(&set->arena, sizeof *probe);
    if (!probe || !ARRAY_PUSH(&set->probes, probe))
        return error_no_memory();
    probe->function = function;
    TRY(probe_spec_parse(text, &set->arena, &probe->spec));
    probe->plain_text_use = set->plain_text_use ? set->plain_text_use(text) : 0;
    probe->goroutine_use = set->goroutine_use ? set->goroutine_use(text) : 0;
    TRY(resolve(set, probe, search));
    size_t first_site = set->sites.count;
    TRY(add_sites(set, probe));
    for (size_t i = 0; i < probe->plan.notes.count && !probe->goroutine_use; i++)
        TRY(probe_set_note(set, "%s", probe->plan.notes.items[i]));
    return probe_add_actions(set, probe, first_site);
}

static const struct user_function *function_of(const struct probe_set *set, const char *spec)
{
    for (size_t i = 0; i < set->function_count; i++)
        if (set->functions[i].spec == spec)
            return &set->functions[i];
    return NULL;
}

/* The recorder finishes such a filter for events, but a function would have seen too many hits. */
static struct error *check_filters(const struct probe_set *set)
{
    for (size_t i = 0; i < set->sites.count; i++) {
        const struct payload_layout *layout = set->sites.items[i].layout;
        if (layout->call && layout->is_filter_partial)
            return error_usage("%s(): the kernel cannot decide '%s' before the call\n"
                               "make that test in the function",
                               layout->probe->function->name, layout->probe->spec.filter);
    }
    return NULL;
}

struct error *probe_set_build(struct probe_set *set)
{
    for (size_t i = 0; i < set->spec_count; i++) {
        const struct user_function *function = function_of(set, set->specs[i]);
        struct error *error = add_probe(set, set->specs[i], function, &set->search);
        if (error)
            return function ? error_wrap(error, "%s()", function->name) : error;
    }
    TRY(probe_set_emit(set));
    return check_filters(set);
}

void probe_set_deinit(struct probe_set *set)
{
    for (size_t i = 0; i < set->programs.count; i++) {
        free(set->programs.items[i].points.items);
        assembler_deinit(&set->programs.items[i].code);
    }
    for (size_t i = 0; i < set->binaries.count; i++)
        free(set->binaries.items[i].actions.items);
    for (size_t i = 0; i < set->probes.count; i++) {
        probe_plan_deinit(&set->probes.items[i]->plan);
        filter_destroy(set->probes.items[i]->filter);
    }
    free(set->probes.items);
    free(set->sites.items);
    free(set->binaries.items);
    free(set->programs.items);
    free(set->notes.items);
    arena_deinit(&set->arena);
}
