/* What must be done, and where, for each site. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "kernel/bpf/features.h"
#include "probe/code/exits.h"
#include "probe/program/set.h"

struct action_placer {
    struct probe_set *set;
    const struct probe *probe;
    struct binary_actions *binary;
    struct code_reader reader;
};

static void placing_deinit(struct action_placer *placing)
{
    code_reader_deinit(&placing->reader);
}

static struct error *add_action(struct action_placer *placing, struct probe_action action)
{
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): find_binary has set it, or has failed
    return ARRAY_PUSH(&placing->binary->actions, action) ? NULL : error_no_memory();
}

/* Specs that name one file share its programs, so that their events at one place have an order. */
static struct error *find_binary(struct action_placer *placing)
{
    struct probe_set *set = placing->set;
    const struct probe_plan *plan = &placing->probe->plan;
    struct stat status = {0};
    if (placing->probe->hook == HOOK_UPROBE && stat(plan->attach_path, &status) != 0)
        return error_system(errno, "cannot open %s", plan->path);
    for (size_t i = 0; i < set->binaries.count; i++) {
        placing->binary = &set->binaries.items[i];
        if (placing->binary->device == status.st_dev && placing->binary->inode == status.st_ino)
            return NULL;
    }
    if (!ARRAY_PUSH(&set->binaries, (struct binary_actions){plan, status.st_dev, status.st_ino}))
        return error_no_memory();
    placing->binary = &set->binaries.items[set->binaries.count - 1];
    return NULL;
}

static struct error *add_ways_out(struct action_placer *placing, uint32_t number)
{
    struct probe_set *set = placing->set;
    struct probe_site *site = &set->sites.items[number];
    CLEANUP(exits_deinit) struct function_exits exits = {0};
    TRY(find_exits(&placing->reader, site->site->address, &set->arena, &exits));
    site->extent_count = exits.extents.count;
    site->extents = arena_copy(&set->arena, exits.extents.items,
                               exits.extents.count * sizeof(struct code_extent));
    if (!site->extents)
        return error_no_memory();
    for (size_t i = 0; i < exits.ways.count; i++) {
        const struct way_out *way = &exits.ways.items[i];
        const struct segment *segment = elf_segment_at(&placing->reader.elf.layout, way->address);
        TRY(add_action(placing, (struct probe_action){
                                    way->is_return ? ACTION_RETURN : ACTION_LEAVE, number,
                                    way->address, way->address - segment->address + segment->offset,
                                    .target = way->target}));
        if (!way->is_return)
            TRY(probe_set_note(set,
                               "%s: where a call ends in a jump through a pointer or to another "
                               "library, its result and duration cannot be seen, and are null",
                               site->layout->type.name));
    }
    return NULL;
}

static struct error *add_user_actions(struct action_placer *placing, uint32_t number)
{
    struct probe_site *probe_site = &placing->set->sites.items[number];
    const struct site *site = probe_site->site;
    bool is_return = placing->probe->spec.is_return;
    if (!accepts_probe(&placing->reader, site->offset, site->symbol && !site->symbol_offset))
        return error_usage("the kernel cannot probe the instruction there");
    if (is_return)
        TRY(add_ways_out(placing, number));
    if (site->needs_entry) {
        uint64_t entry = site->address - site->offset + site->entry_offset;
        probe_site->is_entry_ambiguous =
            !accepts_probe(&placing->reader, site->entry_offset, true) ||
            function_may_restart(&placing->reader, entry);
        if (!probe_site->is_entry_ambiguous)
            TRY(add_action(placing, (struct probe_action){ACTION_KEEP_REGISTERS, number, entry,
                                                          site->entry_offset}));
    }
    return add_action(placing,
                      (struct probe_action){is_return ? ACTION_BEGIN_CALL : ACTION_REPORT, number,
                                            site->address, site->offset, site->semaphore});
}

static struct error *add_kernel_actions(struct action_placer *placing, uint32_t number)
{
    struct probe_action action = {ACTION_REPORT, number,
                                  placing->set->sites.items[number].site->address};
    if (placing->probe->spec.is_return) {
        action.kind = ACTION_RETURN;
        TRY(add_action(placing, action));
        action.kind = ACTION_BEGIN_CALL;
    }
    return add_action(placing, action);
}

/* One site of many may be left out, with a note; the last that is left may not. */
static struct error *add_user_sites(struct action_placer *placing, size_t first_site)
{
    struct probe_set *set = placing->set;
    const struct probe_spec *spec = &placing->probe->spec;
    size_t before = placing->binary->actions.count;
    for (size_t i = first_site; i < set->sites.count; i++) {
        size_t count = placing->binary->actions.count;
        AUTO_ERROR struct error *error = add_user_actions(placing, (uint32_t)i);
        if (!error)
            continue;
        const struct site *site = set->sites.items[i].site;
        placing->binary->actions.count = count;
        error = error_wrap(error, "cannot probe %s%s at %#" PRIx64,
                           spec->is_return ? "the return of " : "",
                           site->symbol ? site->symbol : spec->place, site->address);
        if (error->kind != ERROR_USAGE)
            return TAKE(error);
        if (i + 1 == set->sites.count && count == before)
            return error_hint(TAKE(error), "probe a line or an address near it instead");
        TRY(probe_set_note(set, "%s\nits hits are left out", error->message));
    }
    return NULL;
}

struct error *probe_add_actions(struct probe_set *set, const struct probe *probe, size_t first_site)
{
    CLEANUP(placing_deinit) struct action_placer placing = {set, probe};
    TRY(find_binary(&placing));
    for (size_t i = first_site; i < set->sites.count; i++) {
        const struct probe_site *site = &set->sites.items[i];
        if (probe->spec.is_return)
            set->call_size = MAX(set->call_size, site->layout->size);
        if (site->site->needs_entry)
            set->call_size = MAX(set->call_size, ENTRY_REGISTERS_SIZE);
        if (probe->hook != HOOK_UPROBE)
            TRY(add_kernel_actions(&placing, (uint32_t)i));
    }
    if (probe->hook == HOOK_KPROBE && probe->spec.is_return) {
        set->has_kretprobes = true;
        TRY(probe_set_note(
            set,
            "'%s' uses a kretprobe, which misses returns while over 10 threads, or 2 "
            "for each CPU, are in the function; they are counted as lost",
            probe->spec.place));
    }
    if (probe->hook != HOOK_UPROBE)
        return NULL;
    if (!elf_file_init(&placing.reader.elf, file_retain(probe->plan.file)))
        return error_failed("cannot read %s: it has changed", probe->plan.path);
    placing.reader.nops_become_calls = uprobes_turn_nops_into_calls();
    return add_user_sites(&placing, first_site);
}
