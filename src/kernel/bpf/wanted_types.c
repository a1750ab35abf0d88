#include "kernel/bpf/wanted_types.h"

#include <errno.h>
#include <xxhash.h>

#include "base/io.h"
#include "base/map.h"

DEFINE_CLEANUP(struct btf, btf__free)

struct type_extract {
    const struct btf *source;
    struct btf *target;
    uint32_t *ids; /* in the target, of each type of the source; 0 until it is there */
    bool failed;
};

/* Of a type that a relocation may name, without its ___flavour. 0 for any other. */
static uint64_t hash_name(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    if (!type->name_off ||
        !(btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type)))
        return 0;
    const char *name = btf__name_by_offset(btf, type->name_off);
    const char *flavour = strstr(name + 1, "___");
    return XXH3_64bits(name, flavour ? (size_t)(flavour - name) : strlen(name));
}

/* Adding a type moves the others, so it is sought anew for each change. */
static struct btf_type *copied(const struct type_extract *extract, uint32_t id)
{
    return (struct btf_type *)btf__type_by_id(extract->target, extract->ids[id]);
}

static uint32_t copy_type(struct type_extract *extract, uint32_t id)
{
    if (!id || extract->ids[id])
        return extract->ids[id];
    const struct btf_type *type = btf__type_by_id(extract->source, id);
    int added = btf__add_type(extract->target, extract->source, type);
    if (added < 0) {
        extract->failed = true;
        return 0;
    }
    extract->ids[id] = (uint32_t)added;
    if (btf_is_ptr(type)) {
        copied(extract, id)->type = 0;
    } else if (btf_is_mod(type) || btf_is_typedef(type)) {
        bool is_function = btf_is_func_proto(btf__type_by_id(extract->source, type->type));
        uint32_t inner = is_function ? 0 : copy_type(extract, type->type);
        copied(extract, id)->type = inner;
    } else if (btf_is_array(type)) {
        uint32_t element = copy_type(extract, btf_array(type)->type);
        uint32_t index = copy_type(extract, btf_array(type)->index_type);
        *btf_array(copied(extract, id)) =
            (struct btf_array){element, index, btf_array(type)->nelems};
    }
    for (uint16_t i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        uint32_t member = copy_type(extract, btf_members(type)[i].type);
        btf_members(copied(extract, id))[i].type = member;
    }
    return extract->ids[id];
}

int write_wanted_types(const struct btf *kernel, const struct btf *object, int fd)
{
    CLEANUP(map_deinit) struct map names = {0};
    CLEANUP(btf__free_scoped) struct btf *target = btf__new_empty();
    uint32_t count = btf__type_cnt(kernel);
    AUTO_FREE uint32_t *ids = calloc(count, sizeof *ids);
    struct type_extract extract = {kernel, target, ids, !target || !ids};
    for (uint32_t id = 1; object && id < btf__type_cnt(object); id++) {
        uint64_t hash = hash_name(object, id);
        extract.failed |= hash && !map_put(&names, hash, &names);
    }
    for (uint32_t id = 1; !extract.failed && id < count; id++) {
        uint64_t hash = hash_name(kernel, id);
        if (hash && map_get(&names, hash))
            copy_type(&extract, id);
    }
    uint32_t size;
    const void *bytes = extract.failed ? NULL : btf__raw_data(target, &size);
    if (!bytes)
        return ENOMEM;
    return ftruncate(fd, 0) || lseek(fd, 0, SEEK_SET) ? errno : write_all(fd, bytes, size);
}
