/*
 * Submits work through io_uring, and prints what the trace must say of each completion, as a Python
 * dictionary. `...` stands for a field that is left out. With an argument, a thread of the kernel's
 * takes the submissions.
 */
#include <linux/io_uring.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <sys/uio.h>

#include "expect.h"

#define ENTRIES 4U

static struct io_uring_params setup;
static int ring;
static char *queues;
static struct io_uring_sqe *entries;
static unsigned long long serial;

#define SHARED(member) (*(_Atomic unsigned *)(queues + setup.member))
#define ADD(operation, ...) add((struct io_uring_sqe){.opcode = IORING_OP_##operation, __VA_ARGS__})
#define COMPLETES(format, ...)                                                                     \
    do {                                                                                           \
        struct completion done = take_completion();                                                \
        result = done.res;                                                                         \
        printf("{'user_data': %llu, 'ret': %d, " format "}\n", done.user_data, done.res,           \
               ##__VA_ARGS__);                                                                     \
    } while (0)

struct completion {
    unsigned long long user_data;
    int res, flags;
};

static unsigned added;

static void add(struct io_uring_sqe entry)
{
    unsigned index = added++ % ENTRIES;
    entry.user_data = ++serial;
    entries[index] = entry;
    ((unsigned *)(queues + setup.sq_off.array))[index] = index;
}

static void enter(unsigned wanted)
{
    SHARED(sq_off.tail) = added;
    unsigned flags = IORING_ENTER_SQ_WAKEUP | (wanted ? IORING_ENTER_GETEVENTS : 0);
    do
        MUST(syscall(SYS_io_uring_enter, ring, added - SHARED(sq_off.head), wanted, flags, NULL,
                     0) >= 0);
    while (SHARED(sq_off.head) != added && sched_yield() == 0);
}

static struct completion take_completion(void)
{
    do
        enter(1);
    while (SHARED(cq_off.head) == SHARED(cq_off.tail));
    const struct completion *all = (const void *)(queues + setup.cq_off.cqes);
    struct completion done = all[SHARED(cq_off.head) % setup.cq_entries];
    SHARED(cq_off.head)++;
    return done;
}

static int result;
static char text[64] = "some text";

static void files(void)
{
    ADD(OPENAT, .fd = AT_FDCWD, .addr = (uintptr_t) "uring.tmp", .len = 0600,
        .open_flags = O_RDWR | O_CREAT);
    COMPLETES("'operation': 'openat', 'path': 'uring.tmp', 'fd': ..., 'error': ...");
    int fd = result;
    ADD(WRITE, .fd = fd, .addr = (uintptr_t)text, .len = 9, .off = 100);
    COMPLETES("'operation': 'write', 'fd': %d, 'file': '%s/uring.tmp', 'offset': 100, 'length': 9",
              fd, here);
    struct iovec part = {text, 4};
    ADD(READV, .fd = fd, .addr = (uintptr_t)&part, .len = 1, .off = 102);
    COMPLETES("'operation': 'readv', 'file': '%s/uring.tmp', 'buffers': 1, 'length': ...", here);
    MUST(syscall(SYS_io_uring_register, ring, IORING_REGISTER_FILES, (int[]){STDOUT_FILENO, fd},
                 2) == 0);
    ADD(FSYNC, .fd = 1, .flags = IOSQE_FIXED_FILE);
    COMPLETES("'operation': 'fsync', 'slot': 1, 'fd': ..., 'file': '%s/uring.tmp'", here);
    ADD(CLOSE, .fd = fd);
    COMPLETES("'operation': 'close', 'file': '%s/uring.tmp'", here);
    ADD(READ, .fd = 99, .addr = (uintptr_t)text, .len = 1);
    COMPLETES("'operation': 'read', 'fd': 99, 'file': ..., 'error': 'EBADF'");

    /* When the read is submitted, its slot still holds the other file. */
    ADD(OPENAT, .fd = AT_FDCWD, .addr = (uintptr_t) "/dev/zero", .file_index = 2,
        .flags = IOSQE_IO_LINK);
    ADD(READ, .fd = 1, .addr = (uintptr_t)text, .len = 2, .flags = IOSQE_FIXED_FILE);
    COMPLETES("'operation': 'openat', 'path': '/dev/zero'");
    COMPLETES("'operation': 'read', 'slot': 1, 'file': ...");
    ADD(UNLINKAT, .fd = AT_FDCWD, .addr = (uintptr_t) "uring.tmp");
    COMPLETES("'operation': 'unlinkat', 'path': 'uring.tmp'");
}

static void waits(void)
{
    struct __kernel_timespec time = {0, 20000000};
    ADD(TIMEOUT, .addr = (uintptr_t)&time, .len = 1);
    COMPLETES("'operation': 'timeout', 'error': 'ETIME', 'fd': ...");
    int ends[2];
    MUST(pipe(ends) == 0);
    ADD(POLL_ADD, .fd = ends[0], .poll32_events = POLLIN, .len = IORING_POLL_ADD_MULTI);
    for (int i = 0; i < 2; i++) {
        MUST(write(ends[1], text, 1) == 1);
        COMPLETES("'operation': 'poll_add', 'more': True, 'file': 'pipe:[%lu]'", inode_of(ends[0]));
        MUST(read(ends[0], text, 1) == 1);
    }
    /* The queue of completions has room for eight. */
    for (int i = 0; i < 12; i++) {
        ADD(FADVISE, .fd = ends[0], .off = i, .fadvise_advice = POSIX_FADV_RANDOM);
        enter(0);
    }
    for (int i = 0; i < 12; i++)
        COMPLETES("'operation': 'fadvise', 'error': 'ESPIPE'");
    MUST(pipe(ends) == 0);
    ADD(READ, .fd = ends[0], .addr = (uintptr_t)text, .len = 5);
    printf("{'user_data': %llu, 'operation': 'read', 'ret': ..., 'file': 'pipe:[%lu]'}\n", serial,
           inode_of(ends[0]));
    ADD(FADVISE, .fd = 99, .fadvise_advice = POSIX_FADV_RANDOM);
    COMPLETES("'error': 'EBADF'");
}

int main(int argc, char **argv)
{
    (void)argv;
    alarm(100);
    MUST(getcwd(here, sizeof here));
    setup.flags = argc > 1 ? IORING_SETUP_SQPOLL : 0;
    if ((ring = (int)syscall(SYS_io_uring_setup, ENTRIES, &setup)) < 0)
        return 0;
    queues = mmap(NULL, setup.sq_off.array + ENTRIES * sizeof(unsigned), PROT_READ | PROT_WRITE,
                  MAP_SHARED, ring, IORING_OFF_SQ_RING);
    entries = mmap(NULL, ENTRIES * sizeof *entries, PROT_READ | PROT_WRITE, MAP_SHARED, ring,
                   IORING_OFF_SQES);
    MUST(queues != MAP_FAILED && entries != MAP_FAILED);
    files();
    waits();
    return 0;
}
