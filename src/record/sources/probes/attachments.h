/* Which process has the probes of which build, and whether a debugger keeps them all out. */
#pragma once

#include "base/map.h"
#include "record/sources/probes/builds.h"
#include "record/sources/probes/closer.h"
#include "record/sources/probes/holder.h"

struct build_attachment {
    const struct probed_build *build;
    descriptor_list links;
};

struct probed_process {
    int32_t pid;    /* 0 stands for the whole system */
    int32_t anchor; /* the thread through which it is attached */
    ARRAY(struct build_attachment) attachments;
    uint64_t attached_at;
    uint64_t born_at;
    bool is_in_doubt; /* it is new, and the holder has not said that it was caught */
};

/* The caller sets `files` and `holder`, and `closer` to LINK_CLOSER_EMPTY. */
struct probe_attachments {
    struct probed_files *files;
    struct link_closer closer;
    struct thread_holder *holder;
    struct map processes;
    struct map moved;        /* the set of the pids whose moved code has been reported */
    ARRAY(int32_t) debugged; /* while there is one, no process has probes */
    bool told_of_failure;
};

void attachments_deinit(struct probe_attachments *all);

/* Adds a gap for each probed file. */
void attachments_mark_gap(struct probe_attachments *all, struct probe_gap gap);

/* Attaches a process afresh, through any thread but `ended`. `is_held`: it can have no debugger. */
struct error *attachments_add(struct probe_attachments *all, int32_t pid, int32_t ended,
                              bool is_held);
void attachments_remove(struct probe_attachments *all, int32_t pid);
/* Takes the error, and turns it into a gap. */
void attachments_report(struct probe_attachments *all, int32_t pid, struct error *error);

/* The kernel refuses an instruction in silence, unless it is mapped when its probe is set. */
struct error *attachments_try(struct probe_attachments *all, const struct probed_build *build);

/* Gives every process the builds that it lacks. */
void attachments_complete(struct probe_attachments *all);
/* Returns once no process has a breakpoint of this build, or with NULL of any. */
void attachments_withdraw(struct probe_attachments *all, const struct probed_build *build);
bool attachments_have_user(struct probe_attachments *all, const struct probed_build *build);

/* Withdraws everything, until attachments_take_undebugged has given each such process back. */
void attachments_yield(struct probe_attachments *all, int32_t pid, uint64_t since);
/* A process whose debugger has left, or 0. */
int32_t attachments_take_undebugged(struct probe_attachments *all);

/* In every process: see moved_code.h. */
void attachments_mend(struct probe_attachments *all, uint64_t search_until);
/* Releases a thread that trapped, past the trap if that was a copy of a breakpoint. */
void attachments_answer_trap(struct probe_attachments *all, const struct thread_hold *hold);
