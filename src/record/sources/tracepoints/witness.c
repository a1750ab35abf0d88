#include "record/sources/tracepoints/witness.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#define START_READINGS 8

struct error *witnesses_init(struct witnesses *witnesses, const struct bpf_map *tallies)
{
    size_t count = bpf_map__max_entries(tallies);
    void *memory = mmap(NULL, count * sizeof(struct hit_tally), PROT_READ, MAP_SHARED,
                        bpf_map__fd(tallies), 0);
    if (memory == MAP_FAILED)
        return error_system(errno, "cannot map the counts of hits");
    witnesses->tallies = memory;
    witnesses->cpu_count = count;
    return NULL;
}

void witnesses_deinit(struct witnesses *witnesses)
{
    for (size_t i = 0; i < witnesses->all.count; i++) {
        close(witnesses->all.items[i].link);
        close(witnesses->all.items[i].program);
    }
    free(witnesses->all.items);
    if (witnesses->tallies)
        munmap((void *)witnesses->tallies, witnesses->cpu_count * sizeof(struct hit_tally));
}

/* Each has a program to itself, since the kernel does skip one that has interrupted itself. */
struct error *witnesses_add(struct witnesses *witnesses, const struct routines *routines,
                            const char *name)
{
    CLEANUP(assembler_deinit) struct assembler code = {0};
    emit_call(&code, "weft_witness");
    emit_return(&code, 0);
    TRY(assembler_finish(&code));
    AUTO_CLOSE int program = -1;
    TRY(routines_load_program(routines, &code,
                              &(struct program_kind){"weft_witness", BPF_PROG_TYPE_RAW_TRACEPOINT},
                              &program));
    if (!ARRAY_RESERVE(&witnesses->all, witnesses->all.count + 1))
        return error_no_memory();
    int link = bpf_raw_tracepoint_open(name, program);
    if (link < 0)
        return error_system(errno, "cannot count its hits");
    witnesses->all.items[witnesses->all.count++] = (struct witness){take_fd(&program), link};
    return NULL;
}

/* A hit is seen before it is witnessed, so those that are under way can only lower this. */
static int64_t read_shortfall(const struct witnesses *witnesses)
{
    uint64_t shortfall = 0;
    for (size_t cpu = 0; cpu < witnesses->cpu_count; cpu++)
        shortfall += __atomic_load_n(&witnesses->tallies[cpu].witnessed, __ATOMIC_ACQUIRE);
    for (size_t cpu = 0; cpu < witnesses->cpu_count; cpu++)
        shortfall -= __atomic_load_n(&witnesses->tallies[cpu].seen, __ATOMIC_ACQUIRE);
    return (int64_t)shortfall;
}

void witnesses_start(struct witnesses *witnesses)
{
    witnesses->accounted = INT64_MIN;
    for (unsigned reading = 0; reading < START_READINGS; reading++) {
        int64_t shortfall = read_shortfall(witnesses);
        witnesses->accounted = MAX(witnesses->accounted, shortfall);
    }
}

uint64_t witnesses_take_skipped(struct witnesses *witnesses, bool thorough)
{
    int64_t shortfall = 0;
    for (size_t i = 0; thorough && i < witnesses->all.count; i++) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof info;
        if (bpf_obj_get_info_by_fd(witnesses->all.items[i].program, &info, &size) == 0)
            shortfall += (int64_t)info.recursion_misses;
    }
    shortfall += read_shortfall(witnesses);
    uint64_t fresh =
        shortfall > witnesses->accounted ? (uint64_t)(shortfall - witnesses->accounted) : 0;
    witnesses->accounted += (int64_t)fresh;
    return fresh;
}
