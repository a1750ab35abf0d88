/* Clean-up at the end of a scope, so that error paths are plain returns. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines FUNCTION_scoped for use as `CLEANUP(FUNCTION_scoped) TYPE *name = NULL;`. */
#define DEFINE_CLEANUP(type, function)                                                             \
    static inline void function##_scoped(__typeof__(type) **pointer)                               \
    {                                                                                              \
        if (*pointer)                                                                              \
            function(*pointer);                                                                    \
    }

DEFINE_CLEANUP(FILE, fclose)
DEFINE_CLEANUP(DIR, closedir)

static inline void free_scoped(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_scoped(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

#define AUTO_FREE CLEANUP(free_scoped)
#define AUTO_CLOSE CLEANUP(close_scoped)
#define AUTO_FCLOSE CLEANUP(fclose_scoped)
#define AUTO_CLOSEDIR CLEANUP(closedir_scoped)

/* Moves ownership out of a scoped variable. */
#define TAKE(pointer)                                                                              \
    ({                                                                                             \
        __auto_type taken_ = (pointer);                                                            \
        (pointer) = NULL;                                                                          \
        taken_;                                                                                    \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
