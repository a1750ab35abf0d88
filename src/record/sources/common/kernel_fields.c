#include "record/sources/common/kernel_fields.h"

#include <bpf/btf.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

#define FIELD(structure, member, path, is_required)                                                \
    {#structure, sizeof #structure, path, offsetof(struct kernel_offsets, structure##_##member),   \
     is_required},
#define REQUIRED(structure, member, path) FIELD(structure, member, path, true)
#define OPTIONAL(structure, member, path) FIELD(structure, member, path, false)

static const struct {
    const char *structure;
    size_t name_size;
    const char *path;
    size_t place;
    bool is_required;
} fields[] = {KERNEL_FIELDS(REQUIRED, OPTIONAL)};

/* In bytes, or -1. It looks inside unnamed members, as C does. */
static long member_offset(const struct btf *types, const struct btf_type *type, const char *path)
{
    size_t length = strcspn(path, ".");
    for (uint32_t i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = btf_members(type) + i;
        const char *name = btf__name_by_offset(types, member->name_off);
        if (*name && (strncmp(name, path, length) != 0 || name[length]))
            continue;
        long offset = btf_member_bit_offset(type, i) / 8;
        if (*name && !path[length])
            return offset;
        const struct btf_type *inner =
            btf__type_by_id(types, (uint32_t)btf__resolve_type(types, member->type));
        long within = member_offset(types, inner, *name ? path + length + 1 : path);
        if (within >= 0)
            return offset + within;
    }
    return -1;
}

static struct error *find_offsets(const struct btf *types, struct kernel_offsets *offsets)
{
    bool is_found[COUNT_OF(fields)] = {0};
    for (uint32_t id = 1, count = btf__type_cnt(types); id < count; id++) {
        const struct btf_type *type = btf__type_by_id(types, id);
        if (!btf_is_struct(type) || !type->name_off)
            continue;
        const char *name = btf__name_by_offset(types, type->name_off);
        size_t name_size = strlen(name) + 1;
        for (size_t i = 0; i < COUNT_OF(fields); i++) {
            if (fields[i].name_size != name_size || is_found[i] ||
                strcmp(fields[i].structure, name) != 0)
                continue;
            long offset = member_offset(types, type, fields[i].path);
            is_found[i] = offset >= 0;
            *(__u32 *)((char *)offsets + fields[i].place) = is_found[i] ? (__u32)offset : 0;
        }
    }
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (fields[i].is_required && !is_found[i])
            return error_failed(
                "this kernel's struct %s has no member %s\n"
                "it may be newer than this weft; --without syscalls,requests records the rest",
                fields[i].structure, fields[i].path);
    return NULL;
}

struct error *kernel_fields_learn(const struct btf *types, struct kernel_layout *layout)
{
    if (!types)
        return error_system(errno, "cannot read the kernel's types");
    if (btf__find_by_name_kind(types, "bpf_rdonly_cast", BTF_KIND_FUNC) > 0) {
        int word_type = btf__find_by_name_kind(types, "timespec64", BTF_KIND_STRUCT);
        layout->word_type = MAX(word_type, 0);
    }
    return find_offsets(types, &layout->offsets);
}
