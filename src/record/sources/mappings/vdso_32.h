/* Finds the vDSO of 32-bit processes, which is another image than the recorder's own. */
#pragma once

#include "binary/unwind.h"

/* Zero is a finder that has found nothing yet. */
struct vdso_32_finder {
    struct binary *last;
    bool asked_kernel;
};

/* The image that the process has, or had, in the range. NULL if it is not to be had. */
struct binary *vdso_32_find(struct vdso_32_finder *finder, struct binary_set *binaries,
                            const struct code_range *range, int32_t pid);
