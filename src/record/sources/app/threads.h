/* Turns the thread ids that a program claims into the recorder's own, and checks them. */
#pragma once

#include "base/map.h"
#include "model/app_wire.h"
#include "record/sources/source.h"

/* For a thread that has gone without trace, or that is not the program's to speak for. */
#define TID_UNKNOWN (-1)

struct thread_ids {
    struct session *session;
    uint64_t pid_namespace;
    struct map by_own_id; /* (pid, id in its own namespace) to id; for other namespaces only */
    struct map by_id;     /* the reverse, to forget them by */
};

void thread_ids_init(struct thread_ids *ids, struct session *session);
void thread_ids_deinit(struct thread_ids *ids);
void thread_ids_follow(struct thread_ids *ids, const struct process_change *change);

/* `pid` is from the kernel, and the rest is the program's word. */
struct task thread_ids_resolve(struct thread_ids *ids, int32_t pid, const struct app_hello *hello,
                               const struct app_thread *claim);

/* The same thread as the kernel last named it, if the recording knows; otherwise `task`. */
const struct task *thread_ids_current(const struct thread_ids *ids, const struct task *task);
