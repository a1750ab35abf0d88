/*
 * A recorder blocks the signals that end it, so that it can finish its trace first. It must still
 * end promptly, and some of its work has no useful bound: reading a huge debug file, say. Such work
 * asks here, on any thread, whether to give up. In a process that does not watch, none ever does.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From now on, a pending SIGINT, SIGTERM or SIGHUP is a request to stop. */
void stop_watch(void);

/* For the thread that takes such a signal, after which it is no longer pending. */
void stop_note_signal(void);

/* When the first request was noticed, or TIME_NEVER. This and the next are cheap. */
uint64_t stop_requested_at(void);

/* Whether the request is so old that only work which the trace cannot do without may go on. */
bool stop_is_overdue(void);

/* Whether that has made any work give up. */
bool stop_has_cut_work(void);
