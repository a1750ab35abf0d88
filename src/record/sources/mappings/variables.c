#include "record/sources/mappings/variables.h"

#include <xxhash.h>

#include "binary/data_names.h"

/* Each costs a pass over a symbol table, and a static array may hold a great many locks. */
#define NAMES_MAX 1024
/* An object's variables lie after its code, and other code is seldom between them. */
#define RANGES_BETWEEN_MAX 16

const char *variable_names_find(void *context, int32_t pid, uint64_t ts, uint64_t address)
{
    struct variable_names *names = context;
    const struct mapped_process *process = map_get(&names->processes->by_pid, (uint32_t)pid);
    if (!process || ts < process->trusted_from)
        return NULL;
    const struct code_range *range = space_find_below(&process->space, address);
    for (size_t i = 0; range && i < RANGES_BETWEEN_MAX;
         i++, range = space_find_below(&process->space, range->start)) {
        struct binary *binary = range->binary;
        uint64_t offset = binary ? address - range->bias - binary->first_address : 0;
        if (!binary || !binary->is_elf || offset >= binary->memsz)
            continue;
        uint64_t key = XXH3_64bits_withSeed(&offset, sizeof offset, (uintptr_t)binary);
        const char *name = map_get(&names->known, key);
        if (!name && names->known.count < NAMES_MAX) {
            name = binary_name_data(binary, offset, &names->arena) ?: "";
            map_put(&names->known, key, (void *)name);
        }
        return name && *name ? name : NULL;
    }
    return NULL;
}

void variable_names_deinit(struct variable_names *names)
{
    map_deinit(&names->known);
    arena_deinit(&names->arena);
}
