/* Gives every default source something to see, and prints what the trace must say of it. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <weft/trace.h>

__attribute__((noinline)) static void burn(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

__attribute__((noinline)) static void doze(void)
{
    if (usleep(100000) != 0)
        abort();
}

/* A recorder under emulation may answer late. Until it has, the fields are not evaluated. */
static void fire_once(void)
{
    int number = 0;
    for (int tries = 0; !number && tries < 3000; tries++) {
        WEFT_EVENT(guest, done, WEFT_FIELD(number, number = -42), WEFT_FIELD(text, "caf\xc3\xa9"));
        if (!number)
            usleep(10000);
    }
}

int main(void)
{
    int ends[2];
    int poller = epoll_create1(0);
    struct epoll_event event = {EPOLLIN, {.u64 = 0x1122334455667788}};
    if (open("/no/such/file", O_RDONLY) >= 0 || pipe(ends) != 0 ||
        epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event) != 0)
        abort();
    pid_t child = fork();
    if (child == 0) {
        doze();
        _exit(write(ends[1], "hello", 5) == 5 ? 7 : 1);
    }
    memset(&event, 0, sizeof event);
    if (epoll_pwait(poller, &event, 1, -1, NULL) != 1 || waitpid(child, NULL, 0) != child)
        abort();
    burn();
    fire_once();
    printf("%d %d %d\n", getpid(), child, ends[0]);
    return 0;
}
