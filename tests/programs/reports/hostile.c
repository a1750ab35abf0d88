/* Puts terminal controls, markup and bytes that are not UTF-8 wherever a trace holds a name. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static volatile long sink;

void evil(void) __asm__("\"</text><script>x;&]]>\033[2J\233\"");

__attribute__((noinline)) void evil(void)
{
    while (clock() < CLOCKS_PER_SEC / 20)
        for (int i = 0; i < 50000; i++)
            sink++;
    usleep(20000);
    sink++;
}

int main(void)
{
    char all[256];
    for (int i = 0; i < 256; i++)
        all[i] = (char)i;
    prctl(PR_SET_NAME, "\033]0;<&\a\302\233\377\n");
    int fd = open("\033[31m\342\200\217\377\356\277\277é", O_WRONLY | O_CREAT, 0600);
    evil();
    return write(fd, all, sizeof all) != sizeof all;
}
