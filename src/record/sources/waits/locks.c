/*
 * To the kernel a futex is a word of memory, with no owner. But glibc's locks keep their owner's id
 * beside that word, in layouts that its ABI fixes. The difficulty is that condition variables,
 * semaphores and other runtimes wait on futexes too, with anything beside them. So a futex counts
 * as a lock only if the call and every member agree with one layout, and the owner was a thread
 * that could hold it.
 */
#include "record/sources/waits/locks.h"

#include <sys/uio.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/proc.h"
#include "record/sources/common/tasks.h"

#define CONTENDED 2
#define KIND_TYPE 3U
#define KIND_RECURSIVE 1U
#define KIND_ADAPTIVE 3U
#define KIND_ROBUST 16U
#define KIND_SHARED 128U
#define KIND_ELISION 0x300U
#define OWNER_INCONSISTENT 0x7fffffffU
#define WRITE_LOCKED 3U
#define HEIR_SEARCH_FILES 4096
#define HEIR_SEARCH_PERIOD (100 * MILLISECOND)

struct glibc_mutex {
    uint32_t word, count, owner, users, kind, spins;
    uint64_t robust_list[2];
};

struct glibc_rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, unused[2], writer, shared;
};

/* The part of a thread's control block that begins at the word that pthread_join waits on. */
struct glibc_thread {
    uint32_t tid, unused;
    uint64_t robust_previous, robust_next;
    int64_t robust_offset;
};

void lock_read_memory(struct lock_sight *sight, int32_t tid)
{
    if (sight->kind != LOCK_FUTEX)
        return;
    uintptr_t word = sight->address;
    struct iovec here[] = {{sight->words, sizeof sight->words},
                           {sight->before, sizeof sight->before}};
    struct iovec there[] = {{(void *)word, sizeof sight->words},
                            {(void *)(word - sizeof sight->before), sizeof sight->before}};
    memset(sight->before, 0, sizeof sight->before);
    if (process_vm_readv(tid, here, 2, there, 2, 0) < (ssize_t)sizeof sight->words)
        sight->kind = LOCK_NONE;
}

static bool is_shared(const struct lock_sight *sight)
{
    return !(sight->operation & FUTEX_PRIVATE_FLAG);
}

static uint32_t mutex_owner(const struct lock_sight *sight)
{
    struct glibc_mutex mutex;
    memcpy(&mutex, sight->words, sizeof mutex);
    if (sight->address % 8 || mutex.word != sight->expected)
        return 0;
    uint32_t type = mutex.kind & KIND_TYPE, holder = mutex.word & FUTEX_TID_MASK;
    uint32_t flags = mutex.kind & ~(KIND_TYPE | KIND_SHARED | KIND_ELISION);
    if (flags == KIND_ROBUST)
        return mutex.word & FUTEX_WAITERS &&
                       (mutex.owner == holder || mutex.owner == OWNER_INCONSISTENT)
                   ? holder
                   : 0;
    bool is_plain = !flags && mutex.word == CONTENDED && mutex.users &&
                    (type == KIND_RECURSIVE) == (mutex.count != 0) &&
                    (type == KIND_ADAPTIVE || !(mutex.spins & 0xffff)) &&
                    is_shared(sight) == ((mutex.kind & KIND_SHARED) != 0) &&
                    !mutex.robust_list[0] && !mutex.robust_list[1];
    return is_plain ? mutex.owner : 0;
}

/* Readers wait on one of its two futexes and writers on the other, which the alignment tells. */
static uint32_t rwlock_writer(const struct lock_sight *sight)
{
    struct glibc_rwlock lock;
    size_t lead = sight->address % 8 ? offsetof(struct glibc_rwlock, writers_futex)
                                     : offsetof(struct glibc_rwlock, phase_futex);
    memcpy(mempcpy(&lock, (const char *)sight->before + sizeof sight->before - lead, lead),
           sight->words, sizeof lock - lead);
    bool is_written = sight->expected == WRITE_LOCKED && sight->words[0] == WRITE_LOCKED &&
                      (lock.readers & WRITE_LOCKED) == WRITE_LOCKED &&
                      (lock.phase_futex | 2) == WRITE_LOCKED &&
                      (lock.writers_futex | 2) == WRITE_LOCKED && !lock.unused[0] &&
                      !lock.unused[1] && lock.shared == is_shared(sight);
    return is_written ? lock.writer : 0;
}

static uint32_t joined_thread(const struct lock_sight *sight)
{
    struct glibc_thread thread;
    memcpy(&thread, sight->words, sizeof thread);
    bool is_thread = is_shared(sight) && thread.tid == sight->expected &&
                     thread.robust_offset == -(int64_t)offsetof(struct glibc_mutex, robust_list[1]);
    return is_thread ? thread.tid : 0;
}

static uint32_t own_id_of_owner(const struct lock_sight *sight)
{
    /* With priority inheritance, the kernel itself takes the word for the owner's id. */
    if (futex_inherits_priority(sight->operation))
        return sight->words[0] & FUTEX_TID_MASK;
    bool has_bitset = (sight->operation & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    return joined_thread(sight) ?: mutex_owner(sight) ?: has_bitset ? rwlock_writer(sight) : 0;
}

int32_t futex_owner(const struct wait_record *record, struct owner_table *owners, uint64_t time)
{
    const struct lock_sight *sight = &record->wait.lock;
    uint32_t own_id = own_id_of_owner(sight);
    if (!own_id || own_id > FUTEX_TID_MASK)
        return 0;
    int32_t owner = owner_table_find(owners, (int32_t)record->header.pid, (int32_t)own_id, time);
    if (owner || !is_shared(sight))
        return owner;
    return owner_table_find_near(owners, (int32_t)record->header.tid, (int32_t)own_id, time);
}

/* "lock:\t1: FLOCK  ADVISORY  WRITE 811 fe:01:5243 0 EOF" */
static bool has_lock_of(int32_t pid, int32_t locker, size_t *budget)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "/proc/%d/fdinfo", pid);
    AUTO_CLOSEDIR DIR *folder = opendir(buffer_text(&text));
    for (const struct dirent *entry; folder && *budget && (entry = readdir(folder)); --*budget) {
        if (entry->d_name[0] == '.' || read_file(&text, "/proc/%d/fdinfo/%s", pid, entry->d_name))
            continue;
        const char *line = strstr(buffer_text(&text), ": FLOCK ");
        if (line && strtol(line + strcspn(line, "0123456789"), NULL, 10) == locker)
            return true;
    }
    return false;
}

/*
 * A flock belongs to an open file, and outlives its taker if others share that file, as a shell
 * does after `flock 9`. The shell's children share it too, so the heir is the oldest.
 */
static int32_t find_heir(const struct task_table *tasks, int32_t locker)
{
    int32_t heir = 0;
    uint64_t heir_start = UINT64_MAX;
    size_t budget = HEIR_SEARCH_FILES;
    MAP_FOR_EACH (entry, &tasks->processes) {
        int32_t pid = (int32_t)entry->key;
        struct proc_stat stat;
        if (!has_lock_of(pid, locker, &budget) || !proc_read_stat(pid, pid, &stat)) {
            if (!budget)
                return 0;
        } else if (stat.start_tick < heir_start || (stat.start_tick == heir_start && pid < heir)) {
            heir = pid;
            heir_start = stat.start_tick;
        }
    }
    return heir;
}

int32_t file_lock_owner(const struct wait_record *record, struct session *session,
                        struct heir_search *last)
{
    const struct task_table *tasks = session_tasks(session);
    int32_t locker = (int32_t)record->wait.lock.locker;
    if (!locker || map_get(&tasks->processes, (uint32_t)locker) || process_is_alive(locker))
        return locker;
    if (record->wait.lock.kind != LOCK_FLOCK)
        return 0;
    if (last->locker != locker || record->header.ts > last->time + HEIR_SEARCH_PERIOD)
        *last = (struct heir_search){locker, find_heir(tasks, locker), clock_now()};
    return last->heir;
}
