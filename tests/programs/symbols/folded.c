/* Functions with the same code, for a linker or a compiler to fold. The idle ones never run. */
#ifndef KEPT
#define KEPT __attribute__((noinline))
#endif

#ifndef ROUNDS
#define ROUNDS 20000000
#endif

volatile long sink;

static inline __attribute__((always_inline)) void burn(long rounds)
{
    for (long i = 0; i < rounds; i++)
        sink = sink * 3 + 1;
}

KEPT int idle(int number)
{
    burn(ROUNDS);
    return number + 1; /* idle's line */
}

KEPT int busy(int count)
{
    burn(ROUNDS);
    return count + 1; /* busy's line */
}

KEPT static int idle_static(int number)
{
    burn(ROUNDS + 1);
    return number + 2;
}

KEPT static int busy_static(int count)
{
    burn(ROUNDS + 1);
    return count + 2;
}

/* A programmer's second name for a function is no second function. */
KEPT int original(int count)
{
    burn(ROUNDS + 2);
    return count + 3;
}
int __original(int count) __attribute__((alias("original")));

int (*volatile pointer)(int) = busy;

__attribute__((noinline)) int through_pointer(int count)
{
    return pointer(count) * 2;
}

int main(int argc, char **argv)
{
    (void)argv;
    if (argc > 5)
        return idle(argc) + idle_static(argc);
    sink = busy(argc + 10);
    sink = busy_static(argc + 20);
    sink = through_pointer(argc + 30);
    sink = __original(argc + 40);
    return 0;
}
