/* Reads an archive's members with libarchive, to which a compressed file is an archive of one. */
#include <limits.h>
#include <locale.h>

#include "input/packed/layer.h"
#include "input/packed/libarchive.h"

struct member_link {
    const char *path, *target;
};

struct archive_reading {
    struct packed_layer *layer;
    struct input_folder *members;
    struct libarchive library;
    struct archive *archive;
    struct error *failure; /* of reading the source */
    ARRAY(struct member_link) links;
    bool has_ended;
};

static la_ssize_t read_source(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    struct archive_reading *reading = context;
    struct packed_layer *layer = reading->layer;
    size_t count = 0;
    *data = layer->in;
    if (!reading->failure)
        reading->failure =
            input_file_read(layer->source, NULL, layer->in, PACKED_BLOCK_SIZE, &count);
    return reading->failure ? -1 : (la_ssize_t)count;
}

static la_int64_t seek_source(struct archive *archive, void *context, la_int64_t offset, int whence)
{
    (void)archive;
    struct input_file *source = ((struct archive_reading *)context)->layer->source;
    uint64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? source->offset : source->size;
    if (base + (uint64_t)offset > source->size)
        return ARCHIVE_FATAL;
    source->offset = base + (uint64_t)offset;
    return (la_int64_t)source->offset;
}

/* `place` is the member that is damaged, if any. */
static void note_fault(struct archive_reading *reading, const char *place, la_ssize_t result)
{
    const char *reason = reading->library.error_string(reading->archive) ?: "it is cut short";
    damage_note(reading->layer->damage, "cannot unpack all of %s: %.*s", place ?: "it",
                (int)strcspn(reason, "\n"), reason);
    reading->has_ended |= result == ARCHIVE_FATAL || !place;
}

/*
 * Follows `path` from the folder in `result`, which is empty or ends with a slash, and leaves
 * the path from the archive's top there. Windows may have written backslashes.
 */
static bool follow_path(char result[PATH_MAX], const char *path)
{
    size_t length = strlen(result);
    while (*(path += strspn(path, "/\\"))) {
        size_t part = strcspn(path, "/\\");
        if (part == 2 && strncmp(path, "..", 2) == 0) {
            result[length - (length > 0)] = 0;
            length = (size_t)path_folder_length(result);
        } else if (part != 1 || path[0] != '.') {
            if (length + part + 1 >= PATH_MAX)
                return false;
            memcpy(result + length, path, part);
            length += part;
            result[length++] = '/';
        }
        path += part;
    }
    result[length - (length > 0)] = 0;
    return true;
}

static struct error *copy_data(struct archive_reading *reading, const char *path)
{
    for (;;) {
        la_ssize_t count =
            reading->library.read_data(reading->archive, reading->layer->out, PACKED_BLOCK_SIZE);
        if (count < 0)
            note_fault(reading, path, count);
        if (count <= 0)
            return NULL;
        TRY(scratch_append(reading->layer, (size_t)count));
    }
}

/* A hard link names its target from the archive's top, and a symbolic one from its own folder. */
static struct error *add_link(struct archive_reading *reading, const char *path, const char *hard,
                              const char *symbolic)
{
    char target[PATH_MAX];
    snprintf(target, sizeof target, "%.*s", hard ? 0 : path_folder_length(path), path);
    if (!follow_path(target, hard ?: symbolic ?: ""))
        target[0] = 0;
    struct arena *arena = &reading->members->paths;
    struct member_link link = {arena_copy_text(arena, path), arena_copy_text(arena, target)};
    return link.path && link.target && ARRAY_PUSH(&reading->links, link) ? NULL : error_no_memory();
}

static struct error *add_member(struct archive_reading *reading, struct archive_entry *entry)
{
    const struct libarchive *library = &reading->library;
    struct packed_layer *layer = reading->layer;
    const char *stored = library->entry_pathname(entry), *hard = library->entry_hardlink(entry);
    char path[PATH_MAX] = "";
    if (!stored || !follow_path(path, stored)) {
        damage_note(layer->damage, "a file in it has a name that cannot be read");
        return NULL;
    }
    if (input_folder_ignores(basename(path)) || strstr(path, "__MACOSX/"))
        return NULL;
    if (hard || library->entry_filetype(entry) == AE_IFLNK)
        return add_link(reading, path, hard, library->entry_symlink(entry));
    if (library->entry_filetype(entry) != AE_IFREG)
        return NULL;
    if (library->entry_is_encrypted(entry))
        return error_failed("%s is encrypted\nunpack it yourself", layer->source->name);
    TRY(scratch_check(layer, (uint64_t)library->entry_size(entry)));
    uint64_t origin = layer->written;
    TRY(copy_data(reading, path));
    struct timespec modified = {library->entry_mtime(entry), library->entry_mtime_nsec(entry)};
    return input_folder_add(
        reading->members, (struct folder_member){path, layer->written - origin, origin, modified});
}

/* A link is followed only to a file of the same archive. */
static struct error *resolve_links(struct archive_reading *reading)
{
    struct input_folder *members = reading->members;
    input_folder_sort(members);
    struct input_folder files = *members; /* without the links, so that it stays in order */
    for (size_t i = 0; i < reading->links.count; i++) {
        struct member_link link = reading->links.items[i];
        files.members.items = members->members.items;
        const struct folder_member *target = input_folder_find(&files, "%s", link.target);
        if (target)
            TRY(input_folder_add(
                members,
                (struct folder_member){link.path, target->size, target->origin, target->modified}));
        else
            input_file_warn(reading->layer->source,
                            "%s in %s is a link to no file in it, and is left out", link.path,
                            members->name);
    }
    input_folder_sort(members);
    return NULL;
}

static int open_archive(struct archive_reading *reading)
{
    const struct libarchive *library = &reading->library;
    struct archive *archive = reading->archive;
    if (reading->layer->packing == PACKING_TAR) {
        library->read_support_format_tar(archive);
    } else if (reading->layer->packing == PACKING_ZIP) {
        library->read_support_format_zip(archive);
        library->read_set_seek_callback(archive, seek_source);
    } else {
        library->read_support_format_raw(archive);
        library->read_support_filter_bzip2(archive);
        library->read_support_filter_xz(archive);
        library->read_support_filter_zstd(archive);
    }
    return library->read_open(archive, reading, NULL, read_source, NULL);
}

static struct error *read_all(struct archive_reading *reading)
{
    const struct libarchive *library = &reading->library;
    struct archive *archive = reading->archive;
    enum packing packing = reading->layer->packing;
    int result = open_archive(reading);
    if (result < ARCHIVE_WARN)
        note_fault(reading, NULL, result);
    while (!reading->has_ended) {
        struct archive_entry *entry;
        result = library->read_next_header(archive, &entry);
        if (result == ARCHIVE_EOF)
            break;
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            note_fault(reading, NULL, result);
        else
            TRY(packing == PACKING_COMPRESSED ? copy_data(reading, NULL)
                                              : add_member(reading, entry));
    }
    /* libarchive does not miss a tar's end mark, which alone shows a cut between two members. */
    if (packing == PACKING_TAR && result == ARCHIVE_EOF &&
        library->filter_bytes(archive, 0) == library->read_header_position(archive))
        damage_note(reading->layer->damage, "the archive is cut short, so files may be missing");
    return resolve_links(reading);
}

struct error *unpack_members(struct packed_layer *layer, struct input_folder *members)
{
    struct archive_reading reading = {layer, members};
    struct error *error = libarchive_load(&reading.library);
    if (error)
        return error_wrap(error, "cannot unpack %s", layer->source->name);
    reading.archive = reading.library.read_new();
    if (!reading.archive)
        return error_no_memory();
    /* libarchive gives names in the thread's character set, and none that does not fit it. */
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(unicode);
    error = read_all(&reading);
    reading.library.read_free(reading.archive);
    uselocale(before);
    if (unicode)
        freelocale(unicode);
    free(reading.links.items);
    if (!reading.failure)
        return error;
    error_destroy(error);
    return reading.failure;
}
