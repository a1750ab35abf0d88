#include "base/maps.h"

#include "base/io.h"
#include "base/proc.h"

#define DELETED_SUFFIX " (deleted)"

int maps_read(struct buffer *maps, int32_t pid, int32_t *tid)
{
    int32_t shown_by = pid;
    int code = read_file(maps, "/proc/%d/maps", pid);
    AUTO_CLOSEDIR DIR *threads = code || maps->size ? NULL : proc_open_threads(pid);
    for (int32_t other; !maps->size && (other = proc_next_id(threads));)
        if (!read_file(maps, "/proc/%d/maps", other) && maps->size)
            shown_by = other;
    if (code)
        maps->size = 0;
    if (tid)
        *tid = shown_by;
    return code;
}

void maps_keep_executable(struct buffer *maps)
{
    if (!maps->size)
        return;
    char *text = (char *)maps->data, *end = text + maps->size, *kept = text;
    for (char *line = text, *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
         line = newline + 1) {
        const char *permissions = memchr(line, ' ', (size_t)(newline - line)) ?: newline;
        if (newline - permissions > (ptrdiff_t)strlen(" r-xp ") && permissions[3] == 'x') {
            memmove(kept, line, (size_t)(newline + 1 - line));
            kept += newline + 1 - line;
        }
    }
    maps->size = (size_t)(kept - text);
}

bool maps_restore_path(char *path)
{
    size_t length = strlen(path), suffix = strlen(DELETED_SUFFIX);
    bool is_deleted = length > suffix && !strcmp(path + length - suffix, DELETED_SUFFIX);
    if (is_deleted)
        path[length - suffix] = '\0';
    return is_deleted;
}

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH" */
bool maps_next(struct buffer *maps, size_t *at, struct listed_mapping *mapping)
{
    char *newline = *at < maps->size ? memchr(maps->data + *at, '\n', maps->size - *at) : NULL;
    if (!newline)
        return false;
    char *line = (char *)maps->data + *at;
    *newline = '\0';
    *at += (size_t)(newline + 1 - line);
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + 1, &line, 16);
    mapping->offset = strtoull(line + strlen(" r-xp"), &line, 16);
    mapping->inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
    char *path = line + strspn(line, " ");
    mapping->is_deleted = maps_restore_path(path);
    for (char *escape; (escape = strstr(path, "\\012"));) {
        *escape = '\n';
        memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
    }
    mapping->path = path;
    return true;
}
