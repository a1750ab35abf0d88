/* waiter MODE: waits in a known way. */
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static int ends[2];
static bool is_over;

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static FRAME void *write_later(void *unused)
{
    pthread_setname_np(pthread_self(), "writer");
    doze(100000);
    write(ends[1], "x", 1);
    return unused;
}

/* Prints the times before and after the wait. */
static FRAME void read_pipe(void)
{
    pthread_t writer;
    char byte;
    pipe(ends);
    pthread_create(&writer, NULL, write_later, NULL);
    long long before = now();
    read(ends[0], &byte, 1);
    printf("%lld %lld\n", before, now());
    pthread_join(writer, NULL);
}

static FRAME void *spin(void *unused)
{
    burn(60000);
    return unused;
}

static FRAME void nap(void)
{
    for (int turn = 0; turn < 10; turn++)
        doze(3000);
}

static FRAME void *read_zeros(void *unused)
{
    static char block[1 << 20];
    int fd = open("/dev/zero", O_RDONLY);
    for (long long end = now() + 60000000; now() < end;)
        read(fd, block, sizeof block);
    return unused;
}

/* A socket's timeout runs out in a soft interrupt. */
static FRAME void time_out(void)
{
    char byte;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 5000},
               sizeof(struct timeval));
    for (int turn = 0; turn < 4; turn++)
        read(ends[0], &byte, 1);
}

static void keep_to_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
}

/* On one CPU, so the timer that ends a nap interrupts a spinning thread, and spinners take turns.
 */
static FRAME void crowd(void)
{
    keep_to_one_cpu();
    pthread_t spinners[2];
    for (int index = 0; index < 2; index++)
        pthread_create(&spinners[index], NULL, spin, NULL);
    nap();
    for (int index = 0; index < 2; index++)
        pthread_join(spinners[index], NULL);
    pthread_create(spinners, NULL, read_zeros, NULL);
    time_out();
    pthread_join(spinners[0], NULL);
}

static FRAME void *poll_socket(void *unused)
{
    char byte;
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED))
        recv(fd, &byte, 1, MSG_DONTWAIT);
    return unused;
}

static FRAME void *send_later(void *unused)
{
    pthread_setname_np(pthread_self(), "sender");
    for (int turn = 0; turn < 3; turn++) {
        doze(30000);
        send(ends[1], "x", 1, 0);
    }
    return unused;
}

static FRAME void await_packet(void)
{
    char byte;
    recv(ends[0], &byte, 1, 0);
}

static FRAME void receive_packets(void)
{
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    ends[0] = socket(AF_INET, SOCK_DGRAM, 0);
    ends[1] = socket(AF_INET, SOCK_DGRAM, 0);
    if (bind(ends[0], &address, size) || getsockname(ends[0], &address, &size) ||
        connect(ends[1], &address, size))
        _exit(1);
    pthread_t sender;
    pthread_create(&sender, NULL, send_later, NULL);
    for (int turn = 0; turn < 3; turn++)
        await_packet();
    pthread_join(sender, NULL);
}

/* Soft interrupts within other threads' calls on sockets: first timers', then packets'. */
static FRAME void use_sockets(void)
{
    keep_to_one_cpu();
    pthread_t bystander;
    pthread_create(&bystander, NULL, poll_socket, NULL);
    for (int turn = 0; turn < 3; turn++)
        time_out();
    __atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
    pthread_join(bystander, NULL);
    receive_packets();
}

static FRAME void spawn_slowly(void)
{
    if (vfork() == 0) {
        doze(50000);
        _exit(0);
    }
}

static FRAME void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

static FRAME void read_input(void)
{
    char byte;
    read(0, &byte, 1);
}

static FRAME void serve(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, wait_for_ever, NULL);
    read_input();
    write(1, "read\n", 5);
    wait_for_ever(NULL);
}

FRAME int main(int count, char **words)
{
    const char *mode = words[count - 1];
    if (!strcmp(mode, "pipe"))
        read_pipe();
    else if (!strcmp(mode, "crowd"))
        crowd();
    else if (!strcmp(mode, "sockets"))
        use_sockets();
    else if (!strcmp(mode, "vfork"))
        spawn_slowly();
    else if (!strcmp(mode, "serve"))
        serve();
    return 0;
}
