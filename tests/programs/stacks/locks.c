/*
 * A thread waits for each kind of lock, and for futexes that are none. The first thread holds the
 * locks, and a child the files. Once all sleep, it prints a line, and lets go when its input ends.
 */
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NORMAL,
    RECURSIVE,
    CHECKING,
    ADAPTIVE,
    ROBUST,
    INHERITING,
    TIMED,
    SHARED,
    MUTEXES
};
enum {
    READER = MUTEXES,
    WRITER,
    JOIN,
    FLOCK,
    RECORD,
    OTHER_RECORD,
    OPEN_FILE,
    CONDITION,
    SEMAPHORE,
    BEHIND_READER,
    LOOKALIKE,
    WAITERS
};
static const char *const names[WAITERS] = {"normal",    "recursive",     "checking",  "adaptive",
                                           "robust",    "inheriting",    "timed",     "shared",
                                           "reader",    "writer",        "join",      "flock",
                                           "record",    "other-record",  "open-file", "condition",
                                           "semaphore", "behind-reader", "lookalike"};

static pthread_mutex_t *mutexes;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER,
                        being_read = PTHREAD_RWLOCK_INITIALIZER;
static struct {
    pthread_cond_t changed;
    pthread_mutex_t mutex;
} condition = {PTHREAD_COND_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static sem_t semaphore;
static _Alignas(8) int lookalike[10];
static pthread_t threads[WAITERS];
static _Atomic int tids[WAITERS];

static void lock_byte(int command, int byte)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    if (fcntl(open("records", O_RDWR | O_CREAT, 0600), command, &range) != 0)
        abort();
}

static void *wait_for_it(void *argument)
{
    long kind = (long)argument;
    prctl(PR_SET_NAME, names[kind]);
    tids[kind] = gettid();
    if (kind == TIMED)
        pthread_mutex_timedlock(&mutexes[kind], &(struct timespec){time(NULL) + 1000});
    else if (kind < MUTEXES)
        pthread_mutex_lock(&mutexes[kind]);
    else if (kind == READER)
        pthread_rwlock_rdlock(&written);
    else if (kind == WRITER || kind == BEHIND_READER)
        pthread_rwlock_wrlock(kind == WRITER ? &written : &being_read);
    else if (kind == JOIN)
        pthread_join(threads[NORMAL], NULL);
    else if (kind == FLOCK)
        flock(open("whole", O_RDONLY), LOCK_EX);
    else if (kind == RECORD || kind == OTHER_RECORD || kind == OPEN_FILE)
        lock_byte(kind == OPEN_FILE ? F_OFD_SETLKW : F_SETLKW, kind);
    else if (kind == CONDITION && pthread_mutex_lock(&condition.mutex) == 0)
        pthread_cond_wait(&condition.changed, &condition.mutex);
    else if (kind == SEMAPHORE)
        sem_wait(&semaphore);
    else
        syscall(SYS_futex, lookalike, FUTEX_WAIT_PRIVATE, 2, NULL);
    if (kind == READER || kind == WRITER)
        pthread_rwlock_unlock(&written);
    return NULL;
}

static void wait_for_end(void)
{
    while (read(STDIN_FILENO, (char[1]){0}, 1) > 0)
        continue;
}

static void start_holder(const char *name, int is_first)
{
    int ready[2];
    if (pipe(ready) != 0)
        abort();
    if (fork() == 0) {
        prctl(PR_SET_NAME, name);
        lock_byte(F_SETLKW, is_first ? RECORD : OTHER_RECORD);
        if (is_first) {
            flock(open("whole", O_RDONLY | O_CREAT, 0600), LOCK_EX);
            lock_byte(F_OFD_SETLKW, OPEN_FILE);
            pthread_mutex_lock(&mutexes[SHARED]);
        }
        close(ready[1]);
        wait_for_end();
        if (is_first)
            pthread_mutex_unlock(&mutexes[SHARED]);
        _exit(0);
    }
    close(ready[1]);
    if (read(ready[0], (char[1]){0}, 1) != 0)
        abort();
}

static int is_waiting(int tid)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/self/task/%d/syscall", tid);
    FILE *file = fopen(text, "r");
    int call = -1;
    if (file && fscanf(file, "%d", &call) != 1)
        call = -1;
    if (file)
        fclose(file);
    return call == SYS_futex || call == SYS_flock || call == SYS_fcntl;
}

int main(void)
{
    static const int types[MUTEXES] = {[RECURSIVE] = PTHREAD_MUTEX_RECURSIVE,
                                       [CHECKING] = PTHREAD_MUTEX_ERRORCHECK,
                                       [ADAPTIVE] = PTHREAD_MUTEX_ADAPTIVE_NP};
    mutexes = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int kind = 0; kind < MUTEXES; kind++) {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_settype(&attributes, types[kind]);
        pthread_mutexattr_setrobust(&attributes, kind == ROBUST);
        pthread_mutexattr_setpshared(&attributes, kind == SHARED);
        pthread_mutexattr_setprotocol(&attributes, kind == INHERITING ? PTHREAD_PRIO_INHERIT : 0);
        pthread_mutex_init(&mutexes[kind], &attributes);
    }
    start_holder("holder", 1);
    start_holder("other-holder", 0);
    for (int kind = 0; kind < SHARED; kind++)
        pthread_mutex_lock(&mutexes[kind]);
    pthread_rwlock_wrlock(&written);
    pthread_rwlock_rdlock(&being_read);
    sem_init(&semaphore, 0, 0);
    /* Another runtime's lock, with a thread's id just where glibc has the owner. */
    lookalike[0] = 2;
    lookalike[2] = gettid();
    for (long kind = 0; kind < WAITERS; kind++) {
        pthread_create(&threads[kind], NULL, wait_for_it, (void *)kind);
        while (!is_waiting(tids[kind]))
            usleep(1000);
    }
    usleep(20000);
    dprintf(STDOUT_FILENO, "%p\n", (void *)mutexes);

    wait_for_end();
    for (int kind = 0; kind < SHARED; kind++)
        pthread_mutex_unlock(&mutexes[kind]);
    pthread_rwlock_unlock(&written);
    pthread_rwlock_unlock(&being_read);
    pthread_cond_signal(&condition.changed);
    sem_post(&semaphore);
    syscall(SYS_futex, lookalike, FUTEX_WAKE_PRIVATE, 1);
    for (int kind = NORMAL + 1; kind < WAITERS; kind++)
        pthread_join(threads[kind], NULL);
    while (wait(NULL) > 0)
        continue;
}
