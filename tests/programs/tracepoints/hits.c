/* Hits tracepoints with known values, and prints the port that it connected to. */
#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((noinline)) static void take_name(const char *name)
{
    if (prctl(PR_SET_NAME, name) != 0)
        abort();
}

static unsigned connect_to_self(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, (void *)&address, &size) != 0 ||
        connect(client, (void *)&address, size) != 0)
        abort();
    return ntohs(address.sin_port);
}

int main(int argc, char **argv)
{
    take_name("first");
    take_name("second");
    signal(SIGUSR1, SIG_IGN);
    raise(SIGUSR1);
    /* A pipe's ring is a kmalloc of some hundreds of bytes. */
    if (pipe((int[2]){0}) != 0)
        abort();
    long count = argc > 1 ? atol(argv[1]) : 10;
    for (long i = 0; i < count; i++)
        syscall(SYS_close, -1L, i, 3L, 4L, 5L, 6L);
    printf("%u\n", connect_to_self());
    return 0;
}
