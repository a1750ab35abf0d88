/* Spins in a function that is inlined twice over: for argv[1] milliseconds of CPU time. */
#include <stdlib.h>
#include <time.h>

#define INLINE static inline __attribute__((always_inline))

#ifndef SPIN
#define SPIN spin
#endif

static volatile unsigned long sink;

INLINE void innermost(void)
{
    for (int i = 0; i < 200000; i++)
        sink += (unsigned long)i;
}

INLINE void middle(void)
{
    innermost(); /* the call of innermost */
}

__attribute__((noinline)) static void SPIN(long milliseconds)
{
    while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
        middle(); /* the call of middle */
}

#define TEN_TIMES(code) code code code code code code code code code code

/* Under --gc-sections its DWARF stays behind at address 0, and reaches over the real code. */
void discarded(void);
void discarded(void)
{
    TEN_TIMES(TEN_TIMES(TEN_TIMES(sink++;))) // NOLINT(bugprone-macro-repeated-side-effects)
}

int main(int argc, char **argv)
{
    SPIN(argc > 1 ? strtol(argv[1], NULL, 10) : 150); /* the call of spin */
    return sink == 1;
}
