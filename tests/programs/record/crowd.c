/*
 * crowd THREADS TURNS: after a line on standard input, threads that move from CPU to CPU each take
 * TURNS turns. A turn has all that the recorder must keep in order across CPUs. Then it prints
 * "done" and rests until its input ends.
 *
 * In turn N, a thread T names itself "T.N", calls close(1000000 + N), reads /dev/zero, and asks for
 * GET /T/NN, in letters from g on, on a connection that a thread of its own serves. Every 16th turn
 * it also runs a child, which calls close(2000000 + N) as "crowd".
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS_MAX 20
#define REPLY "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

static long turns;
static int listener;
static struct sockaddr_in address = {AF_INET};
static cpu_set_t allowed;
static char *program;

static void require(int condition)
{
    if (!condition)
        abort();
}

static void move_to_cpu(long number)
{
    number %= CPU_COUNT(&allowed);
    int cpu = 0;
    while (!CPU_ISSET(cpu, &allowed) || number--)
        cpu++;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0);
}

static void *serve(void *unused)
{
    int connection = accept(listener, NULL, NULL);
    char request[256];
    while (read(connection, request, sizeof request) > 0)
        require(write(connection, REPLY, strlen(REPLY)) > 0);
    close(connection);
    return unused;
}

static void run_child(long turn)
{
    char number[24];
    snprintf(number, sizeof number, "%ld", 2000000 + turn);
    pid_t child;
    require(posix_spawn(&child, program, NULL, NULL, (char *[]){program, number, NULL}, NULL) == 0);
    require(waitpid(child, NULL, 0) == child);
}

/* Weft masks the parts of a path that look like numbers. */
static int letter(long number)
{
    return 'g' + (int)(number % 20);
}

static void *take_turns(void *argument)
{
    long thread = *(const long *)argument;
    int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(connect(connection, (const void *)&address, sizeof address) == 0);
    for (long turn = 0; turn < turns; turn++) {
        char text[128];
        if (turn % 4 == 0)
            move_to_cpu(thread + turn / 4);
        snprintf(text, sizeof text, "%ld.%ld", thread, turn);
        prctl(PR_SET_NAME, text);
        close((int)(1000000 + turn));
        int zero = open("/dev/zero", O_RDONLY | O_CLOEXEC);
        require(read(zero, text, 7) == 7);
        close(zero);
        int length = snprintf(text, sizeof text, "GET /%c/%c%c HTTP/1.1\r\n\r\n", letter(thread),
                              letter(turn / 20), letter(turn));
        require(write(connection, text, (size_t)length) == length);
        require(read(connection, text, sizeof text) == (ssize_t)strlen(REPLY));
        if (turn % 16 == 0)
            run_child(turn);
    }
    shutdown(connection, SHUT_WR);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return close((int)strtol(argv[1], NULL, 10)) != -1;
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0, numbers[THREADS_MAX];
    require(count > 0 && count <= THREADS_MAX);
    program = argv[0];
    turns = strtol(argv[2], NULL, 10);
    sched_getaffinity(0, sizeof allowed, &allowed);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(bind(listener, (const void *)&address, sizeof address) == 0 &&
            listen(listener, THREADS_MAX) == 0 &&
            getsockname(listener, (void *)&address, &(socklen_t){sizeof address}) == 0);
    puts("ready");
    fflush(stdout);
    getchar();

    pthread_t threads[2 * THREADS_MAX];
    for (long i = 0; i < count; i++) {
        numbers[i] = i;
        require(pthread_create(&threads[2 * i], NULL, serve, NULL) == 0 &&
                pthread_create(&threads[2 * i + 1], NULL, take_turns, &numbers[i]) == 0);
    }
    for (long i = 0; i < 2 * count; i++)
        pthread_join(threads[i], NULL);
    puts("done");
    fflush(stdout);
    while (getchar() != EOF)
        ;
    return 0;
}
