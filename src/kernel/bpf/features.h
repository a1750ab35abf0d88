/* What the running kernel allows of probes, found by trying. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From Linux 6.6, and so newer than the headers that weft builds with. */
#define ATTACH_UPROBE_MULTI ((enum bpf_attach_type)48)
struct uprobe_link_request {
    uint32_t program, target, attach_type, flags;
    const char *path;
    const uint64_t *offsets, *semaphores, *cookies;
    uint32_t count, uprobe_flags, pid, padding;
};

/* Returns the link's descriptor, or -1 with errno set. */
int uprobe_link_create(struct uprobe_link_request request);

/* Also true for a user who may not ask. */
bool uprobes_can_sleep(void);
/* Whether one link takes all of a program's uprobes, as from Linux 6.10. */
bool uprobes_can_share_link(void);
/* Whether a probe on a nop of five bytes becomes a call, which overwrites the locals that a leaf
 * function keeps below its stack pointer. Linux 6.18 began that, and 7.3 does not do it. */
bool uprobes_turn_nops_into_calls(void);
/* On each of these functions of the kernel's BTF. */
bool fentry_is_allowed(const uint32_t *functions, size_t count);
