/*
 * Keeps the uprobes attached to the right processes. The kernel offers one process or all of them,
 * and nothing that a child inherits.
 *
 * A file that others map, or may well run since it is installed, is probed in each traced process
 * separately; a new process then goes without probes for a moment. A file that the targets have to
 * themselves is probed in all processes, which misses nothing, until another runs into a probe.
 */
#pragma once

#include "record/sources/probes/hooks.h"
#include "record/sources/source.h"

struct probe_follower;

/* The programs outlive it. `is_narrowed` is the kernel program's variable. */
struct error *follower_create(struct session *session, const struct loaded_program *programs,
                              size_t count, __u64 *is_narrowed, struct probe_follower **result);
void follower_destroy(struct probe_follower *follower);

struct error *follower_start(struct probe_follower *follower);
void follower_poll(struct probe_follower *follower, bool has_bystander);
void follower_process_changed(struct probe_follower *follower, const struct process_change *change);

/* Begins to detach everything, which takes the kernel a while. */
void follower_stop(struct probe_follower *follower);
/* Once all is drained: sums up the processes that went without probes. */
void follower_finish(struct probe_follower *follower);
