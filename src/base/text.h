/* Small tests of C strings. */
#pragma once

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
