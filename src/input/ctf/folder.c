#include "input/ctf/folder.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <xxhash.h>

#define INDEX_MAGIC 0xc1f1dcc1
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)

enum {
    FOLDER_DEPTH_MAX = 16,
    ENTRIES_MAX = 1 << 20,
    METADATA_SIZE_MAX = 64 << 20,
};

static struct error *cannot_read(const struct ctf_folder *folder, const char *path)
{
    return error_system(errno, "cannot read %s in %s", path, folder->common->name);
}

/* The chunks of a rotated session mostly have the same metadata. */
static struct error *intern_schema(struct ctf_folder *folder, struct buffer *text, const char *path,
                                   struct schema **result)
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

/* *result is NULL if the folder has no metadata. */
static struct error *load_schema(struct ctf_folder *folder, const char *prefix,
                                 struct schema **result)
{
    char path[PATH_MAX + sizeof "metadata"];
    snprintf(path, sizeof path, "%smetadata", prefix);
    *result = NULL;
    AUTO_CLOSE int fd = openat(folder->common->folder, path, OPEN_FLAGS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return errno == ENOENT ? NULL : cannot_read(folder, path);
    if (!S_ISREG(status.st_mode))
        return NULL;
    if (status.st_size > METADATA_SIZE_MAX)
        return error_failed("%s in %s is larger than %d MiB, which is not supported", path,
                            folder->common->name, METADATA_SIZE_MAX >> 20);
    AUTO_BUFFER struct buffer text = {0};
    if (!buffer_room(&text, (size_t)status.st_size))
        return error_no_memory();
    ssize_t count = read(fd, text.data, (size_t)status.st_size);
    if (count < 0)
        return cannot_read(folder, path);
    text.size = (size_t)count;
    folder->bytes += text.size;
    struct error *error = ctf_schema_unpack_text(&text, path, &folder->common->damage);
    error = error ? error : intern_schema(folder, &text, path, result);
    return error ? error_wrap(error, "%s", folder->common->name) : NULL;
}

/* Only LTTng's index shows that a file was cut between two packets. 0 if there is none. */
static uint64_t indexed_size(const struct ctf_folder *folder, const char *prefix, const char *name)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%sindex/%s.idx", prefix, name);
    AUTO_CLOSE int fd = openat(folder->common->folder, path, OPEN_FLAGS);
    uint32_t header[4]; /* a magic number, two for the version, and the size of an entry */
    uint64_t last[2];   /* an offset in bytes, and a size in bits */
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0 || pread(fd, header, sizeof header, 0) != sizeof header ||
        be32toh(header[0]) != INDEX_MAGIC || be32toh(header[3]) < sizeof last)
        return 0;
    off_t entry_size = be32toh(header[3]),
          count = (status.st_size - (off_t)sizeof header) / entry_size;
    if (count <= 0 || pread(fd, last, sizeof last,
                            (off_t)sizeof header + (count - 1) * entry_size) != sizeof last)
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
    file.path = arena_copy_text(&folder->arena, file.path);
    if (!file.path)
        return error_no_memory();
    TRY(stream_file_identify(folder->common, &file));
    return ARRAY_PUSH(&folder->files, file) ? NULL : error_no_memory();
}

static struct error *scan(struct ctf_folder *folder, const char *prefix, unsigned depth);

static struct error *visit(struct ctf_folder *folder, const char *prefix, const char *name,
                           struct schema *schema, unsigned depth)
{
    if (++folder->entries_seen > ENTRIES_MAX)
        return error_failed("%s holds more than %d files\nname a folder nearer to the trace",
                            folder->common->name, ENTRIES_MAX);
    char path[PATH_MAX];
    struct stat status;
    int length = snprintf(path, sizeof path - 1, "%s%s", prefix, name);
    if (length >= PATH_MAX - 1 ||
        fstatat(folder->common->folder, path, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return NULL;
    /* A link may lead to a stream's file. One to a folder could lead in a circle. */
    if (S_ISDIR(status.st_mode)) {
        memcpy(path + length, "/", 2);
        return depth < FOLDER_DEPTH_MAX ? scan(folder, path, depth + 1) : NULL;
    }
    if (!schema || !strcmp(name, "metadata") ||
        fstatat(folder->common->folder, path, &status, 0) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    return add_file(folder, (struct stream_file){path, (uint64_t)status.st_size, schema},
                    indexed_size(folder, prefix, name));
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Nor does anything but the index show that a stream's whole file is gone. */
static void find_missing_files(struct ctf_folder *folder, const char *prefix)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%sindex", prefix);
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder->common->folder, path, &entries, is_visible, versionsort);
    for (int i = 0; i < count; i++) {
        char *name = entries[i]->d_name, *suffix = strrchr(name, '.');
        if (suffix && strcmp(suffix, ".idx") == 0) {
            *suffix = 0;
            snprintf(path, sizeof path, "%s%s", prefix, name);
            if (faccessat(folder->common->folder, path, F_OK, 0) != 0 &&
                indexed_size(folder, prefix, name))
                damage_note(&folder->common->damage, "%s is missing, though it has an index", path);
        }
        free(entries[i]);
    }
}

/* `prefix` is empty, or ends with a slash. */
static struct error *scan(struct ctf_folder *folder, const char *prefix, unsigned depth)
{
    struct schema *schema;
    TRY(load_schema(folder, prefix, &schema));
    if (schema)
        find_missing_files(folder, prefix);
    AUTO_FREE struct dirent **entries = NULL;
    const char *path = prefix[0] ? prefix : ".";
    int count = scandirat(folder->common->folder, path, &entries, is_visible, versionsort);
    struct error *error = count < 0 ? cannot_read(folder, path) : NULL;
    for (int i = 0; i < count; i++) {
        error = error ? error : visit(folder, prefix, entries[i]->d_name, schema, depth);
        free(entries[i]);
    }
    return error;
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
    TRY(scan(folder, "", 0));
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
    arena_deinit(&folder->arena);
}
