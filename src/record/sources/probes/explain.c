#include "record/sources/probes/explain.h"

#include <inttypes.h>

#include "record/sources/probes/specs.h"

DEFINE_CLEANUP(struct btf, btf__free)

static void explain_field(const struct probe_site *site, uint32_t index, struct buffer *text)
{
    const struct probe_event *event = site->layout->event;
    const struct shape *shape = &event->shapes[index];
    const struct fetch *fetch = &site->site->fetches[shape->slot];
    buffer_printf(text, "    %s%s%s: ", event->type.fields[index].name,
                  index < event->type.field_count ? ""
                  : site->layout->call            ? " (not recorded)"
                                                  : " (for the filter)",
                  event->slots[shape->slot].at_entry ? " (at the entry)" : "");
    if (fetch->operations.count)
        operations_describe(fetch->operations, HOST, text);
    if (fetch->gap_count)
        buffer_printf(text, "%s: %s", fetch->operations.count ? "; partly null" : "null",
                      fetch->gaps->reason);
    buffer_append_text(text, "\n");
}

static void explain_site(const struct probe_site *probe_site, struct buffer *text)
{
    const struct site *site = probe_site->site;
    buffer_printf(text, "  %s", probe_site->layout->type.name);
    if (site->address)
        buffer_printf(text, " at %#" PRIx64, site->address);
    if (site->symbol)
        buffer_printf(text, " (%s+%" PRIu64 ")", site->symbol, site->symbol_offset);
    if (site->file)
        buffer_printf(text, ", %s:%u", site->file, site->line);
    buffer_printf(text, "%s%s\n", site->is_inlined ? ", inlined" : "",
                  site->semaphore ? ", with a semaphore" : "");
    for (uint32_t i = 0; i < probe_site->layout->event->all_field_count; i++)
        explain_field(probe_site, i, text);
    if (probe_site->layout->probe->filter)
        buffer_printf(text, "    the filter runs in the kernel%s\n",
                      probe_site->layout->is_filter_partial ? ", and in part in weft" : "");
}

struct error *probes_explain(const struct settings *settings, struct buffer *text)
{
    static const char *const hooks[] = {"uprobe", "kprobe", "kretprobe", "fentry", "fexit"};
    if (!settings->probes.count && !settings->bpf_objects.count)
        return error_usage("--explain shows what --probe comes to, and there is no --probe");
    CLEANUP(btf__free_scoped) struct btf *types = btf__parse_raw("/sys/kernel/btf/vmlinux");
    CLEANUP(user_objects_deinit) struct user_objects objects = {0};
    TRY(user_objects_open(&objects, &settings->bpf_objects));
    CLEANUP(probe_set_deinit)
    struct probe_set set = {
        .kernel_types = types, .context = (void *)settings, settings_want_stack};
    TRY(probe_set_build_for(&set, settings, &objects));
    for (size_t i = 0; i < set.sites.count; i++) {
        const struct probe *probe = set.sites.items[i].layout->probe;
        if (!i || probe != set.sites.items[i - 1].layout->probe)
            buffer_printf(text, "%s, in %s\n", probe->spec.text, probe->plan.path);
        explain_site(&set.sites.items[i], text);
    }
    for (size_t i = 0; i < set.notes.count; i++)
        buffer_printf(text, "note: %s\n", set.notes.items[i]);
    for (size_t i = 0; i < set.programs.count; i++) {
        const struct probe_program *program = &set.programs.items[i];
        buffer_printf(text, "\nBPF for %zu %s%s in %s, %zu instructions:\n", program->points.count,
                      hooks[program->hook], program->points.count == 1 ? "" : "s",
                      program->plan->path, program->code.size);
        disassemble(&program->code, "  ", text);
    }
    return text->failed ? error_no_memory() : NULL;
}
