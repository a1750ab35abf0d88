#include "kernel/bpf/type_index.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/io.h"

#define BUCKETS (1U << 15)
#define FUNCTION_PREFIX "bpf_"

DEFINE_CLEANUP(struct btf, btf__free)

struct type_extract {
    const struct btf *source;
    struct btf *target;
    uint32_t *ids; /* in the target, of each type of the source; 0 until it is there */
    bool failed;
};

static bool is_relocatable(const struct btf_type *type)
{
    return type->name_off &&
           (btf_is_composite(type) || btf_is_any_enum(type) || btf_is_typedef(type));
}

/* The length of a name without its ___flavour, which a relocation ignores. */
static size_t essential_length(const char *name)
{
    size_t length = 1;
    while (name[length] &&
           (name[length] != '_' || name[length + 1] != '_' || name[length + 2] != '_'))
        length++;
    return length;
}

static uint32_t *bucket_of(const struct type_index *index, const char *name)
{
    return &index->buckets[XXH3_64bits(name, essential_length(name)) % BUCKETS];
}

static const char *name_of(const struct btf *types, uint32_t id)
{
    return btf__name_by_offset(types, btf__type_by_id(types, id)->name_off);
}

/* From Linux 6.16 the file can be mapped. Reading it takes a system call for each page. */
static struct btf *parse_types(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return NULL;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return btf__parse_raw(path);
    struct btf *types = btf__new(bytes, (uint32_t)status.st_size);
    munmap(bytes, (size_t)status.st_size);
    return types;
}

int type_index_read(struct type_index *index, const char *path)
{
    index->types = parse_types(path);
    if (!index->types)
        return errno;
    uint32_t count = btf__type_cnt(index->types);
    index->buckets = calloc(BUCKETS + count, sizeof *index->buckets);
    if (!index->buckets) {
        type_index_deinit(index);
        return ENOMEM;
    }
    index->next = index->buckets + BUCKETS;
    for (uint32_t id = count - 1; id; id--) {
        const struct btf_type *type = btf__type_by_id(index->types, id);
        if (!is_relocatable(type) && !btf_is_func(type) && !btf_is_datasec(type))
            continue;
        const char *name = btf__name_by_offset(index->types, type->name_off);
        if (btf_is_func(type) && strncmp(name, FUNCTION_PREFIX, strlen(FUNCTION_PREFIX)) != 0)
            continue;
        uint32_t *bucket = bucket_of(index, name);
        index->next[id] = *bucket;
        *bucket = id;
    }
    return 0;
}

void type_index_deinit(struct type_index *index)
{
    btf__free(index->types);
    free(index->buckets);
    *index = (struct type_index){0};
}

uint32_t type_index_find(const struct type_index *index, unsigned kind, const char *prefix,
                         const char *name, uint32_t after)
{
    char whole[256];
    if (!index->types || snprintf(whole, sizeof whole, "%s%s", prefix, name) <= 0)
        return 0;
    uint32_t id = *bucket_of(index, whole);
    while (id && (id <= after || btf_kind(btf__type_by_id(index->types, id)) != kind ||
                  strcmp(name_of(index->types, id), whole) != 0))
        id = index->next[id];
    return id;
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

static void copy_namesakes(struct type_extract *extract, const struct type_index *index,
                           const char *name)
{
    size_t length = essential_length(name);
    for (uint32_t id = *bucket_of(index, name); id; id = index->next[id]) {
        const char *other = name_of(index->types, id);
        if (is_relocatable(btf__type_by_id(index->types, id)) &&
            essential_length(other) == length && memcmp(other, name, length) == 0)
            copy_type(extract, id);
    }
}

int type_index_write_wanted(const struct type_index *index, const struct btf *object, int fd)
{
    CLEANUP(btf__free_scoped) struct btf *target = btf__new_empty();
    AUTO_FREE uint32_t *ids = calloc(btf__type_cnt(index->types), sizeof *ids);
    struct type_extract extract = {index->types, target, ids, !target || !ids};
    for (uint32_t id = 1; object && !extract.failed && id < btf__type_cnt(object); id++)
        if (is_relocatable(btf__type_by_id(object, id)))
            copy_namesakes(&extract, index, name_of(object, id));
    uint32_t size;
    const void *bytes = extract.failed ? NULL : btf__raw_data(target, &size);
    if (!bytes)
        return ENOMEM;
    return ftruncate(fd, 0) || lseek(fd, 0, SEEK_SET) ? errno : write_all(fd, bytes, size);
}
