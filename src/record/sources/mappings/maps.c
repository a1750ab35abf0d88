#include "record/sources/mappings/maps.h"

#define DELETED_SUFFIX " (deleted)"

void maps_keep_executable(struct buffer *maps)
{
    if (!maps->size)
        return;
    char *text = (char *)maps->data, *end = text + maps->size, *kept = text;
    for (char *line = text, *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
         line = newline + 1) {
        *newline = '\0';
        const char *permissions = strchrnul(line, ' ');
        if (newline - permissions > (ptrdiff_t)strlen(" r-xp ") && permissions[3] == 'x') {
            memmove(kept, line, (size_t)(newline + 1 - line));
            kept += newline + 1 - line;
        }
    }
    maps->size = (size_t)(kept - text);
}

void maps_restore_path(char *path)
{
    size_t length = strlen(path), suffix = strlen(DELETED_SUFFIX);
    if (length > suffix && !strcmp(path + length - suffix, DELETED_SUFFIX))
        path[length - suffix] = '\0';
}

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH" */
bool maps_next(struct buffer *maps, size_t *at, struct listed_mapping *mapping)
{
    if (*at >= maps->size)
        return false;
    char *line = (char *)maps->data + *at;
    *at += strlen(line) + 1;
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + 1, &line, 16);
    mapping->offset = strtoull(line + strlen(" r-xp"), &line, 16);
    mapping->inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
    char *path = line + strspn(line, " ");
    maps_restore_path(path);
    for (char *escape; (escape = strstr(path, "\\012"));) {
        *escape = '\n';
        memmove(escape + 1, escape + 4, strlen(escape + 4) + 1);
    }
    mapping->path = path;
    return true;
}
