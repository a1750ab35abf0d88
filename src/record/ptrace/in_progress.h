/* Reads the call in which a thread is blocked, from /proc. The thread is not stopped or traced. */
#pragma once

#include "record/ptrace/draft.h"
#include "record/sources/common/rootless.h"

struct tracer;

/* The wishes must outlive it. NULL without memory. */
struct tracer *call_reader_create(const struct rootless_wishes *wishes);
void call_reader_destroy(struct tracer *reader);

/* The record of the call's entry, until the next; NULL if it is in no call that is selected. */
const struct draft *call_reader_read(struct tracer *reader, int32_t pid, int32_t tid);
