#include "input/ctf/folder.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <xxhash.h>

#define INDEX_MAGIC 0xc1f1dcc1

enum {
    METADATA_SIZE_MAX = 64 << 20,
};

/* The chunks of a rotated session mostly have the same metadata. */
static struct error *intern_schema(struct ctf_folder *folder, struct buffer *text, const char *path,
                                   struct ctf_schema **result)
{
    uint64_t hash = XXH64(text->data, text->size, 0);
    for (size_t i = 0; i < folder->schemas.count; i++) {
        *result = folder->schemas.items[i];
        if ((*result)->hash == hash)
            return NULL;
    }
    if (!ARRAY_RESERVE(&folder->schemas, folder->schemas.count + 1))
        return error_no_memory();
    TRY(ctf_schema_create(text, path, &folder->common->damage, result));
    (*result)->hash = hash;
    folder->schemas.items[folder->schemas.count++] = *result;
    return NULL;
}

static struct error *load_schema(struct ctf_folder *folder, const struct folder_member *metadata,
                                 struct ctf_schema **result)
{
    const char *path = metadata->path;
    if (metadata->size > METADATA_SIZE_MAX)
        return error_failed("%s in %s is larger than %d MiB, which is not supported", path,
                            folder->common->name, METADATA_SIZE_MAX >> 20);
    AUTO_BUFFER struct buffer text = {0};
    if (!buffer_room(&text, metadata->size))
        return error_no_memory();
    ssize_t count =
        input_folder_read(folder->common->folder, metadata, text.data, metadata->size, 0);
    if (count < 0)
        return error_system(errno, "cannot read %s in %s", path, folder->common->name);
    text.size = (size_t)count;
    folder->bytes += text.size;
    struct error *error = ctf_schema_unpack_text(&text, path, &folder->common->damage);
    error = error ? error : intern_schema(folder, &text, path, result);
    return error ? error_wrap(error, "%s", folder->common->name) : NULL;
}

/* Only LTTng's index shows that a file was cut between two packets. 0 if there is none. */
static uint64_t indexed_size(const struct input_folder *files, const struct folder_member *index)
{
    uint32_t header[4]; /* a magic number, two for the version, and the size of an entry */
    uint64_t last[2];   /* an offset in bytes, and a size in bits */
    if (!index || input_folder_read(files, index, header, sizeof header, 0) != sizeof header ||
        be32toh(header[0]) != INDEX_MAGIC || be32toh(header[3]) < sizeof last)
        return 0;
    uint64_t entry_size = be32toh(header[3]), count = (index->size - sizeof header) / entry_size;
    if (!count || input_folder_read(files, index, last, sizeof last,
                                    sizeof header + (count - 1) * entry_size) != sizeof last)
        return 0;
    return be64toh(last[0]) + be64toh(last[1]) / 8;
}

static struct error *add_file(struct ctf_folder *folder, struct stream_file file, uint64_t expected)
{
    folder->bytes += file.size;
    if (file.size < expected)
        damage_note(&folder->common->damage,
                    "%s has %" PRIu64 " of the %" PRIu64 " bytes that its index lists", file.path,
                    file.size, expected);
    if (!file.size)
        return NULL;
    if (!file.schema->streams.count) {
        damage_note(&folder->common->damage, "%s is of no stream that is declared", file.path);
        return NULL;
    }
    TRY(stream_file_identify(folder->common, &file));
    return ARRAY_PUSH(&folder->files, file) ? NULL : error_no_memory();
}

/* Nor does anything but the index show that a stream's whole file is gone. */
static void check_index(struct ctf_folder *folder, const struct folder_member *index)
{
    const struct input_folder *files = folder->common->folder;
    const char *path = index->path, *name = basename(path), *suffix = strrchr(name, '.');
    int prefix = path_folder_length(path) - (int)strlen("index/");
    if (prefix < 0 || strncmp(path + prefix, "index/", strlen("index/")) != 0 || !suffix ||
        strcmp(suffix, ".idx") != 0)
        return;
    int stem = (int)(suffix - name);
    if (input_folder_find(files, "%.*smetadata", prefix, path) &&
        !input_folder_find(files, "%.*s%.*s", prefix, path, stem, name) &&
        indexed_size(files, index))
        damage_note(&folder->common->damage, "%.*s%.*s is missing, though it has an index", prefix,
                    path, stem, name);
}

/* Each file beside a file named metadata is a stream of that trace. `schemas` is by metadata. */
static struct error *visit(struct ctf_folder *folder, const struct folder_member *member,
                           struct map *schemas)
{
    const struct input_folder *files = folder->common->folder;
    const char *path = member->path;
    int prefix = path_folder_length(path);
    const struct folder_member *metadata = input_folder_find(files, "%.*smetadata", prefix, path);
    if (!metadata) {
        check_index(folder, member);
        return NULL;
    }
    struct ctf_schema *schema = map_get(schemas, (uintptr_t)metadata);
    if (!schema)
        TRY(load_schema(folder, metadata, &schema));
    if (!map_put(schemas, (uintptr_t)metadata, schema))
        return error_no_memory();
    if (member == metadata)
        return NULL;
    const struct folder_member *index =
        input_folder_find(files, "%.*sindex/%s.idx", prefix, path, path + prefix);
    return add_file(folder, (struct stream_file){path, member->size, schema, member},
                    indexed_size(files, index));
}

static int compare_files(const void *left_pointer, const void *right_pointer)
{
    const struct stream_file *left = left_pointer, *right = right_pointer;
    if (left->identity != right->identity)
        return left->identity < right->identity ? -1 : 1;
    if (left->begin != right->begin)
        return left->begin < right->begin ? -1 : 1;
    return strverscmp(left->path, right->path);
}

struct error *ctf_folder_scan(struct ctf_folder *folder)
{
    const struct input_folder *files = folder->common->folder;
    CLEANUP(map_deinit) struct map schemas = {0};
    for (size_t i = 0; i < files->members.count; i++)
        TRY(visit(folder, &files->members.items[i], &schemas));
    if (folder->files.count)
        qsort(folder->files.items, folder->files.count, sizeof *folder->files.items, compare_files);
    return NULL;
}

void ctf_folder_deinit(struct ctf_folder *folder)
{
    for (size_t i = 0; i < folder->schemas.count; i++)
        ctf_schema_destroy(folder->schemas.items[i]);
    free(folder->schemas.items);
    free(folder->files.items);
}
