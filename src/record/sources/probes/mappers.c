#include "record/sources/probes/mappers.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "record/sources/common/kernel.h"

#include "record/sources/probes/mappers.bpf.skel.h"

/* The tree is balanced, but it is not locked, and a walk that meets a change must still end. */
enum {
    DEPTH_MAX = 64,
    AREAS_MAX = 1 << 18,
    TRIES_MAX = 100,
};

struct mappers_bpf *mappers_create(struct session *session)
{
    struct mappers_bpf *mappers = mappers_bpf__open_opts(kernel_open_options(session));
    AUTO_ERROR struct error *error = mappers ? kernel_load(session, mappers->obj) : NULL;
    if (!error)
        return mappers;
    mappers_destroy(mappers);
    return NULL;
}

void mappers_destroy(struct mappers_bpf *mappers)
{
    mappers_bpf__destroy(mappers);
}

static bool step(const struct bpf_program *program, uint64_t address)
{
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = &address, .ctx_size_in = sizeof address);
    return bpf_prog_test_run_opts(bpf_program__fd(program), &options) == 0;
}

/* BPF gives up where another thread is changing our mappings; mincore waits until that is done. */
static uint64_t find_root(struct mappers_bpf *mappers, void *own_mapping)
{
    mappers->bss->branches[0] = 0;
    for (int tries = 0; tries < TRIES_MAX && !mappers->bss->branches[0]; tries++)
        if (mincore(own_mapping, 1, &(unsigned char){0}) != 0 ||
            !step(mappers->progs.weft_first_area, (uintptr_t)own_mapping))
            break;
    return mappers->bss->branches[0];
}

/* A walk that did not come by the recorder's own mapping has not seen the tree. */
static bool finds_only_targets(struct mappers_bpf *mappers, const struct session *session,
                               void *own_mapping)
{
    const struct mappers_bpf__bss *found = mappers->bss;
    uint64_t waiting[DEPTH_MAX] = {find_root(mappers, own_mapping)};
    bool has_seen_own = false;
    for (size_t count = waiting[0] != 0, areas = 0; count; areas++) {
        if (count == DEPTH_MAX || areas == AREAS_MAX ||
            !step(mappers->progs.weft_next_area, waiting[--count]))
            return false;
        int32_t pid = (int32_t)found->mapper;
        if (pid == getpid())
            has_seen_own = true;
        else if (found->has_mapper && !session_is_traced(session, pid))
            return false;
        for (size_t i = 0; i < COUNT_OF(found->branches); i++)
            if (found->branches[i])
                waiting[count++] = found->branches[i];
    }
    return has_seen_own;
}

bool only_targets_map(struct mappers_bpf *mappers, const struct session *session, const char *path)
{
    AUTO_CLOSE int fd = mappers ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    void *mapping = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0);
    if (mapping == MAP_FAILED)
        return false;
    bool is_private = finds_only_targets(mappers, session, mapping);
    munmap(mapping, 1);
    return is_private;
}
