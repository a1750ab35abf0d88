/* A thread on each CPU that does nothing but be woken by a probe: see vectors.bpf.h. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct switchers;

/* Puts a ring for each CPU in the map. Destroy the result even after a failure. */
struct error *switchers_create(int wakeups, struct switchers **result);
void switchers_destroy(struct switchers *switchers);

/* Whether they preempt any ordinary thread. If not, a probe sees its registers only sometimes. */
bool switchers_have_priority(const struct switchers *switchers);
