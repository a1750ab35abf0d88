/*
 * Loading emitted programs. They reach the rings, the targets and the stack copier by calling the
 * same C as every other program, which libbpf has fitted to the running kernel.
 */
#pragma once

#include "kernel/bpf/linker.h"
#include "record/sources/common/kernel.h"

struct routines {
    struct linked_code library;
    int types; /* the object's BTF in the kernel */
};

/* Once before a skeleton that includes routines.bpf.h is opened. */
void routines_prepare(void);

/* In place of kernel_load. The object must outlive `routines`. */
struct error *routines_load(struct session *session, struct bpf_object *object,
                            struct routines *routines);
void routines_deinit(struct routines *routines);

/* For a hook of libbpf's that has taken a program's code: leaves it nothing to load. */
int routines_leave_empty(struct bpf_program *program, struct bpf_prog_load_opts *options);

struct program_kind {
    const char *name; /* at most 15 bytes, for bpftool */
    enum bpf_prog_type type;
    enum bpf_attach_type attach_type;
    uint32_t attach_btf_id;
    uint32_t flags;
};

/* Links and loads finished code; the caller closes `*fd`. A refusal is put in words, and its
 * `system_code` is the kernel's. */
struct error *routines_load_program(const struct routines *routines, const struct assembler *code,
                                    const struct program_kind *kind, int *fd);
