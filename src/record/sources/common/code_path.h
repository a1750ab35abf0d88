/* The path of a file that a kernel program has named. */
#pragma once

#include "record/sources/common/stack_mappings_wire.h"

struct path_room {
    char text[CODE_NAMES_MAX + CODE_NAME_MAX + sizeof "..."];
};

/* From the root of the mount namespace. `inner` gets the part below the process's own root. */
const char *code_piece_path(const struct code_piece *code, struct path_room *room,
                            const char **inner);
