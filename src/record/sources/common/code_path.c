#include "record/sources/common/code_path.h"

#include <string.h>

#include "base/macros.h"

const char *code_piece_path(const struct code_piece *code, struct path_room *room,
                            const char **inner)
{
    char *path = room->text + sizeof room->text - 1;
    *path = '\0';
    const char *inner_path = NULL;
    size_t size = MIN(code->names_size, sizeof code->names);
    for (size_t at = 0; at < size;) {
        size_t length = strnlen(code->names + at, size - at - 1);
        path -= length + 1;
        path[0] = '/';
        memcpy(path + 1, code->names + at, length);
        at += length + 1;
        if (at == code->inner_size)
            inner_path = path;
    }
    if (!code->path_is_whole) {
        path -= 3;
        memset(path, '.', 3);
    }
    *inner = inner_path ?: path;
    return path;
}
