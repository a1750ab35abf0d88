/* With ledger_rates.c: two units, inlined calls, location lists, and data of each kind. */
#include <stdlib.h>

struct entry {
    int amount;
    const char *note;
};

int convert(int amount);

static int posted = 40;

static inline __attribute__((always_inline)) int settle(int owed)
{
    return convert(owed) + convert(owed + 1);
}

__attribute__((noinline)) int post(struct entry *entry, int copies)
{
    if (__builtin_expect(copies < 0, 0))
        abort();
    int total = settle(entry->amount * copies);
    posted++;
    return convert(total) + copies;
}

int main(int argc, char **argv)
{
    struct entry entry = {7, "rent"};
    return post(&entry, argc + 2) + posted < 0 || !argv;
}
