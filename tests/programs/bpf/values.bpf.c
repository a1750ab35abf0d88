/* For probing/subject.c: each way to take values, and each kind of place in a program. */
#include <weft/bpf.h>

enum colour {
    RED = -1,
    GREEN = 5
};

struct cart {
    void *owner;
    int counts[3];
    unsigned ready : 1;
    int debt : 5;
    enum colour colour;
    double total;
};

struct sale {
    WEFT_VALUES;
    char name[8];
    int id;
    unsigned long big;
    double rate;
    struct cart cart;
    short global;
};

struct seen {
    int missing;
    long a, b, c;
};

#define TABLE(name, kind, key_type, value_type)                                                    \
    struct {                                                                                       \
        __uint(type, kind);                                                                        \
        __uint(max_entries, 16);                                                                   \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    } name SEC(".maps")

typedef char text[WEFT_STRING_SIZE];

TABLE(numbers, BPF_MAP_TYPE_HASH, int, struct seen);
TABLE(sales, BPF_MAP_TYPE_HASH, int, struct sale);
TABLE(results, BPF_MAP_TYPE_ARRAY, __u32, long);
TABLE(calls, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, __u64);
WEFT_COUNTS(names, text, 16);
WEFT_COUNTS(goods, text, 16);

const volatile int least = 8;
int debts = 100;
char first_name[4];
long unseen_results, marks;

WEFT_PROBE("./subject:checkout id cart->debt big")
int take_numbers(void *context, int missing, long a, long b, long c)
{
    int key = (int)a;
    struct seen seen = {0};
    seen.missing = missing;
    seen.a = a;
    seen.b = b;
    seen.c = c;
    bpf_map_update_elem(&numbers, &key, &seen, BPF_ANY);
    return a >= least;
}

WEFT_PROBE("./subject:checkout cart->owner->name *cart cart->owner->name")
int take_copies(void *context, int missing, const char *name, const struct cart *cart, long address)
{
    weft_add(&names, name, 1);
    debts += cart->debt;
    if (!first_name[0])
        bpf_probe_read_user(first_name, sizeof first_name, (const void *)address);
    return 0;
}

WEFT_PROBE("./subject:checkout cart->owner->name id big rate *cart global if id < 8")
int take_struct(void *context, int missing, const struct sale *sale)
{
    bpf_map_update_elem(&sales, &sale->id, sale, BPF_ANY);
    return 0;
}

static __noinline void count_call(__u32 key)
{
    __u64 *count = bpf_map_lookup_elem(&calls, &key);
    if (count)
        __sync_fetch_and_add(count, 1);
}

__noinline int keep_result(__u32 key, long result)
{
    return (int)bpf_map_update_elem(&results, &key, &result, BPF_ANY);
}

WEFT_PROBE("./subject:fibonacci%return n $retval")
int take_result(void *context, int missing, int n, int result)
{
    count_call(n);
    keep_result(n, result);
    return n == 4;
}

WEFT_PROBE("./subject:by_pointer%return $retval")
int take_unseen_result(void *context, int missing)
{
    count_call(15);
    unseen_results += WEFT_IS_MISSING(missing, 0);
    return 0;
}

struct task_struct {
    int tgid;
} __attribute__((preserve_access_index));

static long add_index(__u32 index, void *unused)
{
    marks += index;
    return 0;
}

WEFT_PROBE("usdt:./subject:shop:sold $arg1 (char*)$arg2")
int take_mark(void *context, int missing, long amount, const char *name)
{
    const struct task_struct *task = bpf_get_current_task_btf();
    if (task->tgid == bpf_get_current_pid_tgid() >> 32)
        weft_add(&goods, name, amount);
    bpf_loop(5, add_index, NULL, 0);
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
