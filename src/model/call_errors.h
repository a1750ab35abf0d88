/* The errors of system calls. x86-64 and arm64 number them alike. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

enum {
    CALL_ERROR_MAX = 4095,
    CALL_ERROR_INTERNAL = 512, /* from here on they are the kernel's own, and libc lacks them */
};

struct call_error {
    const char *name; /* NULL if the number has none */
    const char *text;
    bool restarts; /* the program never sees it: the call starts again, or fails with EINTR */
};

static inline bool call_failed(int64_t result)
{
    return result < 0 && result >= -CALL_ERROR_MAX;
}

/* `code` is positive. */
static inline struct call_error call_error_describe(int code)
{
    static const struct call_error internal[] = {
        {"ERESTARTSYS", "To be restarted if SA_RESTART is set", true},
        {"ERESTARTNOINTR", "To be restarted", true},
        {"ERESTARTNOHAND", "To be restarted if no handler runs", true},
        {"ENOIOCTLCMD", "No such ioctl command"},
        {"ERESTART_RESTARTBLOCK", "Interrupted by a signal", true},
        {"EPROBE_DEFER", "Driver asks for the probe to be retried"},
        {"EOPENSTALE", "Open found a stale directory entry"},
        {"ENOPARAM", "Parameter not supported"},
        {NULL, NULL},
        {"EBADHANDLE", "Illegal NFS file handle"},
        {"ENOTSYNC", "Update synchronization mismatch"},
        {"EBADCOOKIE", "Cookie is stale"},
        {"ENOTSUPP", "Operation is not supported"},
        {"ETOOSMALL", "Buffer or request is too small"},
        {"ESERVERFAULT", "Untranslatable server error"},
        {"EBADTYPE", "Type not supported by the server"},
        {"EJUKEBOX", "Request will not complete before the timeout"},
        {"EIOCBQUEUED", "Request queued"},
        {"ERECALLCONFLICT", "Conflict with recalled state"},
        {"ENOGRACE", "NFS lock reclaim refused"},
    };
    size_t index = (size_t)code - CALL_ERROR_INTERNAL;
    if (index < COUNT_OF(internal))
        return internal[index];
    return (struct call_error){strerrorname_np(code), strerrordesc_np(code), false};
}

/* The positive number for a name such as "ENOENT", or 0. */
static inline int call_error_find(const char *name)
{
    static const char *const aliases[][2] = {
        {"EWOULDBLOCK", "EAGAIN"}, {"ENOTSUP", "EOPNOTSUPP"}, {"EDEADLOCK", "EDEADLK"}};
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (strcmp(name, aliases[i][0]) == 0)
            name = aliases[i][1];
    for (int code = 1; name[0] == 'E' && code < 2 * CALL_ERROR_INTERNAL; code++) {
        const char *known = call_error_describe(code).name;
        if (known && strcmp(known, name) == 0)
            return code;
    }
    return 0;
}
