/* What compilers describe wrongly, or not at all. */
#define APART __attribute__((noinline))

volatile long sink;
volatile int one = 1;

struct aligned {
    _Alignas(32) int inner;
};
struct __attribute__((packed)) header {
    unsigned char version : 4;
    unsigned char class : 8;
    unsigned char flow : 4;
};
struct padded {
    float ratio;
    int : 32;
};
struct pair {
    long first, second;
};

APART unsigned __int128 wide(unsigned __int128 number, int after)
{
    sink = after;
    return number + 1;
}

APART int on_stack(long double first, struct aligned aligned, int after)
{
    return (int)first + aligned.inner + after;
}

APART int unnamed(struct padded padded, double after)
{
    return (int)(padded.ratio + after);
}

/* gcc makes a clone without `unused`, in which it describes only the later state of `pair`. */
static APART void in_clone(struct pair pair, int unused)
{
    pair.second += 1;
    sink = pair.first;
    sink = pair.second;
}

APART int parse(const struct header *header)
{
    return header->version + header->class + header->flow;
}

APART __attribute__((ms_abi)) struct pair foreign(long first, long second)
{
    return (struct pair){first, second};
}

/* clang-format off */
APART int unprototyped(ratio) float ratio;
{
    return (int)ratio;
}
/* clang-format on */

APART void overwrites(struct pair pair, double ratio)
{
    pair.second += 1;
    ratio = 1;
    sink = pair.first;
    sink = pair.second;
    sink = (long)ratio;
}

void skips(const char *text)
{
    text++;
    sink = (unsigned char)*text;
}

APART void shadows(void)
{
    volatile int level = one;
    {
        sink = level; /* before the inner one */
        volatile int level = 2, late = 3;
        sink = level + late; /* after the inner one */
    }
}

int main(void)
{
    static const char *volatile text = "abc";
    sink = (long)wide(((unsigned __int128)9 * one << 64) + 1, 2);
    sink = on_stack(one, (struct aligned){8}, 9);
    sink = parse(&(struct header){6, 0xab, 3});
    sink = foreign(4 * one, 5 * one).second;
    sink = unprototyped(2.5 * one);
    overwrites((struct pair){6 * one, 7 * one}, 2.5 * one);
    sink = unnamed((struct padded){1.5F * one}, 4 * one);
    in_clone((struct pair){6 * one, 7 * one}, 0);
    skips(text);
    shadows();
    return 0;
}
