/* What the library needs of the kernel, in forms that are safe anywhere in the host. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "libweft-trace/internal.h"

#define NANOSECONDS 1000000000

uint64_t weft_app_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NANOSECONDS + (uint64_t)now.tv_nsec;
}

void weft_app_sleep(uint64_t nanoseconds)
{
    struct timespec duration = {.tv_nsec = (long)nanoseconds};
    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &duration, NULL);
}

void weft_app_close(int fd)
{
    if (fd >= 0)
        syscall(SYS_close, fd);
}

void weft_app_read_file(const char *path, char *text, size_t size)
{
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = fd < 0 ? 0 : syscall(SYS_read, fd, text, size - 1);
    text[length < 0 ? 0 : length] = '\0';
    weft_app_close(fd);
}

/* It starts without access, or in a host that has called mlockall it would all be allocated. */
void *weft_app_map(size_t size, int fd)
{
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
    void *memory = mmap(NULL, size, PROT_NONE, flags, fd, 0);
    if (memory == MAP_FAILED)
        return NULL;
    syscall(SYS_munlock, memory, size);
    if (mprotect(memory, size, PROT_READ | PROT_WRITE) == 0)
        return memory;
    munmap(memory, size);
    return NULL;
}

/* Allocates shared pages now: a shortage is then an error here, and not SIGBUS at a later store. */
bool weft_app_back(void *memory, size_t size)
{
    size_t before = (uintptr_t)memory % (size_t)getpagesize();
    return madvise((char *)memory - before, size + before, MADV_POPULATE_WRITE) == 0 ||
           errno == EINVAL;
}

char *weft_app_put_number(char *out, uint64_t number, unsigned base)
{
    size_t length = 1;
    for (uint64_t rest = number / base; rest; rest /= base)
        length++;
    for (size_t i = length; i-- > 0; number /= base)
        out[i] = "0123456789abcdef"[number % base];
    out[length] = '\0';
    return out + length;
}

uint64_t weft_app_hash(uint64_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        hash = (hash + ((const uint8_t *)data)[i] + 1) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    return hash;
}

/*
 * A lock is the id of the process that holds it. Any other is a parent that forked while one of its
 * threads did.
 */
static uint32_t process_lock;

/* Set in a lock while threads may be asleep. Thousands that polled would starve the holder. */
#define HAS_WAITERS (1U << 31)

void weft_app_block_signals(sigset_t *saved)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, saved);
}

void weft_app_take(uint32_t *lock)
{
    uint32_t self = (uint32_t)getpid(), nobody = 0;
    if (__atomic_compare_exchange_n(lock, &nobody, self, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return;
    while ((__atomic_exchange_n(lock, self | HAS_WAITERS, __ATOMIC_ACQUIRE) & ~HAS_WAITERS) == self)
        syscall(SYS_futex, lock, FUTEX_WAIT_PRIVATE, self | HAS_WAITERS, NULL);
}

void weft_app_release(uint32_t *lock)
{
    if (__atomic_exchange_n(lock, 0, __ATOMIC_RELEASE) & HAS_WAITERS)
        syscall(SYS_futex, lock, FUTEX_WAKE_PRIVATE, 1);
}

/* Signals are held back meanwhile, so that a handler's event never waits for its own thread. */
void weft_app_lock(sigset_t *saved)
{
    weft_app_block_signals(saved);
    weft_app_take(&process_lock);
}

void weft_app_unlock(const sigset_t *saved)
{
    weft_app_release(&process_lock);
    pthread_sigmask(SIG_SETMASK, saved, NULL);
}

void weft_app_forget_lock(void)
{
    STORE(process_lock, 0);
}
