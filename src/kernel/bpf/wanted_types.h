/* The part of the kernel's BTF that one object can refer to. */
#pragma once

#include <bpf/btf.h>

/*
 * Writes to `fd`, as raw BTF, the kernel's types that have the name of one of the object's, with
 * all that they hold by value. libbpf searches all of its BTF for each type that it relocates, and
 * this is a hundredth of the whole. Ids are not the kernel's. Returns 0 or an errno value.
 */
int write_wanted_types(const struct btf *kernel, const struct btf *object, int fd);
