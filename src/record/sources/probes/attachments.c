#include "record/sources/probes/attachments.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "probe/program/wire.h"
#include "record/sources/common/tasks.h"
#include "record/sources/probes/moved_code.h"

/* How long copies of code are searched for, each time that probes are taken out. */
#define SEARCH_TIME (300 * MILLISECOND)

typedef ARRAY(int32_t) pid_list;

static void pid_list_deinit(pid_list *pids)
{
    free(pids->items);
}

/* The processes that this one stands for. */
static void list_members(const struct probed_process *process, pid_list *pids)
{
    AUTO_CLOSEDIR DIR *folder = process->pid ? NULL : opendir("/proc");
    if (process->pid)
        (void)ARRAY_PUSH(pids, process->pid);
    for (int32_t pid; folder && (pid = proc_next_id(folder));)
        if (pid != getpid())
            (void)ARRAY_PUSH(pids, pid);
}

static pid_list list_processes(const struct probe_attachments *all)
{
    pid_list pids = {0};
    MAP_FOR_EACH (entry, &all->processes)
        list_members(entry->value, &pids);
    return pids;
}

void attachments_mark_gap(struct probe_attachments *all, struct probe_gap gap)
{
    for (size_t i = 0; i < all->files->files.count; i++) {
        gap.binary = all->files->files.items[i].name;
        gap_queue_add(all->files->gaps, gap);
    }
}

void attachments_report(struct probe_attachments *all, int32_t pid, struct error *error)
{
    if (!error)
        return;
    if (!all->told_of_failure)
        gap_queue_warn(all->files->gaps, "some traced processes have no probes: %s",
                       error->message);
    all->told_of_failure = true;
    attachments_mark_gap(all, (struct probe_gap){GAP_FAILURE, NULL, pid, clock_now()});
    error_destroy(error);
}

static void report_move(struct probe_attachments *all, int32_t pid,
                        const struct probed_build *build)
{
    if (!map_get(&all->moved, (uint64_t)pid) && map_put(&all->moved, (uint64_t)pid, all))
        gap_queue_add(all->files->gaps,
                      (struct probe_gap){GAP_MOVED_CODE, build->file->name, pid, clock_now()});
}

static void mend_process(struct probe_attachments *all, int32_t pid, uint64_t search_until)
{
    for (size_t i = 0; i < all->files->builds.count; i++)
        if (moved_code_mend(all->holder, pid, all->files->builds.items[i], search_until))
            report_move(all, pid, all->files->builds.items[i]);
}

void attachments_mend(struct probe_attachments *all, uint64_t search_until)
{
    CLEANUP(pid_list_deinit) pid_list pids = list_processes(all);
    for (size_t i = 0; i < pids.count; i++)
        mend_process(all, pids.items[i], search_until);
}

void attachments_answer_trap(struct probe_attachments *all, const struct thread_hold *hold)
{
    int32_t pid = (int32_t)hold->request.pid;
    struct copied_breakpoint found;
    for (size_t i = 0; hold->until && i < all->files->builds.count; i++) {
        if (moved_code_find_breakpoint(pid, all->files->builds.items[i], hold->request.ip,
                                       &found)) {
            report_move(all, pid, found.build);
            holder_release(all->holder, hold, found.instruction);
            moved_code_mend_around(all->holder, pid, &found);
            return;
        }
    }
    holder_release(all->holder, hold, NULL);
}

/*
 * Of one process, or with 0 of all. A call may end and another begin while the probes are out, and
 * the second's return must not be given the arguments of the first.
 */
static void forget_calls(const struct probed_files *files, int32_t pid)
{
    const struct probe_set *first = files->first_set;
    struct call_key key, next;
    for (bool has_next = !bpf_map_get_next_key(files->calls, NULL, &next); has_next;) {
        key = next;
        has_next = !bpf_map_get_next_key(files->calls, &key, &next);
        bool is_user = key.site >= first->sites.count ||
                       first->sites.items[key.site].layout->probe->hook == HOOK_UPROBE;
        if (is_user && (!pid || !tgkill(pid, (pid_t)key.tid, 0)))
            bpf_map_delete_elem(files->calls, &key);
    }
}

/* Whether there was anything to take. */
static bool detach(struct probe_attachments *all, struct probed_process *process,
                   const struct probed_build *build)
{
    size_t before = process->attachments.count;
    for (size_t i = before; i-- > 0;) {
        struct build_attachment *attachment = &process->attachments.items[i];
        if (build && attachment->build != build)
            continue;
        closer_add(&all->closer, &attachment->links);
        *attachment = process->attachments.items[--process->attachments.count];
    }
    return process->attachments.count != before;
}

void attachments_withdraw(struct probe_attachments *all, const struct probed_build *build)
{
    bool had_probes = false;
    MAP_FOR_EACH (entry, &all->processes)
        had_probes |= detach(all, entry->value, build);
    closer_finish(&all->closer);
    if (had_probes)
        attachments_mend(all, clock_now() + SEARCH_TIME);
}

bool attachments_have_user(struct probe_attachments *all, const struct probed_build *build)
{
    CLEANUP(pid_list_deinit) pid_list pids = list_processes(all);
    for (size_t i = 0; i < pids.count; i++)
        if (process_maps_build(pids.items[i], build))
            return true;
    return false;
}

static bool has_debugger(int32_t pid)
{
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    AUTO_BUFFER struct buffer name = {0};
    struct proc_status status;
    for (int32_t tid; (tid = proc_next_id(threads));)
        if (proc_read_status(pid, tid, &status) && status.tracer &&
            !read_file(&name, "/proc/%d/comm", status.tracer) &&
            strcmp(buffer_text(&name), HOLDER_NAME "\n") != 0)
            return true;
    return false;
}

/*
 * A debugger would save our breakpoint as the program's instruction, and write it back when ours is
 * gone. And while any process has the probe, the kernel takes the debugger's breakpoint for ours.
 */
void attachments_yield(struct probe_attachments *all, int32_t pid, uint64_t since)
{
    for (size_t i = 0; i < all->debugged.count; i++)
        if (all->debugged.items[i] == pid)
            return;
    if (!all->debugged.count)
        attachments_mark_gap(all, (struct probe_gap){GAP_DEBUGGER, NULL, pid, since});
    (void)ARRAY_PUSH(&all->debugged, pid);
    attachments_withdraw(all, NULL);
    forget_calls(all->files, 0);
}

int32_t attachments_take_undebugged(struct probe_attachments *all)
{
    for (size_t i = 0; i < all->debugged.count; i++) {
        int32_t pid = all->debugged.items[i];
        if (!has_debugger(pid)) {
            all->debugged.items[i] = all->debugged.items[--all->debugged.count];
            return pid;
        }
    }
    return 0;
}

/* One that maps no probed file has no breakpoints yet. The holder tells when it gets some. */
static void look_for_debuggers(struct probe_attachments *all, const struct probed_process *process)
{
    CLEANUP(pid_list_deinit) pid_list pids = {0};
    list_members(process, &pids);
    for (size_t i = 0; i < pids.count; i++) {
        bool is_debugged = has_debugger(pids.items[i]);
        for (size_t j = 0; is_debugged && j < all->files->builds.count; j++)
            if (process_maps_build(pids.items[i], all->files->builds.items[j]))
                attachments_yield(all, pids.items[i], clock_now());
    }
}

static struct error *attach_build(struct probed_process *process, const struct probed_build *build)
{
    for (size_t i = 0; i < process->attachments.count; i++)
        if (process->attachments.items[i].build == build)
            return NULL;
    if (!ARRAY_PUSH(&process->attachments, (struct build_attachment){build}))
        return error_no_memory();
    descriptor_list *links = &process->attachments.items[process->attachments.count - 1].links;
    uint64_t cookie = (uint64_t)process->pid << COOKIE_OWNER_SHIFT;
    for (size_t i = 0; i < build->programs.count; i++) {
        AUTO_ERROR struct error *error =
            attach_user_program(&build->programs.items[i], process->anchor, cookie, links);
        if (error && process->pid &&
            (error->system_code == ESRCH || !process_is_alive(process->pid)))
            return NULL;
        if (error)
            return TAKE(error);
    }
    return NULL;
}

/* In a mapping of our own, unless we run that code ourselves. */
struct error *attachments_try(struct probe_attachments *all, const struct probed_build *build)
{
    struct probed_process self = {getpid(), getpid()};
    if (all->files->settings->target == TARGET_SYSTEM || process_maps_build(self.pid, build))
        return NULL;
    struct error *error = attach_build(&self, build);
    detach(all, &self, NULL);
    free(self.attachments.items);
    return error;
}

static struct error *attach_builds(struct probe_attachments *all, struct probed_process *process)
{
    bool can_attach = !all->debugged.count && (process->anchor || !process->pid);
    for (size_t i = 0; can_attach && i < all->files->builds.count; i++)
        TRY(attach_build(process, all->files->builds.items[i]));
    return NULL;
}

/* A debugger that comes between the first look and the first breakpoint is not reported. */
void attachments_complete(struct probe_attachments *all)
{
    MAP_FOR_EACH (entry, &all->processes)
        look_for_debuggers(all, entry->value);
    MAP_FOR_EACH (entry, &all->processes) {
        attachments_report(all, (int32_t)entry->key, attach_builds(all, entry->value));
        look_for_debuggers(all, entry->value);
    }
}

/* Without a link for the whole process, probes last only as long as the thread that has them. */
static int32_t find_anchor(const struct probe_attachments *all, int32_t pid, int32_t ended)
{
    if (all->files->shares_link || !pid)
        return pid;
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    struct thread_status status;
    for (int32_t tid; (tid = proc_next_id(threads));)
        if (tid != ended && thread_read_status(pid, tid, &status) && status.state != STATE_DEAD)
            return tid;
    return 0;
}

struct error *attachments_add(struct probe_attachments *all, int32_t pid, int32_t ended,
                              bool is_held)
{
    struct probed_process *process =
        map_get_or_allocate(&all->processes, (uint64_t)pid, sizeof *process);
    if (!process)
        return error_no_memory();
    process->pid = pid;
    process->anchor = find_anchor(all, pid, ended);
    /* Two attachments to one process would report each hit twice. */
    if (detach(all, process, NULL) && process->anchor) {
        closer_finish(&all->closer);
        forget_calls(all->files, pid);
    }
    if (!is_held)
        look_for_debuggers(all, process);
    struct error *error = attach_builds(all, process);
    process->attached_at = clock_now();
    if (!is_held)
        look_for_debuggers(all, process);
    /* A breakpoint in a debugged process's copy is the debugger's. */
    if (!is_held && pid && !all->debugged.count)
        mend_process(all, pid, 0);
    return error;
}

static void process_destroy(struct probe_attachments *all, struct probed_process *process)
{
    detach(all, process, NULL);
    free(process->attachments.items);
    free(process);
}

void attachments_remove(struct probe_attachments *all, int32_t pid)
{
    struct probed_process *process = map_remove(&all->processes, (uint64_t)pid);
    map_remove(&all->moved, (uint64_t)pid);
    if (process)
        process_destroy(all, process);
}

void attachments_deinit(struct probe_attachments *all)
{
    MAP_FOR_EACH (entry, &all->processes)
        process_destroy(all, entry->value);
    closer_finish(&all->closer);
    map_deinit(&all->processes);
    map_deinit(&all->moved);
    free(all->debugged.items);
}
