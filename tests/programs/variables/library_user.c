/* Gives the C library some work. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int compare(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

int main(void)
{
    char *words[12];
    optind = 7; /* in the program's own copy of the library's variable */
    errno = EDOM;
    FILE *sink = fopen("/dev/null", "w");
    for (size_t i = 0; i < 12; i++) {
        words[i] = malloc(100 + i * i * i * 211);
        snprintf(words[i], 100, "%zx %-6s|%+5d %.2f", i * 2654435761U % 977, "word", (int)i,
                 0.5 * i);
    }
    qsort(words, 12, sizeof *words, compare);
    for (size_t i = 0; i < 12; i++) {
        fprintf(sink, "%*s\n", 3000, words[i]);
        free(realloc(words[i], 50 + i * 999));
    }
    return fclose(sink);
}
