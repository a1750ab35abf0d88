/* Small tests of C strings. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

/* False for a text that is NULL. */
static inline bool starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

/* The rest of the text, or NULL if it does not start so. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
    return starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

/* A list that ends with NULL. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Whether the text, which may be NULL, matches one of the globs. The flags are fnmatch's. */
static inline bool matches_any(const char *text, const char *const *globs, int flags)
{
    for (; text && *globs; globs++)
        if (fnmatch(*globs, text, flags) == 0)
            return true;
    return false;
}
