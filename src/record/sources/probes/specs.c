#include "record/sources/probes/specs.h"

#include <fnmatch.h>

#include "kernel/bpf/features.h"
#include "record/sources/probes/goroutines.h"
#include "record/sources/probes/tls.h"

typedef ARRAY(int32_t) pid_list;

bool settings_want_stack(void *settings, const char *event_name)
{
    const struct text_list *lists = &((const struct settings *)settings)->stacks;
    bool is_wanted = false;
    for (size_t i = 0; i < lists->count; i++) {
        AUTO_FREE char *list = strdup(lists->items[i]);
        for (char *rest = list, *pattern; (pattern = strsep(&rest, ", \n"));)
            is_wanted |= fnmatch(pattern, event_name, 0) == 0;
    }
    return is_wanted;
}

/* Those that are not numbers are refused where the targets are found. */
static bool read_pids(const struct text_list *lists, pid_list *pids)
{
    for (size_t i = 0; i < lists->count; i++) {
        for (const char *next = lists->items[i]; *next; next += strspn(next, ", \n")) {
            long pid = strtol(next, NULL, 10);
            if (pid > 0 && pid <= INT32_MAX && !ARRAY_PUSH(pids, (int32_t)pid))
                return false;
            next += strcspn(next, ", \n");
        }
    }
    return true;
}

/* Those that other options stand for. */
static struct error *add_own_specs(struct probe_set *set, const struct settings *settings)
{
    struct text_list specs = {0};
    struct error *error = NULL;
    for (size_t i = 0; !error && i < set->spec_count; i++)
        error = ARRAY_PUSH(&specs, set->specs[i]) ? NULL : error_no_memory();
    for (size_t i = 0; !error && i < set->function_count; i++)
        error = ARRAY_PUSH(&specs, set->functions[i].spec) ? NULL : error_no_memory();
    if (!error && settings->tls)
        error = tls_add_specs(&set->search, &set->arena, &specs);
    if (!error && settings->goroutines)
        error = goroutines_add_specs(&set->search, &set->arena, &specs);
    if (!error) {
        set->specs = arena_copy(&set->arena, specs.items, specs.count * sizeof *specs.items);
        set->spec_count = specs.count;
        set->plain_text_use = settings->tls ? tls_use_of_spec : NULL;
        set->goroutine_use = settings->goroutines ? goroutine_use_of_spec : NULL;
    }
    free(specs.items);
    return error ?: set->specs ? NULL : error_no_memory();
}

struct error *probe_set_build_for(struct probe_set *set, const struct settings *settings,
                                  const struct user_objects *objects)
{
    pid_list pids = {0};
    struct error *error = read_pids(&settings->pids, &pids) ? NULL : error_no_memory();
    set->specs = (const char *const *)settings->probes.items;
    set->spec_count = settings->probes.count;
    set->functions = objects->functions.items;
    set->function_count = objects->functions.count;
    set->can_sleep = !objects->forbids_sleep && uprobes_can_sleep();
    set->search = (struct binary_search){
        .pids = pids.items,
        .pid_count = pids.count,
        .command = settings->target == TARGET_COMMAND ? settings->command[0] : NULL,
        .vmlinux = settings->vmlinux,
    };
    if (!error && (settings->tls || settings->goroutines || set->function_count))
        error = add_own_specs(set, settings);
    error = error ? error : probe_set_build(set);
    set->search = (struct binary_search){0};
    free(pids.items);
    return error;
}
