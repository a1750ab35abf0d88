#include "record/flight/parts.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#define EXTENSION ".weft"

static size_t stem_length(const char *path)
{
    size_t length = strlen(path), suffix = strlen(EXTENSION);
    return length > suffix && !strcmp(path + length - suffix, EXTENSION) ? length - suffix : length;
}

static uint64_t highest_number(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    AUTO_FREE char *folder_path = slash ? strndup(path, (size_t)(name - path)) : strdup(".");
    AUTO_CLOSEDIR DIR *folder = folder_path ? opendir(folder_path) : NULL;
    size_t stem = stem_length(name);
    uint64_t highest = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (strncmp(entry->d_name, name, stem) != 0 || entry->d_name[stem] != '-')
            continue;
        char *rest;
        uint64_t number = strtoull(entry->d_name + stem + 1, &rest, 10);
        if (number <= UINT32_MAX && strcmp(rest, name + stem) == 0)
            highest = MAX(highest, number);
    }
    return highest;
}

struct error *parts_init(struct parts *parts, const char *path)
{
    struct stat status;
    if (!path || strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return error_usage("--ring and --rotate write several files, and '%s' is no file's name\n"
                           "give one with -o, such as: -o trace.weft",
                           path ? path : "-");
    /* A folder that cannot be written to must show now, and not after days. */
    CLEANUP(output_deinit) struct output trial = OUTPUT_NONE;
    TRY(output_open_reserved(&trial, path));
    *parts = (struct parts){path, .next_number = highest_number(path) + 1};
    return NULL;
}

void parts_deinit(struct parts *parts)
{
    while (parts->written.count)
        free(parts->written.items[--parts->written.count]);
    free(parts->written.items);
}

const char *parts_add(struct parts *parts)
{
    int stem = (int)stem_length(parts->path);
    char *name;
    if (!ARRAY_RESERVE(&parts->written, parts->written.count + 1) ||
        asprintf(&name, "%.*s-%03" PRIu64 "%s", stem, parts->path, parts->next_number,
                 parts->path + stem) < 0)
        return NULL;
    parts->next_number++;
    return parts->written.items[parts->written.count++] = name;
}

void parts_retract(struct parts *parts)
{
    free(parts->written.items[--parts->written.count]);
    parts->next_number--;
}

void parts_trim(struct parts *parts, size_t count)
{
    for (char **names = parts->written.items; parts->written.count > count;) {
        output_remove(names[0]);
        free(names[0]);
        memmove(names, names + 1, --parts->written.count * sizeof *names);
    }
}

struct error *part_open(struct part *part, const struct parts *parts, const char *path,
                        uint64_t start, struct attribute note)
{
    size_t count = parts->header.attribute_count;
    AUTO_FREE struct attribute *attributes = calloc(count + 1, sizeof *attributes);
    if (!attributes)
        return error_no_memory();
    memcpy(attributes, parts->header.attributes, count * sizeof *attributes);
    attributes[count] = note;
    TRY(output_open_reserved(&part->output, path));
    return sink_init(&part->sink,
                     &(struct writer_options){part->output.fd, path, start, attributes, count + 1});
}

void part_deinit(struct part *part)
{
    sink_deinit(&part->sink);
    output_deinit(&part->output);
    *part = PART_NONE;
}
