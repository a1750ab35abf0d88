/* Loading and attaching programs. An attachment is some descriptors. */
#pragma once

#include "kernel/bpf/features.h"
#include "probe/program/set.h"
#include "record/sources/common/routines.h"

typedef ARRAY(int) descriptor_list;

void descriptor_list_close(descriptor_list *list);

struct loaded_program {
    const struct probe_program *program;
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
