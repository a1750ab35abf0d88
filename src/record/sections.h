/* Loads and attaches the programs whose section begins with "weft/". */
#pragma once

#include <bpf/libbpf.h>

#include "kernel/bpf/type_index.h"

/* Before any object with such a program is opened. */
void sections_prepare(void);

/* As bpf_object__load. */
int sections_load(struct bpf_object *object, const struct type_index *kernel_types);

/* The program's section as its source has it, such as "tp_btf/sched_switch". */
const char *sections_name(const struct bpf_program *program);

/* As bpf_program__attach, for a program of any section. */
struct bpf_link *sections_attach(const struct bpf_program *program);
