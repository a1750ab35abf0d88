#include "record/sources/common/kernel_fields.h"

#include <bpf/btf.h>
#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"
#include "record/sources/common/kernel.h"

#define FIELD(structure, member, path, is_required)                                                \
    {#structure, path, offsetof(struct kernel_offsets, structure##_##member), is_required},
#define REQUIRED(structure, member, path) FIELD(structure, member, path, true)
#define OPTIONAL(structure, member, path) FIELD(structure, member, path, false)

static const struct {
    const char *structure;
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

static struct error *find_offsets(struct session *session, struct kernel_offsets *offsets)
{
    const struct btf *types = kernel_types(session);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        /* Several structs may have one name. */
        long offset = -1;
        for (uint32_t id = 0; offset < 0 && (id = kernel_find_type(session, BTF_KIND_STRUCT,
                                                                   fields[i].structure, id));)
            offset = member_offset(types, btf__type_by_id(types, id), fields[i].path);
        *(__u32 *)((char *)offsets + fields[i].place) = offset < 0 ? 0 : (__u32)offset;
        if (fields[i].is_required && offset < 0)
            return error_failed(
                "this kernel's struct %s has no member %s\n"
                "it may be newer than this weft; --without syscalls,requests records the rest",
                fields[i].structure, fields[i].path);
    }
    return NULL;
}

struct error *kernel_fields_learn(struct session *session, struct kernel_layout *layout)
{
    if (!kernel_types(session))
        return error_system(errno, "cannot read the kernel's types");
    if (kernel_find_type(session, BTF_KIND_FUNC, "bpf_rdonly_cast", 0))
        layout->word_type = kernel_find_type(session, BTF_KIND_STRUCT, "timespec64", 0);
    return find_offsets(session, &layout->offsets);
}
