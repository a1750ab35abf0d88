/* Finds a shared library by a short name, as the dynamic loader would. */
#pragma once

#include "binary/elf_file.h"

/* Whether "libc", "libc.so" or "libc.so.6" stands for this file name. */
bool library_name_matches(const char *name, const char *file_name);

/*
 * Searches the run path of `program`, which may be no file, LD_LIBRARY_PATH, the loader's cache and
 * the usual directories. `path` has PATH_MAX bytes.
 */
bool library_find(const char *name, const struct elf_file *program, const char *program_path,
                  char *path);
