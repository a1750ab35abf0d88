/*
 * A stack must be unwound against the code that its process had when it was taken, and the
 * process may since have changed or ended. So the kernel's records of mappings are applied in the
 * order of the events. /proc, which shows only the present, is read when a process is first met or
 * records were lost; stacks from before such a reading are then not trusted to it.
 */
#include "record/sources/mappings/processes.h"

#include "base/clock.h"
#include "base/stop.h"
#include "record/sources/mappings/lttng_hint.h"
#include "record/sources/mappings/statedump.h"

/* A process's threads may still be sampled for a moment after its exit is recorded. */
#define KEPT_AFTER_EXIT SECOND
/* Once weft is late in stopping, it no longer goes through the mappings of a process with more. */
#define QUICK_RANGES_MAX 1000

static void warn(void *session, const char *message)
{
    session_warn(session, "%s", message);
}

static void process_deinit(struct mapped_process *process)
{
    space_deinit(&process->space);
    runtimes_destroy(process->runtimes);
}

struct error *processes_init(struct mapped_processes *processes, struct session *session)
{
    *processes = (struct mapped_processes){.session = session, .runtime_finder = {warn, session}};
    return loader_init(&processes->loader);
}

void processes_deinit(struct mapped_processes *processes)
{
    MAP_FOR_EACH (entry, &processes->by_pid) {
        process_deinit(entry->value);
    }
    runtime_finder_deinit(&processes->runtime_finder);
    map_deinit_and_free(&processes->by_pid);
    free(processes->news.items);
    free(processes->exited.items);
    loader_deinit(&processes->loader);
}

static bool check_memory(struct mapped_processes *processes, bool enough)
{
    if (!enough)
        session_fail(processes->session, error_no_memory());
    return enough;
}

static struct mapped_process *find(const struct mapped_processes *processes, int32_t pid)
{
    return map_get(&processes->by_pid, (uint32_t)pid);
}

/* A process without code, in the place of any that had the id. */
static struct mapped_process *begin(struct mapped_processes *processes, int32_t pid)
{
    struct mapped_process *process =
        map_get_or_allocate(&processes->by_pid, (uint32_t)pid, sizeof *process);
    if (!check_memory(processes, process))
        return NULL;
    process_deinit(process);
    *process = (struct mapped_process){.pid = pid};
    return process;
}

static bool is_jit(const struct code_range *range)
{
    return !range->binary && !range->module;
}

static const struct module *jit_module(struct mapped_processes *processes,
                                       struct mapped_process *process)
{
    if (!process->jit)
        process->jit = binary_set_add_jit(processes->loader.binaries, process->pid);
    return process->jit;
}

/* Puts the news in the place of a range. With an occasion, events tell what came and went. */
static void apply_news(struct mapped_processes *processes, struct mapped_process *process,
                       uint64_t start, uint64_t end, struct statedump_occasion *occasion)
{
    struct space_observer observer = statedump_observer(occasion);
    bool tell = occasion && !session_settings(processes->session)->no_statedump;
    code_range_list *news = &processes->news;
    moved_code_follow(&process->displaced, &process->space, process->pid, start, end, news);
    check_memory(processes,
                 space_replace(&process->space, start, end, news, tell ? &observer : NULL));
    process->has_sought_runtimes = false;
    if (!processes->told_of_lttng)
        processes->told_of_lttng =
            lttng_hint(processes->session, process->pid, &process->space, news);
    /* The way to its file of names is open only while the process lives. */
    for (size_t index = 0; index < news->count && !process->jit; index++)
        if (is_jit(&news->items[index]))
            jit_module(processes, process);
}

static bool is_too_slow(const struct mapped_process *process)
{
    return space_range_count(&process->space) > QUICK_RANGES_MAX && stop_is_overdue();
}

static void dump(const struct statedump_occasion *occasion, const struct mapped_process *process)
{
    if (session_settings(occasion->session)->no_statedump)
        return;
    if (process->is_abandoned || is_too_slow(process))
        session_emit_lost(occasion->session, occasion->ts, occasion->cpu, occasion->task,
                          LOSS_UNPLACED, 1, "a state dump was left out, to stop promptly");
    else
        statedump_emit(occasion, &process->space);
}

static enum scan_result scan(struct mapped_processes *processes, struct mapped_process *process,
                             struct statedump_occasion *occasion)
{
    /* Records may have changed the mappings since the last scan, which is then no measure. */
    if (session_follows_processes(processes->session))
        process->digest = 0;
    process->scanned_at = clock_now();
    if (is_too_slow(process)) {
        space_deinit(&process->space);
        process->is_abandoned = true;
    }
    if (process->is_abandoned)
        return SCAN_UNCHANGED;
    enum scan_result result =
        loader_read_proc(&processes->loader, process->pid, &process->digest, &processes->news);
    if (check_memory(processes, result != SCAN_NO_MEMORY) && result == SCAN_READ)
        apply_news(processes, process, 0, UINT64_MAX, occasion);
    return result;
}

static struct statedump_occasion occasion_of(const struct mapped_processes *processes, int32_t pid,
                                             uint64_t ts)
{
    struct session *session = processes->session;
    return (struct statedump_occasion){session, ts, CPU_UNKNOWN, session_task(session, pid, pid)};
}

static void note_exit(struct mapped_processes *processes, struct mapped_process *process,
                      uint64_t ts)
{
    process->exited_at = ts;
    check_memory(processes, ARRAY_PUSH(&processes->exited, process->pid));
}

void processes_rescan(struct mapped_processes *processes, struct mapped_process *process,
                      uint64_t ts)
{
    struct statedump_occasion occasion = occasion_of(processes, process->pid, ts);
    if (scan(processes, process, &occasion) == SCAN_GONE && !process->exited_at)
        note_exit(processes, process, process->scanned_at);
    /* Until then, /proc's account is of the future, and the records' is not whole. */
    if (session_follows_processes(processes->session))
        process->trusted_from = process->scanned_at;
}

void processes_dump_all(struct mapped_processes *processes, uint64_t ts)
{
    MAP_FOR_EACH (entry, &processes->by_pid) {
        const struct mapped_process *process = entry->value;
        if (process->exited_at)
            continue;
        struct statedump_occasion occasion = occasion_of(processes, process->pid, ts);
        dump(&occasion, process);
    }
}

void processes_rescan_all(struct mapped_processes *processes, uint64_t ts)
{
    MAP_FOR_EACH (entry, &processes->by_pid) {
        struct mapped_process *process = entry->value;
        if (!process->exited_at)
            processes_rescan(processes, process, ts);
    }
}

static struct mapped_process *attach(struct mapped_processes *processes, int32_t pid, uint64_t ts)
{
    struct mapped_process *process = begin(processes, pid);
    if (!process)
        return NULL;
    struct statedump_occasion occasion = occasion_of(processes, pid, ts);
    if (scan(processes, process, NULL) == SCAN_READ)
        dump(&occasion, process);
    else
        note_exit(processes, process, process->scanned_at);
    return process;
}

struct mapped_process *processes_get(struct mapped_processes *processes, int32_t pid, uint64_t ts)
{
    struct mapped_process *process = find(processes, pid);
    return process ? process : attach(processes, pid, ts);
}

/* The kernel maps the program, its interpreter and then the vDSO, unless it is set to have none. */
static void continue_loading(struct mapped_processes *processes, struct mapped_process *process,
                             const struct code_range_record *range,
                             const struct statedump_occasion *occasion)
{
    apply_news(processes, process, range->start, range->end, NULL);
    const code_range_list *news = &processes->news;
    const struct binary *binary = news->count ? news->items[0].binary : NULL;
    if (news->count && (!binary || binary->module.path[0] == '/'))
        return;
    process->is_loading = false;
    dump(occasion, process);
}

void processes_on_record(void *context, const struct kernel_record *record)
{
    struct mapped_processes *processes = context;
    const struct code_range_record *range = (const void *)record->header;
    const struct record_header *header = record->header;
    int32_t pid = (int32_t)header->pid;
    bool is_new = header->piece.detail & RANGE_NEW_PROGRAM;
    struct mapped_process *process =
        is_new ? begin(processes, pid) : processes_get(processes, pid, header->ts);
    if (!process ||
        !check_memory(processes, loader_read_record(&processes->loader, record, &processes->news)))
        return;

    struct statedump_occasion occasion = {
        processes->session, header->ts, record->cpu,
        session_task(processes->session, pid, (int32_t)header->tid)};
    if (header->piece.detail & RANGE_UNSURE) {
        if (is_new && scan(processes, process, NULL) == SCAN_READ)
            dump(&occasion, process);
        else
            processes_rescan(processes, process, header->ts);
        process->trusted_from = process->scanned_at;
    } else if (header->piece.detail & RANGE_UNFINISHED) {
        process->is_loading = true;
    } else if (is_new) {
        apply_news(processes, process, 0, UINT64_MAX, NULL);
        dump(&occasion, process);
    } else if (process->is_loading) {
        continue_loading(processes, process, range, &occasion);
    } else {
        /* A call that was refused may have named any range at all. */
        uint64_t end = ALIGN_UP(MIN(range->end, (uint64_t)INT64_MAX), processes->loader.page_size);
        if (range->start < end)
            apply_news(processes, process, range->start, end, &occasion);
    }
}

static void inherit(struct mapped_processes *processes, const struct process_change *change)
{
    const struct mapped_process *parent = find(processes, change->parent->pid);
    if (!parent) {
        attach(processes, change->task->pid, change->ts);
        return;
    }
    struct mapped_process *child = begin(processes, change->task->pid);
    if (!child)
        return;
    space_share(&child->space, &parent->space);
    child->may_have_jit = parent->jit || parent->may_have_jit;
    child->trusted_from = parent->trusted_from;
    child->is_abandoned = parent->is_abandoned;
    dump(&(struct statedump_occasion){processes->session, change->ts, CPU_UNKNOWN, change->task},
         child);
    if (change->ts < parent->trusted_from)
        processes_rescan(processes, child, change->ts);
}

static void forget_exited(struct mapped_processes *processes, uint64_t now)
{
    size_t done = 0;
    for (; done < processes->exited.count; done++) {
        struct mapped_process *process = find(processes, processes->exited.items[done]);
        if (!process || !process->exited_at)
            continue;
        if (process->exited_at + KEPT_AFTER_EXIT > now)
            break;
        map_remove(&processes->by_pid, (uint32_t)process->pid);
        process_deinit(process);
        free(process);
    }
    if (!done)
        return;
    processes->exited.count -= done;
    memmove(processes->exited.items, processes->exited.items + done,
            processes->exited.count * sizeof *processes->exited.items);
}

void processes_on_change(struct mapped_processes *processes, const struct process_change *change)
{
    if (change->kind == PROCESS_ATTACHED) {
        struct mapped_process *process = attach(processes, change->task->pid, change->ts);
        /* A runtime that looks before the first event can tell what has changed since. */
        if (process && session_has_stacks(processes->session) &&
            session_settings(processes->session)->target == TARGET_PIDS)
            processes_find_runtimes(processes, process);
    } else if (change->kind == PROCESS_FORKED) {
        inherit(processes, change);
    } else if (change->kind == PROCESS_EXITED) {
        forget_exited(processes, change->ts);
        struct mapped_process *process = find(processes, change->task->pid);
        if (process)
            note_exit(processes, process, change->ts);
    }
}

bool processes_find_code(struct mapped_processes *processes, struct mapped_process *process,
                         uint64_t address, struct code_range *range)
{
    const struct code_range *found = space_find(&process->space, address);
    if (!found)
        return false;
    *range = *found;
    if (is_jit(range))
        range->module = jit_module(processes, process);
    return true;
}

struct runtime_search {
    struct runtime_finder *finder;
    code_range_list found;
    bool has_memory;
};

static void consider_object(void *context, const struct code_range *object)
{
    struct runtime_search *search = context;
    if (runtimes_recognise(search->finder, object))
        search->has_memory &= ARRAY_PUSH(&search->found, *object);
}

/* V8 maps a part of its code a second time, without the data that lies beside the real one. */
static int compare_places_in_file(const void *left, const void *right)
{
    const struct code_range *a = left, *b = right;
    uint64_t first = a->start - a->bias, second = b->start - b->bias;
    return first != second ? (first > second) - (first < second)
                           : (a->start > b->start) - (a->start < b->start);
}

struct process_runtimes *processes_find_runtimes(struct mapped_processes *processes,
                                                 struct mapped_process *process)
{
    if (process->has_sought_runtimes)
        return process->runtimes;
    struct runtime_search search = {&processes->runtime_finder, .has_memory = true};
    space_visit_objects(&process->space, consider_object, &search);
    check_memory(processes, search.has_memory);
    struct code_range *found = search.found.items;
    if (search.found.count)
        qsort(found, search.found.count, sizeof *found, compare_places_in_file);
    for (size_t i = 0; i < search.found.count; i++)
        runtimes_offer(search.finder, &process->runtimes, process->pid, &found[i]);
    free(found);
    process->has_sought_runtimes = true;
    return process->runtimes;
}
