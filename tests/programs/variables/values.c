/* Passes and returns values of every kind. Run without arguments, `one` is 1. */
#include <complex.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define KEEP __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

enum state {
    FAILED = -2,
    IDLE = 0,
    BUSY = 7
};

struct owner {
    char initials[4];
    const char *name;
};

struct point {
    int x, y;
};

typedef struct cart cart_t;

struct cart {
    struct owner *owner;
    cart_t *next;
    enum state state;
    unsigned small : 3;
    int negative : 5;
    uint64_t wide : 40;
    bool paid;
    union {
        uint16_t code;
        uint8_t halves[2];
    };
    struct point corners[2];
    short grid[2][3];
};

struct pair {
    long first, second;
};

struct mixed {
    double weight;
    int count;
};

struct floats {
    float a, b, c;
};

struct large {
    long words[5];
};

struct __attribute__((packed)) packed {
    char tag;
    int value;
};

int served = 41;
int squares[100];
__thread long per_thread = -77;
__thread long unwanted = 5;
int unwanted_too = 6;
volatile int one = 1;

KEEP void opaque(void)
{
    USE(0);
    /* Leaves no argument in its register. */
#ifdef __x86_64__
    __asm__ volatile("mov $-1, %%rdi; mov $-1, %%rsi" : : : "rdi", "rsi");
#else
    __asm__ volatile("mov x0, -1; mov x1, -1" : : : "x0", "x1");
#endif
}

KEEP int checkout(struct cart *cart, struct point at, double rate, int id)
{
    USE(cart);
    int total = (int)(at.x * rate) + at.y + id;
    USE(total);
    return total;
}

KEEP int8_t widths(int8_t a, uint8_t b, int16_t c, uint16_t d, int32_t e, uint32_t f, int64_t g,
                   uint64_t h, bool i, enum state j)
{
    USE(a + b + c + d + e + f + g + h + i + j);
    return (int8_t)(a - 1);
}

/* The second pair no longer fits in x86-64's registers, though `last` does. */
KEEP struct pair pairs(int a, int b, int c, struct pair fits, struct pair spills, int last)
{
    USE(a + b + c + last);
    return (struct pair){fits.first + spills.first, fits.second + spills.second};
}

KEEP struct mixed mix(float scale, struct mixed mixed, struct floats floats)
{
    return (struct mixed){mixed.weight * scale + floats.a + floats.b + floats.c, mixed.count + 1};
}

KEEP struct large enlarge(int by, struct large large, struct packed packed)
{
    large.words[4] += by + packed.tag + packed.value;
    return large;
}

KEEP double halve(double value, long double precise, double complex turn)
{
    return value / 2 + (double)precise + creal(turn) + cimag(turn);
}

KEEP int addressed(int value, struct point point)
{
    USE(&value);
    USE(&point);
    return value;
}

KEEP int factorial(int n)
{
    int rest = n > 1 ? factorial(n - 1) : 1;
    USE(rest);
    return n * rest;
}

KEEP void forgets(int early)
{
    USE(early);
    int brief = one * 3;
    USE(brief); /* brief is known */
    opaque();
    opaque(); /* only the entry knew early */
    USE(0);
}

static inline __attribute__((always_inline)) int bump(int amount)
{
    amount += 100;
    opaque(); /* in the inlined function */
    USE(amount);
    return amount;
}

KEEP int advance(int step)
{
    step += 100;
    opaque();
    return step;
}

KEEP static int cloned(int unused, int constant, const struct point *point)
{
    (void)unused;
    USE(point->y);
    return constant * point->y;
}

KEEP static int unheeded(int value)
{
    USE(value);
    return value * 3;
}

/* Both functions, and the call, have the line and column of the macro's use. */
#define WRAPPED(name)                                                                              \
    static inline __attribute__((always_inline)) void inner_##name(int code)                       \
    {                                                                                              \
        USE(code);                                                                                 \
        opaque();                                                                                  \
    }                                                                                              \
    KEEP void name(int code)                                                                       \
    {                                                                                              \
        inner_##name(code);                                                                        \
    }
WRAPPED(wrapper)

KEEP void loops(int count)
{
    for (int i = 0; i < count; i++)
        opaque(); /* in the loop */
}

KEEP void strings(const char *text, const char *none, const char *wild, void *raw, int index)
{
    USE(text);
    USE(none);
    USE(wild);
    USE(raw);
    USE(index);
}

int main(void)
{
    const int n = one;
    char text[300];
    USE(per_thread);
    USE(served);
    struct owner owner = {"AL", "Ada"};
    struct cart cart = {&owner,
                        NULL,
                        FAILED,
                        5,
                        -9,
                        0xfedcba9876,
                        true,
                        {0x201},
                        {{1, 2}, {3, -4}},
                        {{1, 2, 3}, {4, 5, 6}}};
    for (int i = 0; i < 100; i++)
        squares[i] = i * i;
    memset(text, 'x', sizeof text - 1);
    text[sizeof text - 1] = 0;

    USE(checkout(&cart, (struct point){n * 4, -n}, 2.5 * n, 8 * n));
    USE(widths(-n, 255 * n, -300 * n, 65535 * n, -70000 * n, 4000000000U * n, INT64_MIN + n,
               UINT64_MAX * n, n, BUSY * n));
    USE(pairs(n, 2 * n, 3 * n, (struct pair){4 * n, 5}, (struct pair){-6 * n, 7}, 8 * n).first);
    USE(mix(0.5F * n, (struct mixed){3.0 * n, 9}, (struct floats){1.25F * n, 2, 4}).count);
    USE(enlarge(n, (struct large){{n, 2, 3, 4, 5}}, (struct packed){10, 100 * n}).words[4]);
    USE((long)halve(5.0 * n, 0.25L * n, n - 3.0 * I));
    USE(addressed(33 * n, (struct point){n, 2}));
    USE(factorial(3 * n));
    forgets(17 * n);
    USE(bump(5 * n));
    USE(bump(6));
    USE(cloned(n, 6, &(struct point){n, 7 * n}) + n);
    unheeded(2 * n);
    USE(advance(4 * n));
    wrapper(12 * n);
    loops(3 * n);
    strings(text, NULL, (const char *)16, &cart, 9 * n);
    return 0;
}
