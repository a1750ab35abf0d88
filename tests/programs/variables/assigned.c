/* Functions that assign to an argument before their first instruction. */
volatile long sink;

static inline __attribute__((always_inline)) void adds(long first, long second)
{
    first += 100;
    sink = second;
    sink = first;
}

static inline __attribute__((always_inline)) void copies(long first, long second)
{
    first = second;
    sink = first;
}

static inline __attribute__((always_inline)) void leaves(long first, long second)
{
    sink = first;
    sink = second;
}

__attribute__((noinline)) static void replaces(long first, long second)
{
    first = 7;
    sink = second;
    sink = first;
}

__attribute__((noinline)) void host(long one, long two)
{
    adds(one, two);
    sink = 0;
    copies(one, two);
    sink = 0;
    leaves(one, two);
    replaces(one, two);
    sink = 0;
}

int main(int argc, char **argv)
{
    (void)argv;
    host(argc, argc + 1);
    return 0;
}
