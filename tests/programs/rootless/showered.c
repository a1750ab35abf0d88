/*
 * Makes calls that return early at any signal, while a child showers it with ones that it ignores.
 * It says whether each was whole, and that it saw nothing else of them.
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (1 << 20)
#define PARTS 16

static char bytes[SIZE], pattern[SIZE];
static int ends[2];
static pid_t peer;

/* The other end moves SIZE bytes, slowly. */
static int begin(int is_socket, int peer_writes)
{
    if (is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends))
        _exit(2);
    memset(bytes, 0, SIZE);
    if (!(peer = fork())) {
        close(ends[!peer_writes]);
        for (long done = 0, count = 1; done < SIZE && count > 0; done += count) {
            usleep(1000);
            size_t part = SIZE - done < SIZE / PARTS ? SIZE - done : SIZE / PARTS;
            count = peer_writes ? write(ends[1], pattern + done, part)
                                : read(ends[0], bytes + done, part);
        }
        _exit(!peer_writes && memcmp(bytes, pattern, SIZE));
    }
    if (!peer_writes)
        memcpy(bytes, pattern, SIZE);
    close(ends[peer_writes]);
    return ends[!peer_writes];
}

static void report(const char *name, int fd, long count)
{
    int status;
    close(fd);
    waitpid(peer, &status, 0);
    printf("%s %s\n", name,
           count == SIZE && !status && !memcmp(bytes, pattern, SIZE) ? "whole" : "short");
}

static void transfer(void)
{
    struct iovec halves[] = {{bytes, SIZE / 2}, {bytes + SIZE / 2, SIZE / 2}};
    struct msghdr message = {.msg_iov = halves, .msg_iovlen = 2};
    int file = memfd_create("pattern", 0), fd;
    for (int i = 0; i < SIZE; i++)
        pattern[i] = (char)(i % 251);
    if (pwrite(file, pattern, SIZE, 0) != SIZE)
        _exit(2);
    fd = begin(0, 0);
    report("write", fd, write(fd, bytes, SIZE));
    fd = begin(0, 0);
    report("writev", fd, writev(fd, halves, 2));
    fd = begin(1, 0);
    report("send", fd, send(fd, bytes, SIZE, 0));
    fd = begin(1, 0);
    report("sendmsg", fd, sendmsg(fd, &message, 0));
    fd = begin(1, 0);
    report("sendfile", fd, sendfile(fd, file, NULL, SIZE));
    fd = begin(1, 1);
    report("recv", fd, recv(fd, bytes, SIZE, MSG_WAITALL));
    fd = begin(1, 1);
    report("recvmsg", fd, recvmsg(fd, &message, MSG_WAITALL));
    fd = begin(1, 1);
    setsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &(int){SIZE}, sizeof(int));
    report("read to a mark", fd, read(fd, bytes, SIZE));
}

/* Many, so that some signals come just as a call is entered. */
static void read_devices(void)
{
    int fd = open("/dev/urandom", O_RDONLY), whole = 0;
    for (int i = 0; i < 200; i++)
        whole += read(fd, bytes, 16384) == 16384 && getrandom(bytes, 16384, 0) == 16384;
    printf("devices %d\n", whole);
}

static void handle(int number)
{
    (void)number;
}

static void *interrupt(void *writer)
{
    int queued = 0;
    while (recv(ends[0], &queued, 1, MSG_PEEK) < 1)
        ;
    sigaction(SIGURG, &(struct sigaction){.sa_handler = handle}, NULL);
    pthread_kill(*(pthread_t *)writer, SIGURG);
    return NULL;
}

/* A signal that gets a handler while the call runs must end it. */
static void be_interrupted(void)
{
    pthread_t self = pthread_self(), other;
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || pthread_create(&other, NULL, interrupt, &self))
        _exit(2);
    printf("interrupted %d\n", write(ends[1], bytes, SIZE) < SIZE);
    pthread_join(other, NULL);
}

int main(void)
{
    const int ignored[] = {SIGCHLD, SIGWINCH, SIGURG,   SIGCONT, SIGHUP,
                           SIGPIPE, SIGTSTP,  SIGRTMIN, SIGCONT};
    for (int i = 4; i < 8; i++)
        signal(ignored[i], SIG_IGN);
    pid_t parent = getpid(), child = fork();
    for (unsigned i = 0; !child; i++) {
        if (i % 2 ? kill(parent, ignored[i % 9]) : tgkill(parent, parent, ignored[i % 9]))
            return 0;
        usleep(400);
    }
    transfer();
    read_devices();
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    be_interrupted();
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("blocks none %d\n", sigisemptyset(&mask));
    return 0;
}
