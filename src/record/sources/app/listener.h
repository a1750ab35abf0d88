/* The sockets at which programs reach a recorder. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Where a process can be listened to: abstract sockets are of one network namespace, and a
 * process in a user namespace trusts only a peer whom it can identify. */
struct vantage {
    uint64_t network; /* the namespace's inode number */
    uid_t user;
};

struct vantage vantage_of_self(void);

/* The recorder's own if the process cannot be inspected. */
struct vantage vantage_of(int32_t pid, struct vantage own);

struct app_listener {
    struct vantage vantage;
    char name[48];
    int private;
    int beacon; /* a datagram socket of the same name, which shows the recorder to be alive */
    int public; /* -1 if every public name is taken */
    unsigned slot;
};

/* With a `pid`, in that process's network namespace. Without, in the recorder's own, and then the
 * public name refuses callers until listener_publish. */
struct error *listener_open(struct app_listener *listener, struct vantage vantage, int32_t pid);
void listener_publish(const struct app_listener *listener);
void listener_close(const struct app_listener *listener);

/*
 * A listening socket, or -1, whose only name is /proc/PID/fd/HANDLE. That reaches across network
 * namespaces, and leaves nothing behind.
 */
int listen_through_proc(int *handle);
