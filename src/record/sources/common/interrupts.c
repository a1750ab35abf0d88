#include "record/sources/common/interrupts.h"

#include <bpf/btf.h>
#include <string.h>

#include "record/sources/common/kernel.h"

/* The bits of the preemption count for hard and non-maskable interrupts. The top one is a flag.
 * Where the count is 64 bits wide, a field for disabled interrupts comes before them. */
#define HARD_MASK 0x7fff0000U
#define HARD_MASK_WIDE 0xff000000U

/* Linux 6.2 to 6.14 keep the count in `pcpu_hot`, after one pointer. */
#define COUNT_WITHIN_HOT 8

static const struct btf_var_secinfo *find_per_cpu(struct session *session, const char *name)
{
    const struct btf *types = kernel_types(session);
    uint32_t id = kernel_find_type(session, BTF_KIND_DATASEC, ".data..percpu", 0);
    if (!id)
        return NULL;
    const struct btf_type *section = btf__type_by_id(types, id);
    for (int index = 0; index < btf_vlen(section); index++) {
        const struct btf_var_secinfo *variable = btf_var_secinfos(section) + index;
        const struct btf_type *type = btf__type_by_id(types, variable->type);
        if (!strcmp(btf__name_by_offset(types, type->name_off), name))
            return variable;
    }
    return NULL;
}

/* A program can name a per-CPU variable only with CONFIG_KALLSYMS_ALL. But its task leads it to
 * the CPU's run queue, and the others lie at a fixed distance from that. */
struct interrupt_layout interrupt_layout_find(struct session *session)
{
    struct interrupt_layout layout = {.hard_mask = HARD_MASK};
    const struct btf_var_secinfo *queue = find_per_cpu(session, "runqueues");
    const struct btf_var_secinfo *count = find_per_cpu(session, "__preempt_count");
    const struct btf_var_secinfo *hot = find_per_cpu(session, "pcpu_hot");
    const struct btf_var_secinfo *network = find_per_cpu(session, "softnet_data");
    if (queue && network)
        layout.network_offset = (__s64)network->offset - queue->offset;
    if (queue && count) {
        layout.count_offset = (__s64)count->offset - queue->offset;
        if (count->size == sizeof(__u64))
            layout.hard_mask = HARD_MASK_WIDE;
    } else if (queue && hot) {
        layout.count_offset = (__s64)hot->offset + COUNT_WITHIN_HOT - queue->offset;
    }
    return layout;
}
