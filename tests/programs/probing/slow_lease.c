/* Preloaded into weft, this lets a writer finish between a look at a file and the lease on it. */
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SET_SIGNAL = 10, /* F_SETSIG, whose header would declare these functions otherwise */
};

int fcntl(int fd, int command, long argument);
int fcntl64(int fd, int command, long argument) __attribute__((alias("fcntl")));

int fcntl(int fd, int command, long argument)
{
    if (command == SET_SIGNAL)
        usleep(200000);
    return (int)syscall(SYS_fcntl, fd, command, argument);
}
