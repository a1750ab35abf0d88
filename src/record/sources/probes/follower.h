/*
 * Keeps the uprobes in the traced processes, out of all others, and out of harm's way.
 *
 * The kernel sets a uprobe in one process or in all, and a child inherits nothing. Unless the whole
 * system is recorded, each process is therefore attached separately, and a new one is held until it
 * has been (holder.h). The probes are taken out before a file is overwritten, and set in each new
 * build of it (builds.h). They are taken out while a debugger is attached, and out of code that a
 * process has copied (moved_code.h). Wherever hits may be missed, there is a gap (gaps.h).
 *
 * Attaching waits for a grace period, so all this is done on a thread of its own.
 */
#pragma once

#include "record/sources/probes/builds.h"
#include "record/sources/source.h"

struct probe_follower;

/* Only in `create`. The files outlive it. Destroy it even after a failure. */
struct error *follower_create(struct session *session, struct probed_files *files,
                              struct probe_follower **result);
void follower_destroy(struct probe_follower *follower);

struct error *follower_start(struct probe_follower *follower);
void follower_poll(struct probe_follower *follower);
void follower_process_changed(struct probe_follower *follower, const struct process_change *change);

/* Begins to detach everything, which takes the kernel a while. */
void follower_stop(struct probe_follower *follower);
/* After that: waits until the last gaps have been queued. */
void follower_finish(struct probe_follower *follower);
