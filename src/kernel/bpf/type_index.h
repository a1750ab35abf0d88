/* The kernel's types by name. libbpf searches all 150,000 of them for each name that it wants. */
#pragma once

#include <bpf/btf.h>
#include <stdint.h>

/* Zero is an empty index. It has structs, unions, enums, typedefs, sections, and functions
 * named bpf_*. */
struct type_index {
    struct btf *types;
    uint32_t *buckets; /* by the hash of a name, the first id that has it */
    uint32_t *next;    /* by id, the next in its bucket */
};

/* Returns 0 or an errno value. */
int type_index_read(struct type_index *index, const char *path);
void type_index_deinit(struct type_index *index);

/* The first id above `after` of this kind whose name is `prefix` and then `name`, or 0. */
uint32_t type_index_find(const struct type_index *index, unsigned kind, const char *prefix,
                         const char *name, uint32_t after);

/*
 * Writes to `fd`, as raw BTF, the kernel's types that have the name of one of the object's, with
 * all that they hold by value. That is all that libbpf needs to relocate the object, and a
 * hundredth of the whole. Ids are not the kernel's. Returns 0 or an errno value.
 */
int type_index_write_wanted(const struct type_index *index, const struct btf *object, int fd);
