/* Makes COUNT reads of up to 256 bytes, from 64 files in the current folder. Prints their sum. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FILES = 64,
    FILE_SIZE = 256,
};

int main(int argc, char **argv)
{
    char data[FILE_SIZE];
    int fds[FILES];
    for (int i = 0; i < FILES; i++) {
        snprintf(data, sizeof data, "table-%02d.dat", i);
        fds[i] = open(data, O_RDWR | O_CREAT, 0600);
        if (fds[i] < 0 || ftruncate(fds[i], FILE_SIZE) != 0)
            return 1;
    }
    long sum = 0;
    uint64_t random = 1;
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--) {
        random = random * 6364136223846793005 + 1442695040888963407;
        sum += pread(fds[random >> 58], data, 1 + (random >> 50 & (FILE_SIZE - 1)), 0);
    }
    printf("%ld\n", sum);
    return 0;
}
