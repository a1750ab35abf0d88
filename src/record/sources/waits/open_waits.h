/* The waits that have not ended when the recording does, with stacks read from outside. */
#pragma once

#include "base/buffer.h"
#include "record/sources/common/kernel.h"

struct open_wait {
    size_t start; /* of its record within `records` */
    size_t end;
};

/* Zero is an empty list. */
struct open_waits {
    struct buffer records; /* as they would lie in a ring */
    ARRAY(struct open_wait) waits;
};

/*
 * Has the iterator note the waits that are under way as the recording starts. Appends a struct
 * wait_record for each that may be for a lock.
 */
struct error *open_waits_note(const struct bpf_link *iterator, struct buffer *lock_waits);

/* Gives each record the time `ts`. The threads are neither stopped nor signalled. */
struct error *open_waits_collect(struct open_waits *open, const struct bpf_link *iterator,
                                 uint64_t ts);
struct kernel_record open_waits_record(const struct open_waits *open, size_t index);
void open_waits_deinit(struct open_waits *open);

/* Appends all that an iterator over the threads writes. */
struct error *read_thread_reports(const struct bpf_link *iterator, struct buffer *reports);
