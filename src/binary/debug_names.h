/* Names the frames of a stored trace from debug files, for --debug-dir. */
#pragma once

#include "base/error.h"
#include "model/stack.h"

struct debug_names;

/* Fails if a directory cannot be read. Files are matched by build ID, or debug link and CRC. */
struct error *debug_names_create(const char *const *directories, size_t count,
                                 struct debug_names **result);
void debug_names_destroy(struct debug_names *names);
DEFINE_CLEANUP(struct debug_names, debug_names_destroy)

/* A frame may have a name already, which it keeps where no better one is found. */
struct frame_namer debug_names_namer(struct debug_names *names);
