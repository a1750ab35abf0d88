/* Touches new pages, each time the kernel lets it, for as long as it lives. */
#include <stdlib.h>

enum {
    SIZE = 64 << 20,
    PAGE = 4096,
};

int main(void)
{
    volatile char *memory = malloc(SIZE);
    for (size_t at = 0; memory; at = (at + PAGE) % SIZE)
        memory[at] = 1;
    return 1;
}
