/* After a line of input, reads from many files in turn. Each is named after the offset used on it.
 */
#include "expect.h"

#define FILES 700
#define READS 200000

int main(void)
{
    int fds[FILES];
    char name[16];
    for (int i = 0; i < FILES; i++) {
        sprintf(name, "%d", i);
        fds[i] = open(name, O_RDONLY | O_CREAT, 0600);
    }
    MUST(creat("ready", 0600) >= 0 && getchar() == '\n');
    for (int i = 0; i < READS; i++) {
        int file = i / 3 % FILES;
        MUST(pread(fds[file], name, 1, file) == 0);
    }
    return 0;
}
