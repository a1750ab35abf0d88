/* Asking the kernel what it allows, and attaching programs. An attachment is some descriptors. */
#pragma once

#include "probe/program/set.h"
#include "record/sources/common/routines.h"

typedef ARRAY(int) descriptor_list;

void descriptor_list_close(descriptor_list *list);

/* Also true for a user who may not ask. */
bool uprobes_can_sleep(void);
/* Whether one link takes all of a program's uprobes, as from Linux 6.10. */
bool uprobes_can_share_link(void);
/* Whether a probe on a nop of five bytes becomes a call, which overwrites the locals that a leaf
 * function keeps below its stack pointer. Linux 6.18 began that, and 7.3 does not do it. */
bool uprobes_turn_nops_into_calls(void);
/* On each of these functions of the kernel's BTF. */
bool fentry_is_allowed(const uint32_t *functions, size_t count);

struct loaded_program {
    const struct program *program;
    int fd;
    bool shares_link;
};

struct error *probe_program_load(const struct probe_set *set, const struct routines *routines,
                                 struct loaded_program *loaded);

/* To the process of thread `tid`, or with 0 to all. `cookie` is that of the first point. */
struct error *attach_user_program(const struct loaded_program *loaded, int32_t tid, uint64_t cookie,
                                  descriptor_list *links);
struct error *attach_kernel_program(const struct probe_set *set,
                                    const struct loaded_program *loaded, descriptor_list *links);
