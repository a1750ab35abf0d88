/* From a linker's symbol to the name that a programmer knows the function by. */
#pragma once

#include "base/arena.h"

enum {
    SYMBOL_LENGTH_MAX = 4096
};

/*
 * Drops the version and the suffixes of compiler-made copies (".cold", ".isra.0"), and demangles
 * C++ and Rust, without parameters or hash. NULL only when there is no memory.
 */
const char *demangle(const char *symbol, struct arena *arena);
