#include "probe/btf/btf_types.h"

#include <stdio.h>

static struct ctype opaque = {CTYPE_OPAQUE, "?"};
static struct ctype character = {CTYPE_INTEGER, "unsigned char", 1, .is_char = true};

void btf_types_deinit(struct btf_types *types)
{
    map_deinit(&types->converted);
    arena_deinit(&types->arena);
}

static const char *name_at(const struct btf_types *types, uint32_t offset)
{
    return offset ? btf__name_by_offset(types->btf, offset) : NULL;
}

static void complete_members(struct ctype *type)
{
    struct btf_types *types = type->owner;
    const struct btf_type *source = btf__type_by_id(types->btf, (uint32_t)type->key);
    struct ctype_member *members =
        arena_allocate(&types->arena, (btf_vlen(source) + 1U) * sizeof *members);
    type->is_declaration = !members;
    type->members = members;
    type->count = members ? btf_vlen(source) : 0;
    for (uint32_t i = 0; i < type->count; i++)
        members[i] = (struct ctype_member){
            name_at(types, btf_members(source)[i].name_off),
            btf_types_get(types, btf_members(source)[i].type),
            btf_member_bit_offset(source, i),
            btf_member_bitfield_size(source, i),
        };
}

static void convert_enum(struct btf_types *types, const struct btf_type *source, struct ctype *type)
{
    struct label *labels = arena_allocate(&types->arena, (btf_vlen(source) + 1U) * sizeof *labels);
    type->kind = CTYPE_ENUM;
    type->labels = labels;
    type->count = labels ? btf_vlen(source) : 0;
    type->is_signed = btf_kflag(source);
    for (uint32_t i = 0; i < type->count; i++) {
        if (btf_is_enum64(source)) {
            const struct btf_enum64 *wide = &btf_enum64(source)[i];
            labels[i] = (struct label){name_at(types, wide->name_off), btf_enum64_value(wide)};
            continue;
        }
        const struct btf_enum *narrow = &btf_enum(source)[i];
        labels[i] = (struct label){name_at(types, narrow->name_off),
                                   type->is_signed ? (uint64_t)narrow->val : (uint32_t)narrow->val};
    }
}

static const char *tagged_name(struct btf_types *types, const char *tag, const char *name)
{
    char text[256];
    snprintf(text, sizeof text, "%s %s", tag, name ? name : "{...}");
    return arena_copy_text(&types->arena, text);
}

/* The kernel spells names, such as a dentry's, `const unsigned char *`, and data `u8 *`. */
static bool is_name(const struct btf_types *types, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(types->btf, id);
    if (!type || !btf_is_const(type))
        return false;
    type = btf__type_by_id(types->btf, type->type);
    return type && btf_is_int(type) && !strcmp(name_at(types, type->name_off), "unsigned char");
}

static void convert(struct btf_types *types, uint32_t id, struct ctype *type)
{
    const struct btf_type *source = btf__type_by_id(types->btf, id);
    const char *name = name_at(types, source->name_off);
    *type = (struct ctype){CTYPE_OPAQUE, name, (uint64_t)MAX(btf__resolve_size(types->btf, id), 0)};
    switch (btf_kind(source)) {
    case BTF_KIND_UNKN:
        *type = (struct ctype){CTYPE_VOID, "void"};
        break;
    case BTF_KIND_INT:
        type->kind = btf_int_encoding(source) & BTF_INT_BOOL ? CTYPE_BOOL : CTYPE_INTEGER;
        type->is_signed = btf_int_encoding(source) & BTF_INT_SIGNED;
        type->is_char = name && strcmp(name, "char") == 0;
        break;
    case BTF_KIND_FLOAT:
        type->kind = CTYPE_FLOAT;
        break;
    case BTF_KIND_PTR:
        type->kind = CTYPE_POINTER;
        type->target =
            is_name(types, source->type) ? &character : btf_types_get(types, source->type);
        break;
    case BTF_KIND_ARRAY:
        type->kind = CTYPE_ARRAY;
        type->target = btf_types_get(types, btf_array(source)->type);
        type->count = btf_array(source)->nelems;
        break;
    case BTF_KIND_ENUM:
    case BTF_KIND_ENUM64:
        convert_enum(types, source, type);
        type->name = tagged_name(types, "enum", name);
        break;
    case BTF_KIND_STRUCT:
    case BTF_KIND_UNION:
    case BTF_KIND_FWD:
        type->kind = btf_is_union(source) ? CTYPE_UNION : CTYPE_STRUCT;
        type->name = tagged_name(types, btf_is_union(source) ? "union" : "struct", name);
        type->is_declaration = btf_is_fwd(source);
        type->complete = btf_is_fwd(source) ? NULL : complete_members;
        type->owner = types;
        type->key = id;
        break;
    default:
        type->name = "function";
    }
}

struct ctype *btf_types_get(struct btf_types *types, uint32_t id)
{
    const struct btf_type *source;
    while ((source = btf__type_by_id(types->btf, id)) &&
           (btf_is_mod(source) || btf_is_typedef(source)))
        id = source->type;
    struct ctype *type = map_get(&types->converted, id);
    if (type)
        return type;
    type = arena_allocate(&types->arena, sizeof *type);
    if (!source || !type || !map_put(&types->converted, id, type))
        return &opaque;
    convert(types, id, type);
    return type;
}

struct ctype *btf_types_find(struct btf_types *types, const char *name)
{
    static const struct {
        const char *tag;
        uint32_t kind;
    } kinds[] = {
        {"struct ", BTF_KIND_STRUCT}, {"union ", BTF_KIND_UNION}, {"enum ", BTF_KIND_ENUM},
        {"", BTF_KIND_TYPEDEF},       {"", BTF_KIND_INT},
    };
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i].tag);
        int id = strncmp(name, kinds[i].tag, length) == 0
                     ? btf__find_by_name_kind(types->btf, name + length, kinds[i].kind)
                     : -1;
        if (id > 0)
            return btf_types_get(types, (uint32_t)id);
    }
    return NULL;
}
