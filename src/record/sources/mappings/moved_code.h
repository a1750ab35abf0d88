/* Recognises a binary's code that a process has copied to anonymous memory at the same address. */
#pragma once

#include "record/sources/mappings/space.h"

enum {
    DISPLACED_OBJECTS_MAX = 8
};

/* The last few objects whose code was unmapped or mapped over. Zero is none. */
struct displaced_objects {
    size_t count; /* ever */
    struct code_range ranges[DISPLACED_OBJECTS_MAX];
};

/* Before `news` replaces that part of the space: gives each moved range in it its binary. */
void moved_code_follow(struct displaced_objects *displaced, const struct space *space, int32_t pid,
                       uint64_t start, uint64_t end, code_range_list *news);

/* Gives an anonymous range this binary and bias, if the process has that file's code there. */
bool moved_code_adopt(struct code_range *range, struct binary *binary, uint64_t bias, int32_t pid);
