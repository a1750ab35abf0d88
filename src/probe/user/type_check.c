#include "probe/user/type_check.h"

#include <bpf/btf.h>
#include <stdint.h>

#include "base/cleanup.h"

#define ALIASES_MAX 32 /* as in the kernel */

DEFINE_CLEANUP(struct btf, btf__free)

static bool is_alias(const struct btf_type *type)
{
    return btf_is_mod(type) || btf_is_typedef(type) || btf_is_var(type);
}

/* Whether the type exists, and so does the one that it finally stands for or is an array of. */
static bool leads_to_type(const struct btf *btf, uint32_t id)
{
    for (int step = 0; step < ALIASES_MAX; step++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        if (!type || (!is_alias(type) && !btf_is_array(type)))
            return type;
        id = btf_is_array(type) ? btf_array(type)->type : type->type;
    }
    return false;
}

static bool item_is_sound(const struct btf *btf, const struct btf_type *type, size_t i)
{
    uint32_t name = 0, id = 0;
    if (btf_is_composite(type)) {
        name = btf_members(type)[i].name_off;
        id = btf_members(type)[i].type;
    } else if (btf_is_func_proto(type)) {
        name = btf_params(type)[i].name_off;
        id = btf_params(type)[i].type;
    } else if (btf_is_any_enum(type)) {
        name = btf_is_enum(type) ? btf_enum(type)[i].name_off : btf_enum64(type)[i].name_off;
    } else if (btf_is_datasec(type)) {
        id = btf_var_secinfos(type)[i].type;
    }
    return btf__name_by_offset(btf, name) && leads_to_type(btf, id);
}

bool btf_is_sound(const void *data, size_t size)
{
    CLEANUP(btf__free_scoped) struct btf *btf = data ? btf__new(data, (uint32_t)size) : NULL;
    for (uint32_t id = 1; btf && id < btf__type_cnt(btf); id++) {
        const struct btf_type *type = btf__type_by_id(btf, id);
        bool has_target = btf_is_ptr(type) || btf_is_func(type) || btf_is_func_proto(type) ||
                          btf_is_decl_tag(type);
        if (!btf__name_by_offset(btf, type->name_off) ||
            !leads_to_type(btf, has_target ? type->type : id))
            return false;
        for (size_t i = 0; i < btf_vlen(type); i++)
            if (!item_is_sound(btf, type, i))
                return false;
    }
    return btf;
}
