/* The life cycle of the tracees, and the signals that they take. */
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/proc.h"
#include "record/ptrace/tracee.h"

#define NAME_SUFFIX "/comm"

static void publish_signal(struct tracer *tracer, struct tracee *tracee, int signal,
                           const siginfo_t *info)
{
    struct signal_record *record =
        draft_begin(tracer->draft, RECORD_SIGNAL, info ? sizeof *record : sizeof record->header,
                    tracee->pid, tracee->tid, tracer->now);
    record->header.piece.detail = (uint32_t)signal;
    if (info)
        memcpy(record->info, info, sizeof record->info);
    tracee_publish(tracer, tracee, false);
}

void life_report_signal(struct tracer *tracer, struct tracee *tracee, int signal)
{
    struct proc_status status = {0};
    siginfo_t info;
    tracee->restarts = MIN(tracee->restarts, 1U);
    if (proc_read_status(tracee->pid, tracee->tid, &status) &&
        signals_ignored(&status) >> (signal - 1) & 1)
        return;
    /* The handler may be one that runs only once. */
    tracer->signal_era++;
    /* A handler ends a call that was to start again. */
    if (status.caught_signals >> (signal - 1) & 1)
        tracee->deadline = tracee->restarts = 0;
    if (!tracer->wishes->plans || tracee->is_armed)
        return;
    bool has_info = ptrace(PTRACE_GETSIGINFO, tracee->tid, 0, &info) == 0;
    publish_signal(tracer, tracee, signal, has_info ? &info : NULL);
}

void life_report_exit(struct tracer *tracer, struct tracee *tracee, int status)
{
    if (tracee->has_exited || !tracee->pid || tracee->is_armed)
        return;
    tracee->has_exited = true;
    calls_abandon(tracer, tracee);
    /* It is the one signal that makes no stop. */
    if (tracer->wishes->plans && status == SIGKILL && tracee->tid == tracee->pid)
        publish_signal(tracer, tracee, SIGKILL, NULL);
    draft_exit(tracer->draft, moment_of(tracer, tracee), (uint32_t)status);
    tracee_publish(tracer, tracee, true);
}

void life_report_exec(struct tracer *tracer, struct tracee *tracee, int32_t old_tid)
{
    struct proc_stat stat = {0};
    proc_read_stat(tracee->pid, tracee->tid, &stat);
    draft_rename(tracer->draft, moment_of(tracer, tracee), stat.name);
    user_ring_put(tracer->ring, true, 1);
    /* The kernel leaves the path on the new stack, after the environment. */
    char path[PATH_MAX];
    bool has_path = tracee_read_string(tracee, stat.environment_end, path, sizeof path) >= 0;
    draft_exec(tracer->draft, moment_of(tracer, tracee), old_tid, has_path ? path : NULL);
    draft_add_command(tracer->draft, tracee->pid);
    /* The old program is gone, and the new one has not begun. */
    if (tracer->wishes->stack_on[RECORD_EXEC])
        draft_keep(tracer->draft, PART_STACK, STACK_PIECE_KERNEL, 0, sizeof(struct piece_header));
    user_ring_put(tracer->ring, true, 1);
    code_after_exec(tracer, tracee);
}

/* The thread whose name in /proc has just been written, as by pthread_setname_np; or 0. */
static int32_t find_renamed(struct tracee *tracee)
{
    char link[64];
    size_t length = tracee_read_link(tracee, (int32_t)tracee->call.operands[0], link, sizeof link);
    size_t suffix = strlen(NAME_SUFFIX);
    if (length <= suffix || memcmp(link + length - suffix, NAME_SUFFIX, suffix) != 0)
        return 0;
    link[length - suffix] = '\0';
    const char *id = strrchr(link, '/');
    return id ? (int32_t)strtol(id + 1, NULL, 10) : 0;
}

/* The id may be one of another PID namespace. */
static int32_t find_sibling(const struct tracer *tracer, int32_t pid, int32_t id)
{
    const struct tracee *same = map_get(&tracer->tracees, (uint32_t)id);
    if (same && same->pid == pid)
        return id;
    MAP_FOR_EACH (entry, &tracer->tracees) {
        const struct tracee *other = entry->value;
        struct proc_status status;
        if (other->pid == pid && proc_read_status(pid, other->tid, &status) && status.own_id == id)
            return other->tid;
    }
    return 0;
}

void life_after_call(struct tracer *tracer, struct tracee *tracee)
{
    const struct tracee_call *call = &tracee->call;
    int64_t result = (int64_t)call->operands[OPERAND_RESULT];
    struct moment moment = {tracee->pid, 0, tracer->now};
    if (native_number(call) == SYS_prctl && (int)call->operands[0] == PR_SET_NAME && result == 0) {
        moment.tid = tracee->tid;
    } else if (native_number(call) == SYS_write && tracee->follows_open && result > 0) {
        int32_t id = find_renamed(tracee);
        moment.tid = id ? find_sibling(tracer, tracee->pid, id) : 0;
    }
    struct proc_stat stat;
    if (!moment.tid || !proc_read_stat(moment.pid, moment.tid, &stat))
        return;
    draft_rename(tracer->draft, moment, stat.name);
    if (moment.tid == tracee->tid)
        tracee_publish(tracer, tracee, true);
    else
        user_ring_put(tracer->ring, true, 1);
}
