/* From the BINARY of a spec to a file. */
#pragma once

#include "binary/elf_file.h"
#include "probe/plan.h"

struct found_binary {
    struct elf_file elf;
    char path[PATH_MAX]; /* as the target sees it */
    int root;            /* the target's root directory, or -1 for our own */
    enum machine machine;
};

/* A path, a program on PATH, or a library ("libc", "libssl.so.3"). Deinit even after a failure. */
struct error *found_binary_init(struct found_binary *binary, const char *name,
                                const struct binary_search *search);
void found_binary_deinit(struct found_binary *binary);

/* Sets the plan's machine, path and attach_path, and keeps the file open for as long as the plan.
 */
struct error *probe_plan_set_binary(struct probe_plan *plan, const struct found_binary *binary);
