volatile int rate = 2;

static inline __attribute__((always_inline)) int scale(int value)
{
    return value * rate;
}

__attribute__((noinline)) int convert(int amount)
{
    return scale(amount) + rate - 2;
}
