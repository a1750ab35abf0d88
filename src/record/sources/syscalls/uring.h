/* Work that is submitted through io_uring, as an event for each operation. */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "record/sources/common/file_names.h"
#include "record/sources/common/kernel.h"
#include "record/sources/common/kernel_fields.h"

TAILQ_HEAD(uring_operations, uring_operation);

/* Zero, then uring_init. */
struct uring_work {
    struct session *session;
    struct uring_operations pending; /* the oldest first */
    struct uring_operations spare;
    struct map by_request;
    struct map by_user_data;
    uint64_t doubted_until;   /* records were lost up to then */
    struct file_names *names; /* made at the first submission */
};

void uring_init(struct uring_work *work, struct session *session);
void uring_deinit(struct uring_work *work);

/* Before the object is loaded: turns off the programs that this kernel or recording has no use for.
 */
void uring_choose_programs(const struct uring_work *work, struct bpf_object *object,
                           const struct kernel_layout *kernel, bool is_wanted);
struct error *uring_attach(struct uring_work *work, struct bpf_object *object);

/* Emits, without a result, what the process has pending; with a `pid` of 0, what any has. */
void uring_give_up(struct uring_work *work, int32_t pid, uint64_t ts);
