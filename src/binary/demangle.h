/* From a linker's symbol to the name that a programmer knows the function by. */
#pragma once

#include <stdbool.h>

#include "base/arena.h"

enum {
    SYMBOL_LENGTH_MAX = 4096
};

/*
 * Drops the version and the suffixes of compiler-made copies (".cold", ".isra.0"), and demangles
 * C++ and Rust, without parameters or hash. NULL only when there is no memory.
 */
const char *demangle(const char *symbol, struct arena *arena);

/* A C++ symbol with its parameters, into SYMBOL_LENGTH_MAX + 1 bytes. False for any other. */
bool demangle_with_parameters(const char *symbol, char *text);

/* Whether `end` is `full`, or the part of it after some "::". */
bool name_ends_with(const char *full, const char *end);
