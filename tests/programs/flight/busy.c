/*
 * Follows one letter at a time from its input, and answers each with a dot:
 * w writes 250 numbered blocks of noise, s makes a slow request, c crashes a child, k crashes.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <weft/trace.h>

__attribute__((noinline)) static void write_noise(int fd)
{
    static uint64_t serial, state = 1;
    for (int block = 0; block < 250; block++) {
        uint64_t noise[16];
        for (size_t i = 0; i < sizeof noise / sizeof *noise; i++)
            noise[i] = state = state * 6364136223846793005U + 1442695040888963407U;
        WEFT_SCOPE(test, request, WEFT_FIELD(serial, serial++));
        if (write(fd, noise, sizeof noise) < 0)
            exit(1);
    }
}

int main(void)
{
    int fd = open("/dev/zero", O_WRONLY);
    prctl(PR_SET_NAME, "named-once");
    prctl(PR_SET_DUMPABLE, 0);
    for (char letter; read(STDIN_FILENO, &letter, 1) == 1;) {
        if (letter == 'w')
            write_noise(fd);
        if (letter == 's') {
            WEFT_SCOPE(test, slow);
            usleep(60000);
        }
        if (letter == 'k' || (letter == 'c' && fork() == 0))
            abort();
        wait(NULL);
        if (write(STDOUT_FILENO, ".", 1) != 1)
            return 1;
    }
    return 0;
}
