/* The kernel's types, as the lowering of expressions wants them. */
#pragma once

#include <bpf/btf.h>

#include "base/map.h"
#include "probe/ctype.h"

/* Zero but for `btf` is ready for use. */
struct btf_types {
    const struct btf *btf;
    struct map converted;
    struct arena arena;
};

void btf_types_deinit(struct btf_types *types);

/* Never NULL: a type that there is no memory for is opaque. */
struct ctype *btf_types_get(struct btf_types *types, uint32_t id);

/* Such as "struct file" or "pid_t"; or NULL. */
struct ctype *btf_types_find(struct btf_types *types, const char *name);
